//! A section of an ELF file, and the page of it that is being read.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use super::inflate::Inflater;
use super::marks::StreamId;
use super::packed::{Decoder, Packed};
use super::unpack::Unpacker;
use super::{PAGE, Page, Position, Store};
use crate::symbols::root::FileId;

/// A part of a file.
pub struct Extent {
    pub file: Rc<File>,
    pub file_id: FileId,
    pub offset: u64,
    pub len: usize,
}

impl Extent {
    pub(super) fn id(&self) -> StreamId {
        (self.file_id, self.offset)
    }

    /// A page's worth from `start` on, or what is left.
    pub(super) fn read(&self, start: usize, store: &Store) -> Option<Vec<u8>> {
        store.loads.spend(PAGE as u64)?;
        let mut bytes = vec![0; self.len.checked_sub(start)?.min(PAGE)];
        self.file.read_exact_at(&mut bytes, self.offset.checked_add(start as u64)?).ok()?;
        Some(bytes)
    }
}

/// Where a section's bytes are.
pub enum Origin {
    Memory(Vec<u8>),
    Plain(Extent),
    /// These have their length once they are decompressed.
    Zlib(Extent, usize),
    Zstd(Extent, usize),
}

enum Pager {
    Plain(Extent),
    Packed(RefCell<Packed>),
}

pub struct Section {
    pub id: usize,
    pub len: usize,
    /// One that is in memory has none, and is all one page.
    pager: Option<Pager>,
    /// The page that was last read, and where it begins.
    window: RefCell<(usize, Page)>,
}

impl Section {
    pub fn new(id: usize, origin: Origin) -> Self {
        let packed =
            |decoder, len| (len, Some(Pager::Packed(Packed::new(decoder, len).into())), Vec::new());
        let (len, pager, first) = match origin {
            Origin::Memory(bytes) => (bytes.len(), None, bytes),
            Origin::Plain(extent) => (extent.len, Some(Pager::Plain(extent)), Vec::new()),
            Origin::Zlib(extent, len) => packed(Decoder::Zlib(Inflater::new(extent, len)), len),
            Origin::Zstd(extent, len) => packed(Decoder::Zstd(Unpacker::new(extent, len)), len),
        };
        Self { id, len, pager, window: (0, first.into()).into() }
    }

    /// Fills `buffer` from `offset` on, if the last page has all of that.
    #[inline]
    pub fn read_at_hand(&self, offset: usize, buffer: &mut [u8]) -> Option<()> {
        let (start, page) = &*self.window.borrow();
        buffer.copy_from_slice(page.get(offset.wrapping_sub(*start)..)?.get(..buffer.len())?);
        Some(())
    }

    /// Shows `look` the bytes from `offset`, which lies in the section, to the end of their page.
    pub fn with_rest_of_page<T>(
        &self,
        offset: usize,
        store: &Store,
        look: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let (start, page) = &mut *self.window.borrow_mut();
        if offset.wrapping_sub(*start) >= page.len() {
            let (index, pager) = (offset / PAGE, self.pager.as_ref()?);
            let load = || match pager {
                Pager::Plain(extent) => extent.read(index * PAGE, store),
                Pager::Packed(packed) => packed.borrow_mut().page(index, store),
            };
            *page = store.page(Position { section: self.id, offset: index * PAGE }, load)?;
            *start = index * PAGE;
        }
        Some(look(&page[offset - *start..]))
    }
}
