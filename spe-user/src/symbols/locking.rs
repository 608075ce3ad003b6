//! Where a binary has a library's code for locks.

use std::fs::File;
use std::ops::Range;

use object::read::elf::Sym;
use object::{LittleEndian as LE, Object, ObjectSection, elf};

use super::budget::Limits;
use super::elf::Store;
use super::{Fault, toolchain};

/// glibc has about 150, with their aliases.
const MAX_FUNCTIONS: usize = 1024;
/// Only so much of a name is looked at, since every symbol may point into one endless string.
const MAX_NAME: usize = 32;

pub fn functions(file: &File, limits: Limits) -> Result<Vec<Range<u64>>, Fault> {
    Store::new(limits.bytes, 0).parse(file, |binary| {
        let mut found = Vec::new();
        for table in [binary.object.elf_dynamic_symbol_table(), binary.object.elf_symbol_table()] {
            // One read for all names, where asking each symbol would take a system call.
            let names = binary.object.section_by_index(table.string_section());
            let Ok(names) = names.and_then(|section| section.data()) else { continue };
            let functions = table.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC);
            let locking = functions.filter(|symbol| {
                let rest = names.get(symbol.st_name(LE) as usize..).unwrap_or_default();
                let name = rest[..rest.len().min(MAX_NAME)].split(|&byte| byte == 0).next();
                name.is_some_and(toolchain::is_locking)
            });
            let spans =
                locking.map(|it| it.st_value(LE)..it.st_value(LE).saturating_add(it.st_size(LE)));
            found.extend(spans.take(MAX_FUNCTIONS));
        }
        Ok(found)
    })
}
