//! Finds a class's definition by its name.
//!
//! GCC and Clang describe a class only in the unit that has its vtable, or for Clang one of its
//! constructors. Every other unit declares it, with neither members nor a size.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use gimli::{AttributeValue, UnitOffset, constants as dw};

use super::units::{Place, Unit, Units};

/// A hash of a qualified name.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Name(u64);

pub struct Definitions {
    /// `None` where types of different sizes have one name.
    by_name: HashMap<Name, Option<(Place, u64)>>,
    /// The declarations that have been asked about.
    declared: RefCell<HashMap<Place, Option<Name>>>,
}

impl Definitions {
    /// What a name is charged, given that a table is rarely full.
    const BYTES: u64 = 2 * size_of::<(Name, Option<(Place, u64)>)>() as u64;

    /// Has what could be read within the budgets.
    pub fn of(units: &Units<'_>) -> Self {
        let mut by_name = HashMap::<_, Option<(Place, u64)>>::new();
        for unit in units.iter().flatten() {
            _ = for_each_class(&unit, |offset, name, size| {
                let Some(size) = size else { return };
                if let Some(known) = by_name.get_mut(&name) {
                    known.take_if(|(_, known)| *known != size);
                } else if units.bytes.spend(Self::BYTES).is_some() {
                    by_name.insert(name, Some(((unit.id, offset), size)));
                }
            });
        }
        Self { by_name, declared: RefCell::default() }
    }

    pub fn find(&self, unit: &Unit<'_>, declaration: UnitOffset) -> Option<Place> {
        let name = *self.declared.borrow_mut().entry((unit.id, declaration)).or_insert_with(|| {
            let mut found = None;
            _ = for_each_class(unit, |offset, name, _| {
                found = found.or((offset == declaration).then_some(name));
            });
            found
        });
        self.by_name.get(&name?)?.map(|(place, _)| place)
    }
}

/// Calls `each` with the classes that other units can name, and the sizes of those it defines.
fn for_each_class(
    Unit { dwarf, parsed, .. }: &Unit<'_>,
    mut each: impl FnMut(UnitOffset, Name, Option<u64>),
) -> gimli::Result<()> {
    const MAX_DEPTH: isize = 32;
    const MAX_DECLARATIONS: usize = 1 << 16;

    // The names of the namespaces and classes around an entry, from the unit's own on.
    let mut scopes = vec![Name::default()];
    let mut declarations = HashMap::new();
    let mut entries = parsed.entries_raw(None)?;
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let depth = depth.clamp(1, MAX_DEPTH) as usize;
        scopes.truncate(depth);
        let is_class = matches!(
            abbreviation.tag(),
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
        );
        if scopes.len() < depth || !(is_class || abbreviation.tag() == dw::DW_TAG_namespace) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }

        let (mut name, mut size, mut declared_as) = (None, None, None);
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match (attribute.name(), attribute.value()) {
                (dw::DW_AT_name, value) => {
                    let text = dwarf.attr_string(parsed, value).ok();
                    let hash = |text: &[u8]| FixedState::default().hash_one((scopes.last(), text));
                    name = text.map(|text| Name(hash(text.slice.slice())));
                }
                (dw::DW_AT_byte_size, value) => size = value.udata_value(),
                // GCC may define a class outside its scope, and point at a declaration within.
                (dw::DW_AT_specification, AttributeValue::UnitRef(at)) => {
                    declared_as = Some(declarations.get(&at).copied());
                }
                (dw::DW_AT_specification, _) => declared_as = Some(None),
                _ => {}
            }
        }
        let Some(name) = declared_as.unwrap_or(name) else { continue };
        scopes.push(name);
        if is_class {
            if size.is_none() && declarations.len() < MAX_DECLARATIONS {
                declarations.insert(offset, name);
            }
            each(offset, name, size);
        }
    }
    Ok(())
}
