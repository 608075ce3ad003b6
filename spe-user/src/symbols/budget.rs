//! Readers that give up once a binary has cost too much.
//!
//! Binaries are read and not mapped, since a workload could truncate a mapped one and kill us with
//! SIGBUS. Time is counted in reads, so that a recording gives the same report on any machine.

use std::borrow::Cow;
use std::cell::Cell;
use std::fs::File;
use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader, ReaderOffsetId};
use object::{ReadCache, ReadRef};

/// What one look into one binary may cost.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes that are held in memory, for all of its files.
    pub bytes: u64,
    /// The DWARF fields that are parsed to list the units.
    pub unit_reads: u64,
    /// Those that are parsed to find source lines.
    pub line_reads: u64,
    /// Those that are parsed to find members, which takes time and little memory.
    pub member_reads: u64,
}

impl Limits {
    pub const LIVE: Self =
        Self { bytes: 64 << 20, unit_reads: 1 << 23, line_reads: 1 << 23, member_reads: 1 << 27 };
    pub const RECORDING: Self =
        Self { bytes: 2 << 30, unit_reads: 1 << 27, line_reads: 1 << 27, member_reads: 1 << 30 };
}

/// The largest of some holders of names, without which the rest stay within a limit.
pub fn excess<'a, T: 'a>(
    holders: impl Iterator<Item = &'a mut T>,
    names: fn(&T) -> usize,
) -> impl Iterator<Item = &'a mut T> {
    const MAX_NAMES: usize = 65_536;
    let (mut holders, mut total) = (Vec::from_iter(holders), 0);
    holders.sort_by_key(|holder| names(holder));
    holders.into_iter().filter(move |holder| {
        total += names(holder);
        total > MAX_NAMES
    })
}

#[derive(Debug)]
pub struct Budget(Cell<Option<u64>>);

impl Budget {
    pub fn new(amount: u64) -> Self {
        Self(Cell::new(Some(amount)))
    }

    pub fn refill(&self, amount: u64) {
        self.0.set(Some(amount));
    }

    #[inline]
    pub fn spend(&self, amount: u64) -> Option<()> {
        self.0.set(self.0.get()?.checked_sub(amount));
        self.0.get().map(drop)
    }

    /// Runs `work`, which exhausts the whole budget if it spends more than `most`.
    pub fn at_most<T>(&self, most: u64, work: impl FnOnce() -> T) -> T {
        let withheld = self.0.get().map_or(0, |left| left.saturating_sub(most));
        self.spend(withheld);
        let done = work();
        self.0.set(self.0.get().map(|left| left + withheld));
        done
    }

    pub fn ran_out(&self) -> bool {
        self.0.get().is_none()
    }
}

/// A file, for `object`.
#[derive(Clone, Copy)]
pub struct Rationed<'a> {
    pub file: &'a ReadCache<&'a File>,
    pub bytes: &'a Budget,
}

impl<'a> ReadRef<'a> for Rationed<'a> {
    fn len(self) -> Result<u64, ()> {
        self.file.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.bytes.spend(size).ok_or(())?;
        self.file.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        const SYSTEM_CALL: u64 = 256;
        self.bytes.spend(SYSTEM_CALL).ok_or(())?;
        let text = self.file.read_bytes_at_until(range, delimiter)?;
        self.bytes.spend(text.len() as u64).map(|()| text).ok_or(())
    }
}

/// A section, for `gimli`.
#[derive(Clone, Copy, Debug)]
pub struct Metered<'a> {
    pub slice: EndianSlice<'a, LittleEndian>,
    pub reads: &'a Budget,
}

impl Metered<'_> {
    #[inline]
    fn spend(&self, reads: usize) -> gimli::Result<()> {
        self.reads.spend(reads as u64).ok_or(gimli::Error::Io)
    }
}

impl Reader for Metered<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> gimli::Result<()> {
        self.spend(1)?;
        self.slice.read_slice(buffer)
    }

    fn skip(&mut self, len: usize) -> gimli::Result<()> {
        self.spend(1)?;
        self.slice.skip(len)
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let found = Reader::find(&self.slice, byte);
        self.spend(1 + found.unwrap_or(self.len()) / 16)?;
        found
    }

    fn split(&mut self, len: usize) -> gimli::Result<Self> {
        Ok(Self { slice: self.slice.split(len)?, ..*self })
    }

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.slice.len()
    }

    fn empty(&mut self) {
        self.slice.empty();
    }

    fn truncate(&mut self, len: usize) -> gimli::Result<()> {
        self.slice.truncate(len)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.slice.offset_from(base.slice)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.slice.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.slice.lookup_offset_id(id)
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        self.slice.to_slice()
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        Reader::to_string(&self.slice)
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Reader::to_string_lossy(&self.slice)
    }
}
