//! Finds a class's definition by its name.
//!
//! GCC and Clang describe a class only in the unit that has its vtable, or for Clang one of its
//! constructors. Every other unit declares it, with neither members nor a size.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use gimli::{AttributeValue, DwLang, DwTag, UnitOffset, constants as dw};

use super::units::{Place, Unit, Units};

const CPP: [DwLang; 6] = [
    dw::DW_LANG_C_plus_plus,
    dw::DW_LANG_C_plus_plus_03,
    dw::DW_LANG_C_plus_plus_11,
    dw::DW_LANG_C_plus_plus_14,
    dw::DW_LANG_C_plus_plus_17,
    dw::DW_LANG_C_plus_plus_20,
];

const TEMPLATE_PARAMETERS: [DwTag; 4] = [
    dw::DW_TAG_template_type_parameter,
    dw::DW_TAG_template_value_parameter,
    dw::DW_TAG_GNU_template_parameter_pack,
    dw::DW_TAG_GNU_template_template_param,
];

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
    /// Has what could be read within the budgets.
    pub fn of(units: &Units<'_>) -> Self {
        let mut by_name = HashMap::<_, Option<(Place, u64)>>::new();
        for unit in units.all().flatten() {
            _ = for_each_class(&unit, |offset, name, size| {
                let Some(size) = size else { return };
                if let Some(known) = by_name.get_mut(&name) {
                    known.take_if(|(_, known)| *known != size);
                } else if units.store().charge::<[(Name, Option<(Place, u64)>); 2]>().is_ok() {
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

/// Calls `each` with the C++ classes that other units can name, and the sizes of those it defines.
fn for_each_class(
    Unit { dwarf, parsed, .. }: &Unit<'_>,
    mut each: impl FnMut(UnitOffset, Name, Option<u64>),
) -> gimli::Result<()> {
    const MAX_DEPTH: isize = 32;
    const MAX_DECLARATIONS: usize = 1 << 16;

    // A C struct may have a class's name. The units that `dwz` makes have no language.
    let language = parsed.entries_tree(None)?.root()?.entry().attr_value(dw::DW_AT_language)?;
    if matches!(language, Some(AttributeValue::Language(it)) if !CPP.contains(&it)) {
        return Ok(());
    }
    // The names of the namespaces and classes around an entry, from the unit's own on.
    let mut scopes = vec![Name::default()];
    let mut declarations = HashMap::new();
    let mut entries = parsed.entries_raw(None)?;
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let depth = depth.clamp(1, MAX_DEPTH) as usize;
        scopes.truncate(depth);
        let is_class = super::is_class(abbreviation.tag());
        if scopes.len() < depth || !(is_class || abbreviation.tag() == dw::DW_TAG_namespace) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }

        let (mut text, mut size, mut declared_as) = (None, None, None);
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match (attribute.name(), attribute.value()) {
                (dw::DW_AT_name, value) => text = dwarf.attr_string(parsed, value).ok(),
                (dw::DW_AT_byte_size, value) => size = value.udata_value(),
                // GCC may define a class outside its scope, and point at a declaration within.
                (dw::DW_AT_specification, AttributeValue::UnitRef(at)) => {
                    declared_as = Some(declarations.get(&at).copied());
                }
                (dw::DW_AT_specification, _) => declared_as = Some(None),
                _ => {}
            }
        }
        // Clang's `-gsimple-template-names` gives every instance of a template the same name.
        let is_template = abbreviation.has_children()
            && entries
                .clone()
                .read_abbreviation()?
                .is_some_and(|it| TEMPLATE_PARAMETERS.contains(&it.tag()));
        let text =
            text.and_then(|it| it.text().ok()).filter(|it| !is_template || it.contains(&b'<'));
        let name = text.map(|text| Name(FixedState::default().hash_one((scopes.last(), text))));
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
