//! Where a binary has a library's code for locks.

use std::fs::File;
use std::ops::Range;

use object::elf::STT_FUNC;

use super::budget::Limits;
use super::elf::Elf;
use super::store::Store;
use super::{Fault, symtab, toolchain};

/// glibc has about 150, with their aliases.
const MAX_FUNCTIONS: usize = 1024;
/// So much of a name tells whether it is one.
const MAX_NAME: usize = 32;

pub fn functions(file: &File, limits: Limits) -> Result<Vec<Range<u64>>, Fault> {
    Elf::parse(file, &Store::new(limits), |binary| {
        let mut found = Vec::new();
        for table in symtab::TABLES {
            let most = found.len() + MAX_FUNCTIONS;
            symtab::for_each(binary, table, |symbol| {
                if symbol.entry.st_type() == STT_FUNC
                    && found.len() < most
                    && symbol.name(MAX_NAME).is_some_and(|name| toolchain::is_locking(&name))
                {
                    found.push(symbol.span());
                }
            })?;
        }
        Ok(found)
    })
}
