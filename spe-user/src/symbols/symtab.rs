//! The symbol tables of an ELF file, one symbol at a time.

use std::ops::Range;

use gimli::Reader;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::pod::bytes_of_mut;
use object::read::elf::Sym;

use super::Fault;
use super::elf::Elf;
use super::store::{Metered, Text};

/// The types of the tables, the fuller one first.
pub const TABLES: [u32; 2] = [elf::SHT_SYMTAB, elf::SHT_DYNSYM];

pub struct Symbol<'a> {
    pub entry: Sym64<LE>,
    names: Metered<'a>,
}

impl Symbol<'_> {
    /// Whether it is a function or a variable of this file.
    pub fn is_definition(&self) -> bool {
        self.entry.is_definition(LE)
    }

    pub fn span(&self) -> Range<u64> {
        let start = self.entry.st_value(LE);
        start..start.saturating_add(self.entry.st_size(LE))
    }

    /// Without the version that a linker may have put after it, as in `stdout@GLIBC_2.17`.
    pub fn name(&self, most: usize) -> Option<Vec<u8>> {
        let text = Text::at(self.names, self.entry.st_name(LE) as usize).ok()?;
        let mut name = text.read_at_most(most).ok()?;
        // A digit begins no version, but tells one of GNU ld's veneers from another.
        let version = name.array_windows().position(|&[a, b]| a == b'@' && !b.is_ascii_digit());
        name.truncate(version.unwrap_or(most));
        Some(name)
    }
}

/// Calls `each` with the symbols in `table`, if the file has it.
pub fn for_each<'a>(
    elf: &Elf<'_, 'a>,
    table: u32,
    mut each: impl FnMut(Symbol<'a>),
) -> Result<(), Fault> {
    let Some([mut entries, names]) = elf.symbol_table(table).transpose()? else { return Ok(()) };
    let mut entry = Sym64::default();
    while !entries.is_empty() {
        let read = entries.read_slice(bytes_of_mut(&mut entry));
        elf.store.explain(read.or(Err(Fault::Malformed)))?;
        each(Symbol { entry, names });
    }
    Ok(())
}
