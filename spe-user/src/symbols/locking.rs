//! Where a binary has a library's code for locks.

use std::fs::File;
use std::ops::Range;

use object::read::StringTable;
use object::read::elf::Sym;
use object::{LittleEndian as LE, Object, ObjectSection};

use super::budget::Limits;
use super::elf::Store;
use super::{Fault, toolchain};

/// glibc has about 150, with their aliases.
const MAX_FUNCTIONS: usize = 1024;

pub fn functions(file: &File, limits: Limits) -> Result<Vec<Range<u64>>, Fault> {
    Store::new(limits.bytes, 0).parse(file, |elf| {
        let mut found = Vec::new();
        for table in [elf.object.elf_dynamic_symbol_table(), elf.object.elf_symbol_table()] {
            // One read for all names, where asking each symbol would take a system call.
            let names = elf.object.section_by_index(table.string_section());
            let Ok(names) = names.and_then(|section| section.data()) else { continue };
            let names = StringTable::new(names, 0, names.len() as u64);
            let locking = table.iter().filter(|symbol| {
                symbol.st_size(LE) > 0 && symbol.name(LE, names).is_ok_and(toolchain::is_locking)
            });
            let spans =
                locking.map(|it| it.st_value(LE)..it.st_value(LE).saturating_add(it.st_size(LE)));
            found.extend(spans.take(MAX_FUNCTIONS));
        }
        Ok(found)
    })
}
