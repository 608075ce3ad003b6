//! Keeps abbreviation tables from costing more than their reads suggest.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use gimli::{Abbreviations, Reader, Section, constants as dw};

use super::{Dwarf, Header};
use crate::symbols::store::{Metered, Position};

/// An attribute can take time to pass over and no reads. Compilers write about 20 at most.
const MAX_ATTRIBUTES: usize = 64;
/// In one table.
const MAX_ABBREVIATIONS: usize = 1 << 16;
const MAX_READS: u64 = 1 << 19;
/// In all tables that are kept, beside the latest.
const MAX_KEPT: usize = 1 << 13;

#[derive(Clone)]
pub struct Table {
    pub parsed: Arc<Abbreviations>,
    pub len: usize,
}

/// Those that were parsed lately. `dwz` and type units leave thousands of units with one large table
/// between them.
#[derive(Default)]
pub struct Tables {
    parsed: RefCell<HashMap<Position, Table>>,
    abbreviations: Cell<usize>,
}

impl Tables {
    pub(super) fn of(&self, dwarf: &Dwarf<'_>, header: &Header<'_>) -> gimli::Result<Table> {
        let (mut table, mut parsed) = (*dwarf.debug_abbrev.reader(), self.parsed.borrow_mut());
        table.skip(header.debug_abbrev_offset().0)?;
        if let Some(known) = parsed.get(&table.position()) {
            return Ok(known.clone());
        }
        if self.abbreviations.get() > MAX_KEPT {
            parsed.clear();
            self.abbreviations.take();
        }
        let len = table.store.reads.at_most(MAX_READS, || count(table))?;
        let new = Table { parsed: dwarf.abbreviations(header)?, len };
        self.abbreviations.update(|kept| kept + 1 + len);
        parsed.insert(table.position(), new.clone());
        Ok(new)
    }
}

/// The abbreviations in a table. One beyond the limits exhausts the budget. The end of the section
/// may stand in for its terminator.
fn count(mut bytes: Metered<'_>) -> gimli::Result<usize> {
    'table: for count in 0..=MAX_ABBREVIATIONS {
        if bytes.is_empty() || bytes.read_uleb128()? == 0 {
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
    Err(bytes.store.reads.exhaust())
}
