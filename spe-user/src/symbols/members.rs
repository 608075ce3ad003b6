//! Follows a variable's DWARF type down to the member at an offset: `counters[3].value`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use gimli::constants as dw;

use super::dwarf::{Entry, Units};
use super::{Datum, text, toolchain};

/// The members through which `std::array` holds its elements.
const TRANSPARENT: [&str; 2] = ["_M_elems", "__elems_"];

/// The addresses that are wanted in each variable, by where the variable begins.
pub type Variables = BTreeMap<u64, Vec<u64>>;

/// A type, and an offset within it.
type Part<'u, 'a> = (Entry<'u, 'a>, u64);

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
    if let Some(of) = variable.type_of() {
        datum.member = text::name(path((of, offset)).as_bytes());
    }
    // C compilers number their static locals: `stats.0`.
    if let Some(name) = variable.name().filter(|it| datum.variable.starts_with(&format!("{it}."))) {
        datum.variable = text::name(name.as_bytes());
    }
}

/// The way from a type to what lies at an offset in it.
fn path(mut at: Part<'_, '_>) -> String {
    let mut path = String::new();
    for _ in 0..Entry::MAX_DEPTH {
        let step = match at.0.tag() {
            Some(dw::DW_TAG_array_type) => element(&at, &mut path),
            _ if at.0.is_class() => member(&at, &mut path),
            _ => None,
        };
        let Some(next) = step else { break };
        at = next;
    }
    if at.1 > 0 { format!("{path}+{}", at.1) } else { path }
}

fn element<'u, 'a>((array, offset): &Part<'u, 'a>, path: &mut String) -> Option<Part<'u, 'a>> {
    let of = array.type_of()?;
    let size = of.size()?;
    let mut index = offset.checked_div(size)?;
    let mut indices = String::new();
    for &length in array.dimensions().iter().skip(1).rev() {
        indices.insert_str(0, &format!("[{}]", index.checked_rem(length?)?));
        index /= length?;
    }
    write!(path, "[{index}]{indices}").ok()?;
    Some((of, offset % size))
}

fn member<'u, 'a>((class, offset): &Part<'u, 'a>, path: &mut String) -> Option<Part<'u, 'a>> {
    if class.name().is_some_and(|name| toolchain::is_opaque(&name)) {
        return None;
    }
    let mut members = fields(class);
    members.sort_by_cached_key(|member| Reverse(member.start()));
    // One of unknown size ends where the next begins. After the last there may be virtual bases.
    let is_derived = members.iter().any(|it| it.tag() == Some(dw::DW_TAG_inheritance));
    let reaches = |start: u64| {
        let next = members.iter().map(Entry::start).filter(|&it| start < it && it < u64::MAX).min();
        next.map_or(!is_derived, |next| *offset < next)
    };
    let (member, of, inside) = members.iter().find_map(|member| {
        let (inside, of) = (offset.checked_sub(member.start())?, member.type_of()?);
        let bits = member.number(dw::DW_AT_bit_size);
        let size = bits.map(|bits| bits.div_ceil(8)).or_else(|| of.size());
        let holds = size.map_or_else(|| reaches(member.start()), |size| inside < size);
        (holds && !is_empty(&of, 0)).then_some((member, of, inside))
    })?;
    // A name that cannot be read must not pass for an anonymous member.
    if member.has(dw::DW_AT_name) {
        let name = member.name()?;
        // Rust's tuple fields are `__0`, `__1` and so on.
        let index = name.strip_prefix("__").filter(|index| index.parse::<u32>().is_ok());
        if !TRANSPARENT.contains(&name.as_str()) {
            write!(path, ".{}", index.unwrap_or(&name)).ok()?;
        }
    }
    Some((of, inside))
}

/// The members that each instance has, and then its base classes.
fn fields<'u, 'a>(class: &Entry<'u, 'a>) -> Vec<Entry<'u, 'a>> {
    let mut fields = class.children();
    fields.retain(|field| {
        matches!(field.tag(), Some(dw::DW_TAG_member | dw::DW_TAG_inheritance))
            && !field.has(dw::DW_AT_declaration)
    });
    fields.sort_by_cached_key(|field| field.tag() == Some(dw::DW_TAG_inheritance));
    fields
}

/// An empty class claims one byte, and may lie on top of another field.
fn is_empty(of: &Entry<'_, '_>, depth: usize) -> bool {
    const MAX_NESTING: usize = 8;
    let holds_nothing =
        |field: &Entry<'_, '_>| field.type_of().is_some_and(|of| is_empty(&of, depth + 1));
    depth < MAX_NESTING
        && of.is_class()
        && of.size() == Some(1)
        // A Rust enum has its fields in there.
        && of.children().iter().all(|it| it.tag() != Some(dw::DW_TAG_variant_part))
        && fields(of).iter().all(holds_nothing)
}
