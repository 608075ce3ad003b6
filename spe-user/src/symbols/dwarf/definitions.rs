//! Finds a class's definition by its name.
//!
//! GCC and Clang describe a class only in the unit that has its vtable, or for Clang one of its
//! constructors. Every other unit declares it, with neither members nor a size.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use gimli::{AttributeValue, DwLang, DwTag, UnitOffset, constants as dw};

use super::outline::Place;
use super::units::{Unit, Units};
use crate::model::Recent;
use crate::symbols::budget::Loan;
use crate::symbols::store::{Metered, Position, Text};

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

/// The name of a class or a namespace, without its scope.
#[derive(Clone, Copy)]
struct Word {
    hash: u64,
    has_arguments: bool,
}

/// Those that have been read. Most units repeat those of earlier ones, and a linker lays strings out
/// in the order in which they first appear. So this saves going back in their section.
#[derive(Default)]
struct Words(RefCell<Recent<Position, Option<Word>, { 1 << 15 }>>);

impl Words {
    /// Reads them in their section's order.
    fn learn(&self, mut texts: Vec<Text<'_>>) {
        texts.sort_unstable_by_key(|text| text.position());
        texts.into_iter().for_each(|text| _ = self.of(text));
    }

    fn of(&self, text: Text<'_>) -> Option<Word> {
        let word = |bytes: Vec<u8>| Word {
            has_arguments: bytes.contains(&b'<'),
            hash: FixedState::default().hash_one(bytes),
        };
        let mut words = self.0.borrow_mut();
        let known = words.entry(text.position());
        *known = known.or_else(|| text.read().ok().map(word));
        *known
    }
}

pub struct Definitions {
    words: Words,
    /// `None` where types of different sizes have one name.
    by_name: HashMap<Name, Option<(Place, u64)>>,
}

impl Definitions {
    /// Has what could be read within the budgets.
    pub fn of(units: &Units<'_>) -> Self {
        let (words, mut by_name) = (Words::default(), HashMap::<_, Option<(Place, u64)>>::new());
        for unit in units.all().flatten() {
            _ = for_each_class(&unit, &words, |offset, name, size| {
                let Some(size) = size else { return };
                if let Some(known) = by_name.get_mut(&name) {
                    known.take_if(|(_, known)| *known != size);
                } else if units.store().charge::<[(Name, Option<(Place, u64)>); 2]>().is_ok() {
                    by_name.insert(name, Some(((unit.id, offset), size)));
                }
            });
        }
        Self { words, by_name }
    }

    pub fn find(&self, unit: &Unit<'_>, declaration: UnitOffset) -> Option<Place> {
        let mut declared = None;
        _ = for_each_class(unit, &self.words, |offset, name, _| {
            declared = declared.or((offset == declaration).then_some(name));
        });
        self.by_name.get(&declared?)?.map(|(place, _)| place)
    }
}

/// A class or a namespace that no function encloses.
struct Scope<'a> {
    offset: UnitOffset,
    /// The index of the one around it.
    parent: Option<usize>,
    text: Option<Text<'a>>,
    /// GCC may define a class outside its scope, and point at a declaration within.
    specification: Option<AttributeValue<Metered<'a>>>,
    size: Option<u64>,
    is_class: bool,
    is_template: bool,
}

/// Calls `each` with the C++ classes that other units can name, and the sizes of those it defines.
fn for_each_class(
    unit: &Unit<'_>,
    words: &Words,
    mut each: impl FnMut(UnitOffset, Name, Option<u64>),
) -> gimli::Result<()> {
    let mut memory = unit.store().bytes.lend(0)?;
    let scopes = scopes(unit, &mut memory)?;
    words.learn(scopes.iter().filter_map(|scope| scope.text).collect());
    let mut names = Vec::<Option<Name>>::new();
    let name_of = |scope: &Scope<'_>, names: &[Option<Name>]| match scope.specification {
        Some(AttributeValue::UnitRef(declaration)) => {
            *names.get(scopes.binary_search_by_key(&declaration, |it| it.offset).ok()?)?
        }
        Some(_) => None,
        None => {
            let outer = scope.parent.map_or(Some(Name::default()), |parent| names[parent])?;
            // Clang's `-gsimple-template-names` gives every instance of a template the same name.
            let word = words.of(scope.text?).filter(|it| !scope.is_template || it.has_arguments)?;
            Some(Name(FixedState::default().hash_one((outer, word.hash))))
        }
    };
    for scope in &scopes {
        let name = name_of(scope, &names);
        names.push(name);
        if let Some(name) = name.filter(|_| scope.is_class) {
            each(scope.offset, name, scope.size);
        }
    }
    Ok(())
}

/// In the order of their entries.
fn scopes<'a>(
    unit @ Unit { parsed, .. }: &Unit<'a>,
    memory: &mut Loan<'_>,
) -> gimli::Result<Vec<Scope<'a>>> {
    const MAX_DEPTH: isize = 32;

    // A C struct may have a class's name. The units that `dwz` makes have no language.
    let language = parsed.entries_tree(None)?.root()?.entry().attr_value(dw::DW_AT_language)?;
    if matches!(language, Some(AttributeValue::Language(it)) if !CPP.contains(&it)) {
        return Ok(Vec::new());
    }
    // Those around an entry.
    let (mut scopes, mut open) = (Vec::new(), Vec::new());
    let mut entries = parsed.entries_raw(None)?;
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let depth = depth.clamp(1, MAX_DEPTH) as usize - 1;
        open.truncate(depth);
        let is_class = super::is_class(abbreviation.tag());
        if open.len() < depth || !(is_class || abbreviation.tag() == dw::DW_TAG_namespace) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }

        let (mut text, mut size, mut specification) = (None, None, None);
        for &form in abbreviation.attributes() {
            let attribute = entries.read_attribute(form)?;
            match attribute.name() {
                dw::DW_AT_name => text = unit.text(attribute.value()).ok(),
                dw::DW_AT_byte_size => size = attribute.udata_value(),
                dw::DW_AT_specification => specification = Some(attribute.value()),
                _ => {}
            }
        }
        let is_template = abbreviation.has_children()
            && entries
                .clone()
                .read_abbreviation()?
                .is_some_and(|it| TEMPLATE_PARAMETERS.contains(&it.tag()));
        memory.raise(size_of::<(Scope<'_>, Text<'_>, Option<Name>)>())?;
        let parent = open.last().copied();
        open.push(scopes.len());
        scopes.push(Scope { offset, parent, text, specification, size, is_class, is_template });
    }
    Ok(scopes)
}
