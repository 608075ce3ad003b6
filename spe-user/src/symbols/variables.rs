//! Finds global variables in DWARF, by their addresses.

use std::collections::BTreeMap;

use gimli::constants as dw;

use super::dwarf::{Entry, Units};
use super::{Datum, members, text};

/// The addresses that are wanted in each variable, by where the variable begins.
pub type Variables = BTreeMap<u64, Vec<u64>>;

/// Adds members to `data`.
pub fn name(
    units: &Units<'_>,
    mut variables: Variables,
    data: &mut BTreeMap<u64, Option<Datum>>,
) -> gimli::Result<()> {
    for unit in units.with_variables() {
        let unit = unit?;
        let mut entries = unit.parsed.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let attributes = abbreviation.attributes();
            entries.skip_attributes(attributes)?;
            if abbreviation.tag() != dw::DW_TAG_variable
                || !attributes.iter().any(|attribute| attribute.name() == dw::DW_AT_location)
            {
                continue;
            }
            let variable = Entry::new(units, unit.clone(), offset);
            let wanted = variable.address().and_then(|at| variables.remove_entry(&at));
            let Some((start, addresses)) = wanted else { continue };
            for address in addresses {
                if let Some(Some(datum)) = data.get_mut(&address) {
                    describe(&variable, address - start, datum);
                }
            }
            if variables.is_empty() {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn describe(variable: &Entry<'_, '_>, offset: u64, datum: &mut Datum) {
    datum.member = text::name(members::path(variable, offset).as_bytes());
    // C compilers number their static locals: `stats.0`.
    if let Some(name) = variable.name().filter(|it| datum.variable.starts_with(&format!("{it}."))) {
        datum.variable = text::name(name.as_bytes());
    }
}
