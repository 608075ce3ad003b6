//! The memory that a perf event shares with the kernel.
//!
//! A ring's head and tail only grow, and are taken modulo its size. The kernel moves the head and
//! we move the tail. It never writes between the two, so those bytes can be read in place.
//!
//! ```text
//! | control page | data ring: perf records |     | AUX ring: SPE records |
//! ```

#![expect(unsafe_code, reason = "memory that the kernel writes")]

use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page as Control;
use rustix::param::page_size;

use super::Error;
use super::sys::Event;
use crate::model::prefetch;

/// The size of a perf record's header.
const HEADER: usize = 8;

/// A control page, and the data ring behind it.
pub struct Ring {
    mapping: MmapRaw,
    size: usize,
    /// Holds the one record that straddles the ring's end.
    scratch: Vec<u8>,
}

impl Ring {
    pub fn map(event: &Event, size: usize) -> Result<Self, Error> {
        Ok(Self { mapping: map(event, 0, page_size() + size)?, size, scratch: Vec::new() })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// A copy of the control page. The event must be disabled, so that nothing changes it.
    pub fn control(&self) -> Control {
        // SAFETY: the mapping starts with this structure, and any bits are a valid one.
        unsafe { self.mapping.as_ptr().cast::<Control>().read_volatile() }
    }

    /// The bytes ever written.
    pub fn head(&self) -> u64 {
        // Pairs with the barrier before the kernel's store in `perf_output_put_handle`.
        self.word(offset_of!(Control, data_head)).load(Ordering::Acquire)
    }

    /// The bytes ever read.
    pub fn tail(&self) -> u64 {
        self.word(offset_of!(Control, data_tail)).load(Ordering::Relaxed)
    }

    /// Shows all unread records to `parse`, which returns how many bytes of whole ones it saw.
    pub fn drain(&mut self, parse: impl FnMut(&[u8]) -> usize) {
        let (tail, head) = (self.tail(), self.head());
        // SAFETY: the data ring is the end of the mapping, and its tail stays put meanwhile.
        let parts = unsafe { unread(&self.mapping, self.size, tail, head) };
        parse_across_wrap(parts, &mut self.scratch, parse);
        // Our reads end before the kernel sees room, in `__perf_output_begin`.
        self.word(offset_of!(Control, data_tail)).store(head, Ordering::Release);
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers name u64 fields of the control page, which are aligned, last as long as
        // the mapping, and are read and written whole by the kernel.
        unsafe { AtomicU64::from_ptr(self.mapping.as_mut_ptr().add(offset).cast()) }
    }
}

/// An AUX ring, with the data ring that tells of its fate.
pub struct AuxRing {
    mapping: MmapRaw,
    pub data: Ring,
}

impl AuxRing {
    pub fn map(event: &Event, size: usize) -> Result<Self, Error> {
        let data = Ring::map(event, page_size())?;
        let offset = data.mapping.len() as u64;
        data.word(offset_of!(Control, aux_offset)).store(offset, Ordering::Relaxed);
        data.word(offset_of!(Control, aux_size)).store(size as u64, Ordering::Relaxed);
        Ok(Self { mapping: map(event, offset, size)?, data })
    }

    pub fn head(&self) -> Head {
        // Pairs with the barrier before the driver's `perf_aux_output_end`.
        Head(self.data.word(offset_of!(Control, aux_head)).load(Ordering::Acquire))
    }

    /// Lends `read` the unread bytes before `head`, in two calls if they wrap.
    pub fn drain(&mut self, Head(head): Head, read: impl FnMut(&[u8])) {
        let tail = self.data.word(offset_of!(Control, aux_tail));
        let start = tail.load(Ordering::Relaxed);
        if head > start {
            // SAFETY: the mapping is the ring, and its tail stays put meanwhile.
            let parts = unsafe { unread(&self.mapping, self.mapping.len(), start, head) };
            parts.into_iter().filter(|part| !part.is_empty()).for_each(read);
            // Our reads end before the kernel sees room, in `perf_aux_output_begin`.
            tail.store(head, Ordering::Release);
        }
    }
}

/// A position up to which the kernel has filled an [`AuxRing`].
#[derive(Clone, Copy)]
pub struct Head(u64);

/// The mapping is writable, or the kernel would ignore the tail and overwrite unread data.
fn map(event: &Event, offset: u64, len: usize) -> Result<MmapRaw, Error> {
    let mapping = MmapOptions::new().offset(offset).len(len).map_raw(event.as_fd().as_raw_fd());
    mapping.map_err(|source| Error::call("mmap", source))
}

/// The bytes from `tail` to `head`: those before the ring's end, and those after its start.
///
/// # Safety
///
/// The ring is the last `size` bytes of `mapping`, and the kernel must not learn of a later tail
/// while the slices live.
unsafe fn unread(mapping: &MmapRaw, size: usize, tail: u64, head: u64) -> [&[u8]; 2] {
    let (start, len) = (tail as usize % size, ((head - tail) as usize).min(size));
    let before_end = len.min(size - start);
    // SAFETY: both ranges lie inside the ring, and between its tail and its head.
    [(start, before_end), (0, len - before_end)].map(|(offset, len)| unsafe {
        std::slice::from_raw_parts(mapping.as_ptr().add(mapping.len() - size + offset), len)
    })
}

fn parse_across_wrap(
    [first, second]: [&[u8]; 2],
    scratch: &mut Vec<u8>,
    mut parse: impl FnMut(&[u8]) -> usize,
) {
    let cut = &first[parse(first)..];
    // Records are aligned to the size of a header, so a header is never cut.
    let missing = cut.first_chunk().map_or(0, |header| size(header).saturating_sub(cut.len()));
    let (rest_of_cut, second) = second.split_at(missing.min(second.len()));
    scratch.clear();
    scratch.extend_from_slice(cut);
    scratch.extend_from_slice(rest_of_cut);
    parse(scratch);
    parse(second);
}

fn size(&[.., low, high]: &[u8; HEADER]) -> usize {
    u16::from_le_bytes([low, high]).into()
}

/// The whole perf records at the front of some bytes, each as its type and its body.
#[derive(Clone)]
pub struct Records<'a> {
    rest: &'a [u8],
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        prefetch::start(bytes);
        Self { rest: bytes }
    }

    /// The bytes that have not been taken.
    pub fn left(&self) -> usize {
        self.rest.len()
    }

    /// Takes the next record, if `read` makes something of it.
    #[inline]
    pub fn next_if_map<T>(&mut self, read: impl FnOnce(u32, &'a [u8]) -> Option<T>) -> Option<T> {
        prefetch::ahead(self.rest);
        let header @ &[a, b, c, d, ..] = self.rest.first_chunk::<HEADER>()?;
        let (record, rest) = self.rest.split_at_checked(size(header))?;
        let value = read(u32::from_le_bytes([a, b, c, d]), record.get(HEADER..)?)?;
        self.rest = rest;
        Some(value)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = (u32, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_if_map(|kind, body| Some((kind, body)))
    }
}

/// Calls `visit` with each of the [`Records`] in `bytes`, and returns their length.
pub fn for_each_record(bytes: &[u8], mut visit: impl FnMut(u32, &[u8])) -> usize {
    let mut records = Records::new(bytes);
    records.by_ref().for_each(|(kind, body)| visit(kind, body));
    bytes.len() - records.left()
}

/// The u64 at `index` in a record's body.
#[inline]
pub fn field(body: &[u8], index: usize) -> Option<u64> {
    body.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u8, words: u8) -> Vec<u8> {
        [vec![kind, 0, 0, 0, 0, 0, 8 + 8 * words, 0], vec![kind; 8 * usize::from(words)]].concat()
    }

    #[test]
    fn records_are_whole_wherever_the_ring_wraps() {
        let records = [record(1, 3), record(2, 0), record(3, 5)];
        let bytes = records.concat();
        for start in (0..128).step_by(8) {
            let mut mapping = MmapOptions::new().len(page_size() + 128).map_anon().unwrap();
            for (position, &byte) in (start..).zip(&bytes) {
                mapping[page_size() + position % 128] = byte;
            }
            let mut ring = Ring { mapping: mapping.into(), size: 128, scratch: Vec::new() };
            let (tail, head) = (1280 + start as u64, (1280 + start + bytes.len()) as u64);
            ring.word(offset_of!(Control, data_tail)).store(tail, Ordering::Relaxed);
            ring.word(offset_of!(Control, data_head)).store(head, Ordering::Relaxed);

            let mut bodies = Vec::new();
            ring.drain(|bytes| for_each_record(bytes, |_, body| bodies.push(body.to_vec())));
            assert_eq!(bodies, records.each_ref().map(|record| &record[8..]), "from {start}");
            assert_eq!(ring.tail(), head);
        }
    }

    #[test]
    fn a_record_shorter_than_its_header_ends_the_parse() {
        let bytes = [record(1, 1), vec![0; 16]].concat();
        assert_eq!(for_each_record(&bytes, |kind, _| assert_eq!(kind, 1)), 16);
    }
}
