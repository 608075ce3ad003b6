//! Keeps abbreviation tables from costing more than their reads suggest.

use std::collections::BTreeMap;
use std::sync::Arc;

use gimli::{DebugAbbrevOffset, EndianSlice, LittleEndian, Reader, Section, constants as dw};

use super::{Dwarf, headers};
use crate::symbols::Fault;
use crate::symbols::elf::Store;

/// An attribute can take time to pass over and no reads. Compilers write about 20 at most.
const MAX_ATTRIBUTES: usize = 64;
/// In one table.
const MAX_ABBREVIATIONS: u64 = 1 << 16;

/// Checks each unit's table, and parses those that several use. `dwz` and type units leave
/// thousands of units with one large table between them.
pub fn prepare(dwarf: &mut Dwarf<'_>, store: &Store) -> Result<(), Fault> {
    let mut is_shared = BTreeMap::new();
    for header in headers(dwarf) {
        is_shared.entry(header?.debug_abbrev_offset().0).and_modify(|it| *it = true).or_default();
    }
    let mut section = dwarf.debug_abbrev.reader().slice.slice();
    for (from_end, (offset, is_shared)) in is_shared.into_iter().rev().enumerate() {
        let table = section.split_off(offset..).ok_or(Fault::BadDwarf)?;
        store.reads.spend(table.len() as u64 / 16).ok_or(Fault::TooLarge)?;
        let count = count(EndianSlice::new(table, LittleEndian), from_end == 0)?;
        if is_shared && store.abbreviations.spend(count).is_some() {
            let offset = DebugAbbrevOffset(offset);
            let parsed = Arc::new(dwarf.debug_abbrev.abbreviations(offset)?);
            dwarf.abbreviations_cache.set::<EndianSlice<'_, LittleEndian>>(offset, parsed);
        }
    }
    Ok(())
}

/// The abbreviations in a table, which must end within `bytes` and the limits. The end of the
/// section may stand in for its terminator.
fn count(mut bytes: EndianSlice<'_, LittleEndian>, is_last: bool) -> Result<u64, Fault> {
    'table: for count in 0..=MAX_ABBREVIATIONS {
        if (is_last && bytes.is_empty()) || bytes.read_uleb128()? == 0 {
            return Ok(count);
        }
        let (_tag, _has_children) = (bytes.read_uleb128()?, bytes.read_u8()?);
        for _ in 0..=MAX_ATTRIBUTES {
            match (bytes.read_uleb128_u16()?, gimli::DwForm(bytes.read_uleb128_u16()?)) {
                (0, _) => continue 'table,
                (_, dw::DW_FORM_implicit_const) => bytes.skip_leb128()?,
                _ => {}
            }
        }
        break;
    }
    Err(Fault::TooLarge)
}
