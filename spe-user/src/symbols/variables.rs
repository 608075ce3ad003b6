//! Finds global variables in DWARF, by their addresses.

use std::collections::BTreeMap;

use gimli::constants as dw;

use super::dwarf::{Entry, Footprint, UnitId, Units};
use super::{Datum, Fault, members, text};

/// The addresses that are wanted in each variable, by where the variable begins.
pub type Variables = BTreeMap<u64, Vec<u64>>;

/// Adds members to `data`.
pub fn name(
    units: &mut Units<'_>,
    mut variables: Variables,
    data: &mut BTreeMap<u64, Option<Datum>>,
) -> Result<(), Fault> {
    if variables.is_empty() {
        return Ok(());
    }
    units.complete_all()?;
    for id in Vec::from_iter(units.with_variables()) {
        let is_wanted = |range| variables.range(range).next().is_some();
        if units.outline.variables.get(&id).is_some_and(|it| !it.ranges().any(is_wanted)) {
            continue;
        }
        let Some(footprint) = search(units, id, &mut variables, data)? else { break };
        units.outline.variables.insert(id, footprint);
    }
    Ok(())
}

/// Takes out those of `variables` that a unit has. Returns its footprint, unless they run out first.
fn search(
    units: &Units<'_>,
    id: UnitId,
    variables: &mut Variables,
    data: &mut BTreeMap<u64, Option<Datum>>,
) -> gimli::Result<Option<Footprint>> {
    let (unit, mut footprint) = (units.parse(id)?, Footprint::new(units.store())?);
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
        for piece in variable.pieces() {
            footprint.add(piece.address..piece.address.saturating_add(1));
            for address in variables.remove(&piece.address).unwrap_or_default() {
                if let Some(Some(datum)) = data.get_mut(&address) {
                    let offset = piece.offset.saturating_add(address - piece.address);
                    describe(&variable, offset, datum);
                }
            }
        }
        if variables.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(footprint))
}

fn describe(variable: &Entry<'_, '_>, offset: u64, datum: &mut Datum) {
    datum.member = text::name(members::path(variable, offset).as_bytes());
    let name = variable.declarations().find_map(|it| it.name());
    if let Some(stem) = name.and_then(|name| without_suffix(&datum.variable, &name)) {
        datum.variable = stem.into();
    }
}

/// Compilers number static locals and a variable's pieces: `stats.0`, `shop::stats [clone .0]`.
fn without_suffix<'s>(symbol: &'s str, name: &str) -> Option<&'s str> {
    let mut stems = symbol.match_indices(['.', ' ']).map(|(end, _)| &symbol[..end]);
    stems.find(|stem| stem.rsplit([':', '.']).next() == Some(name))
}
