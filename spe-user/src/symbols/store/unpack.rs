//! Any page of a zstd stream, without the whole of it in memory.
//!
//! The decoder's state cannot be copied, so a page is unpacked from the start of its frame. Some
//! linkers begin one at every mebibyte. The GNU tools make a section one frame, so each step back
//! starts it over.

use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective};

use super::marks::Progress;
use super::packed::Decoded;
use super::{Extent, PAGE, Store};

/// How many times longer it takes to unpack a page than to read one.
const COST: u64 = 4;
/// What a decoder needs beside its window: its tables, and room for a block going in and coming out.
const OVERHEAD: usize = 512 << 10;

pub struct Unpacker {
    stream: Extent,
    len: usize,
    decoder: DCtx<'static>,
    /// What the decoder has been charged for.
    memory: usize,
    /// Unset until it has begun, and after it has failed.
    latest: Option<Progress>,
    /// The bytes that it asks for next, which end with a block.
    wanted: usize,
}

impl Unpacker {
    pub fn new(stream: Extent, len: usize) -> Self {
        Self { stream, len, decoder: DCtx::create(), memory: 0, latest: None, wanted: 0 }
    }

    pub fn page(&mut self, index: usize, store: &Store) -> Option<Decoded> {
        let start = index * PAGE;
        let frame = store.marks.borrow().frame_before(self.stream.id(), start);
        let latest =
            self.latest.take().filter(|it| (frame.produced..=start).contains(&it.produced));
        let mut at = latest.or_else(|| self.restart().map(|()| frame))?;
        let (from, mut page) = (at.produced, vec![0; PAGE]);
        while let left @ 1.. = start - at.produced {
            self.fill(&mut page[..left.min(PAGE)], &mut at, store)?;
        }
        page.truncate(self.len - start);
        self.fill(&mut page, &mut at, store)?;
        self.latest = Some(at);
        Some((page, at.produced - from))
    }

    fn restart(&mut self) -> Option<()> {
        self.wanted = 0;
        self.decoder.reset(ResetDirective::SessionOnly).ok().map(drop)
    }

    /// With at most a page.
    fn fill(&mut self, buffer: &mut [u8], at: &mut Progress, store: &Store) -> Option<()> {
        store.loads.spend(COST * PAGE as u64)?;
        let mut output = OutBuffer::around(buffer);
        while output.pos() < output.capacity() {
            // A block takes time even if it is empty, so each is made to cost a read.
            let mut input = self.stream.read(at.consumed, store)?;
            input.truncate(self.wanted.max(1));
            let (mut input, before) = (InBuffer::around(&input), output.pos());
            self.wanted = self.decoder.decompress_stream(&mut output, &mut input).ok()?;
            let (consumed, produced) = (input.pos(), output.pos() - before);
            if consumed + produced == 0 {
                return None;
            }
            *at = Progress { consumed: at.consumed + consumed, produced: at.produced + produced };
            if self.wanted == 0 {
                store.marks.borrow_mut().add_frame(self.stream.id(), *at);
            }
            self.charge_memory(store)?;
        }
        Some(())
    }

    /// The window is as large as a frame asks, but only what the stream fills becomes resident.
    fn charge_memory(&mut self, store: &Store) -> Option<()> {
        let resident = self.decoder.sizeof().min(self.len.saturating_add(OVERHEAD));
        let growth = resident.saturating_sub(self.memory);
        self.memory += growth;
        store.bytes.spend(growth as u64)
    }
}
