//! Cache lines: their size, their identity, and sets of their bytes.

use std::ops::{BitAnd, BitOr, BitOrAssign};
use std::str::FromStr;
use std::{fmt, iter};

use crate::model::hash::GOLDEN;
use crate::model::{Pid, Record};

/// The unit in which caches hand memory to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineSize {
    /// The bits of an address that name its line.
    mask: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a cache line has 32, 64 or 128 bytes")]
pub struct BadLineSize;

impl LineSize {
    pub const MAX_BYTES: usize = 128;

    pub fn new(bytes: u32) -> Result<Self, BadLineSize> {
        match bytes {
            32 | 64 | 128 => Ok(Self { mask: !u64::from(bytes - 1) }),
            _ => Err(BadLineSize),
        }
    }

    pub fn bytes(self) -> u8 {
        !self.mask as u8 + 1
    }

    #[inline]
    pub fn offset(self, address: u64) -> u8 {
        (address & !self.mask) as u8
    }

    #[inline]
    pub fn base(self, address: u64) -> u64 {
        address & self.mask
    }
}

impl Default for LineSize {
    fn default() -> Self {
        Self { mask: !63 }
    }
}

impl FromStr for LineSize {
    type Err = BadLineSize;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map_err(|_| BadLineSize).and_then(Self::new)
    }
}

impl fmt::Display for LineSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().fmt(f)
    }
}

/// A line's identity: a hash of its address space and its address in that space.
///
/// A physical address names a line for the whole host, and so does a kernel address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineKey(pub u64);

impl LineKey {
    const PHYSICAL: u64 = (1u64 << 32).wrapping_mul(GOLDEN);
    const KERNEL: u64 = (2u64 << 32).wrapping_mul(GOLDEN);

    /// What [`LineKey::of`] needs to know of a process.
    pub fn space(pid: Option<Pid>) -> u64 {
        pid.map_or(3 << 32, |pid| u64::from(pid.0)).wrapping_mul(GOLDEN)
    }

    #[inline]
    pub fn of(record: &Record, space: u64, size: LineSize) -> Self {
        const ADDRESS: u64 = (1 << 56) - 1;
        let (space, address) = if record.is_physical() {
            (Self::PHYSICAL, record.pa)
        } else {
            let kernel = record.va & (1 << 55) != 0;
            (std::hint::select_unpredictable(kernel, Self::KERNEL, space), record.va)
        };
        Self(scramble(size.base(address & ADDRESS) ^ space))
    }
}

/// A hash that is the same in every run, so that a recording always gives the same report.
#[inline]
pub fn scramble(value: u64) -> u64 {
    let product = u128::from(value) * 0xd6e8_feb8_6659_fd93;
    product as u64 ^ (product >> 64) as u64
}

/// A number that is as good as drawn at random, even for values that follow each other.
#[inline]
pub fn lot(value: u64) -> u32 {
    (scramble(scramble(value)) >> 32) as u32
}

/// A set of offsets within a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bytes(u128);

impl Bytes {
    #[inline]
    pub fn at(offset: u8) -> Self {
        Self(1 << (offset & 127))
    }

    /// `len` bytes from `offset`, of which there is at least one.
    pub fn span(offset: u8, len: u8) -> Self {
        Self(u128::MAX >> (128 - len.clamp(1, 128)) << offset)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, offset: u8) -> bool {
        self.overlaps(Self::at(offset))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn first(self) -> Option<u8> {
        (!self.is_empty()).then(|| self.0.trailing_zeros() as u8)
    }

    /// The members that are greater than `offset`.
    pub fn after(self, offset: u8) -> Self {
        Self(self.0 & (u128::MAX << offset << 1))
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        iter::successors(self.first(), move |&offset| self.after(offset).first())
    }
}

impl FromIterator<u8> for Bytes {
    fn from_iter<I: IntoIterator<Item = u8>>(offsets: I) -> Self {
        offsets.into_iter().map(Self::at).fold(Self::default(), BitOr::bitor)
    }
}

impl BitOr for Bytes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Bytes {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Bytes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Fields;

    fn key(pid: u32, va: u64, pa: Option<u64>) -> LineKey {
        let present = if pa.is_some() { Fields::VA | Fields::PA } else { Fields::VA };
        let record = Record { va, pa: pa.unwrap_or(0), present, ..Record::default() };
        LineKey::of(&record, LineKey::space(Some(Pid(pid))), LineSize::default())
    }

    #[test]
    fn a_virtual_line_belongs_to_its_process_whatever_its_tag() {
        assert_eq!(key(1, 0x1000, None), key(1, 0x0a00_0000_0000_103f, None));
        assert_ne!(key(1, 0x1000, None), key(1, 0x1040, None));
        assert_ne!(key(1, 0x1000, None), key(2, 0x1000, None));
    }

    #[test]
    fn kernel_and_physical_lines_belong_to_the_host() {
        assert_eq!(key(1, 0xffff_8000_0000_1000, None), key(2, 0x00ff_8000_0000_1008, None));
        assert_eq!(key(1, 0x1000, Some(0x8000)), key(2, 0x5000, Some(0x8008)));
        assert_ne!(key(1, 0x1000, Some(0x8000)), key(1, 0x1000, Some(0x9000)));
    }

    #[test]
    fn only_real_line_sizes_are_taken() {
        assert_eq!("128\n".parse().map(LineSize::bytes), Ok(128));
        for text in ["0", "96", "256", "-64", "big"] {
            assert_eq!(text.parse::<LineSize>(), Err(BadLineSize));
        }
    }

    #[test]
    fn a_span_ends_with_the_line() {
        assert_eq!(Bytes::span(126, 16).iter().collect::<Vec<_>>(), [126, 127]);
        assert_eq!(Bytes::span(0, 128).iter().count(), 128);
    }
}
