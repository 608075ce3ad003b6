//! What Go's compiler inlines without a symbol, told by its instructions. That needs no names, so
//! it works on a stripped program.

use std::fs::File;

use super::budget::Limits;
use super::elf::Elf;
use super::store::Store;

/// An idiom lies within this many instructions, with the loop that CPUs without LSE run instead.
pub const SPAN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idiom {
    /// Reads the first byte behind a pointer, so that it faults if that is nil.
    NilCheck,
    /// Counts a reader into or out of a `sync.RWMutex`. A negative count means a writer.
    ReadLock,
}

impl Idiom {
    /// The one that `code` begins with, if it is Go's.
    pub fn of(code: &[u32]) -> Option<Self> {
        // The bits that matter, and their value.
        const LDRSB_TO_X27: (u32, u32) = (0xffff_fc1f, 0x3980_001b);
        const LDADDAL_WORD: (u32, u32) = (0xffe0_fc00, 0xb8e0_0000);
        const BRANCH_ON_BIT_31: (u32, u32) = (0xfef8_0000, 0x36f8_0000);
        const REGISTER: u32 = 0x1f;

        let is = |word: u32, (mask, value)| word & mask == value;
        let (&first, rest) = code.split_first()?;
        let tests_sign = |&next: &u32| is(next, BRANCH_ON_BIT_31) && (next ^ first) & REGISTER == 0;
        if is(first, LDRSB_TO_X27) {
            return Some(Self::NilCheck);
        }
        (is(first, LDADDAL_WORD) && rest.iter().any(tests_sign)).then_some(Self::ReadLock)
    }
}

pub fn is_go(file: &File, limits: Limits) -> bool {
    Elf::parse(file, &Store::new(limits), |elf| Ok(elf.has(".go.buildinfo"))) == Ok(true)
}
