//! The function that an instruction lies in, and the calls that were inlined there.

use std::iter;

use gimli::{Abbreviation, AttributeValue, EntriesRaw, RngListIter, UnitOffset, constants as dw};

use super::lines::Location;
use super::sought::Sought;
use crate::symbols::dwarf::Unit;
use crate::symbols::store::Metered;

/// Calls that are inlined deeper count as their caller's code.
const MAX_NESTING: usize = 256;

/// A function, or an inlined call.
#[derive(Clone, Copy)]
pub struct Scope {
    pub offset: UnitOffset,
    pub call: Option<Location>,
}

/// A scope whose entries are being read.
struct Open {
    offset: UnitOffset,
    depth: isize,
    /// Whether it has any of the instructions.
    is_wanted: bool,
}

/// Those around each instruction, outermost first.
pub fn around(unit: &Unit<'_>, sought: &Sought) -> gimli::Result<Vec<Vec<Scope>>> {
    let (mut chains, mut missing) = (vec![Vec::<Scope>::new(); sought.len()], sought.len());
    let (mut entries, mut open) = (unit.parsed.entries_raw(None)?, Vec::<Open>::new());
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        while open.pop_if(|it| it.depth >= depth).is_some() {}
        if missing == 0 && open.is_empty() {
            break;
        }
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let is_inlined = abbreviation.tag() == dw::DW_TAG_inlined_subroutine;
        let caller = open.last().filter(|it| is_inlined && it.is_wanted).map(|it| it.offset);
        let is_scope = caller.is_some() || abbreviation.tag() == dw::DW_TAG_subprogram;
        let has_code = || {
            let mut names = abbreviation.attributes().iter().map(|it| it.name());
            names.any(|name| matches!(name, dw::DW_AT_high_pc | dw::DW_AT_ranges))
        };
        if !is_scope || open.len() == MAX_NESTING || !has_code() {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }

        let attributes = Attributes::read(unit, abbreviation, &mut entries)?;
        let (scope, mut is_wanted) = (Scope { offset, call: attributes.call }, false);
        for range in attributes.ranges() {
            for chain in &mut chains[sought.within(range?, &unit.store().reads)?] {
                if chain.last().map(|it| it.offset) == caller {
                    unit.store().charge::<Scope>().or(Err(gimli::Error::Io))?;
                    missing -= usize::from(chain.is_empty());
                    chain.push(scope);
                    is_wanted = true;
                }
            }
        }
        open.push(Open { offset, depth, is_wanted });
    }
    Ok(chains)
}

/// What an entry says of its code.
pub struct Attributes<'a> {
    whole: Option<gimli::Range>,
    list: Option<RngListIter<Metered<'a>>>,
    call: Option<Location>,
}

impl<'a> Attributes<'a> {
    pub fn read(
        Unit { dwarf, parsed, .. }: &Unit<'a>,
        abbreviation: &Abbreviation,
        entries: &mut EntriesRaw<'_, '_, Metered<'a>>,
    ) -> gimli::Result<Self> {
        let (mut begin, mut end, mut size, mut list, mut file, mut line) = Default::default();
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match (attribute.name(), attribute.value()) {
                (dw::DW_AT_low_pc, value) => begin = dwarf.attr_address(parsed, value)?,
                (dw::DW_AT_high_pc, AttributeValue::Udata(bytes)) => size = Some(bytes),
                (dw::DW_AT_high_pc, value) => end = dwarf.attr_address(parsed, value)?,
                (dw::DW_AT_ranges, value) => list = dwarf.attr_ranges(parsed, value)?,
                (dw::DW_AT_call_file, AttributeValue::FileIndex(index)) => file = Some(index),
                (dw::DW_AT_call_line, value) => line = value.udata_value(),
                _ => {}
            }
        }
        let end = end.or_else(|| begin?.checked_add(size?));
        let whole = begin.zip(end).map(|(begin, end)| gimli::Range { begin, end });
        // Files count from 1 before DWARF 5.
        let file = file.filter(|&index| index > 0 || parsed.header.version() >= 5);
        Ok(Self { whole, list, call: file.map(|file| Location::new(file, line)) })
    }

    pub fn ranges(mut self) -> impl Iterator<Item = gimli::Result<gimli::Range>> {
        iter::from_fn(move || match &mut self.list {
            Some(list) => list.next().transpose(),
            None => self.whole.take().map(Ok),
        })
    }
}
