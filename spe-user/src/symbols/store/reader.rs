//! A part of a section, for `gimli`, that fails once a binary has cost too much.

use std::borrow::Cow;
use std::fmt;

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId};

use super::section::Section;
use super::{Store, Text};

/// Tells a byte from all others in one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub(super) section: usize,
    pub(super) offset: usize,
}

#[derive(Clone, Copy)]
pub struct Metered<'a> {
    pub store: &'a Store,
    section: &'a Section,
    start: usize,
    end: usize,
}

impl<'a> Metered<'a> {
    /// So many can be searched or copied in the time of one read.
    const BYTES_PER_READ: usize = 16;

    pub(super) fn new(store: &'a Store, section: &'a Section) -> Self {
        Self { store, section, start: 0, end: section.len }
    }

    pub fn position(&self) -> Position {
        Position { section: self.section.id, offset: self.start }
    }

    #[inline]
    fn spend(&self, reads: usize) -> gimli::Result<()> {
        self.store.reads.spend(reads as u64).ok_or(Error::Io)
    }

    #[inline]
    fn check(&self, len: usize) -> gimli::Result<()> {
        if len <= self.len() { Ok(()) } else { Err(Error::UnexpectedEof(self.offset_id())) }
    }

    /// Shows `look` as much of the rest as lies in one page, from `offset` on.
    fn with_part<T>(&self, offset: usize, look: impl FnOnce(&[u8]) -> T) -> gimli::Result<T> {
        self.check(offset + 1)?;
        let look = |rest: &[u8]| look(&rest[..rest.len().min(self.len() - offset)]);
        self.section.with_rest_of_page(self.start + offset, self.store, look).ok_or(Error::Io)
    }

    #[cold]
    fn read_across_pages(&self, buffer: &mut [u8]) -> gimli::Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            filled += self.with_part(filled, |part| {
                let len = part.len().min(buffer.len() - filled);
                buffer[filled..][..len].copy_from_slice(&part[..len]);
                len
            })?;
        }
        Ok(())
    }
}

impl fmt::Debug for Metered<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:?}", self.len(), self.position())
    }
}

impl Reader for Metered<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> gimli::Result<()> {
        self.spend(1)?;
        self.check(buffer.len())?;
        if self.section.read_at_hand(self.start, buffer).is_none() {
            self.read_across_pages(buffer)?;
        }
        self.start += buffer.len();
        Ok(())
    }

    #[inline]
    fn skip(&mut self, len: usize) -> gimli::Result<()> {
        self.spend(1)?;
        self.split(len).map(drop)
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let mut passed = 0;
        loop {
            let search = |part: &[u8]| (part.iter().position(|&it| it == byte), part.len());
            let (found, len) = self.with_part(passed, search)?;
            self.spend(1 + found.unwrap_or(len) / Self::BYTES_PER_READ)?;
            match found {
                Some(at) => return Ok(passed + at),
                None => passed += len,
            }
        }
    }

    #[inline]
    fn split(&mut self, len: usize) -> gimli::Result<Self> {
        let mut head = *self;
        head.truncate(len)?;
        self.start = head.end;
        Ok(head)
    }

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.end = self.start;
    }

    #[inline]
    fn truncate(&mut self, len: usize) -> gimli::Result<()> {
        self.check(len).map(|()| self.end = self.start + len)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start - base.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    /// It serves only gimli's messages, which are not shown.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        if self.len() > Text::MAX_LEN {
            return Err(Error::Io);
        }
        self.spend(self.len() / Self::BYTES_PER_READ)?;
        let mut bytes = vec![0; self.len()];
        self.clone().read_slice(&mut bytes).map(|()| bytes.into())
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into()).map(Cow::Owned).or(Err(Error::BadUtf8))
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }
}
