//! Any page of a zstd stream, without the whole of it in memory.
//!
//! The decoder's state cannot be copied, so a page is unpacked from the start of its frame. Some
//! linkers begin one at every mebibyte. The GNU tools make a section one frame, so each step back
//! starts it over. Most sections are read forwards. One that is not is kept after all, if it fits.

use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective};

use super::marks::Progress;
use super::{Extent, PAGE, Store};

/// How many times longer it takes to unpack a page than to read one.
const COST: u64 = 4;
/// A stream is kept once so many times its length have been unpacked.
const PATIENCE: usize = 16;
/// What a decoder needs beside its window: its tables, and room for a block going in and coming out.
const OVERHEAD: usize = 512 << 10;

pub struct Unpacker {
    stream: Extent,
    len: usize,
    decoder: Decoder,
    unpacked: usize,
    /// Its first pages, from when it is kept.
    kept: Option<Vec<Vec<u8>>>,
}

struct Decoder {
    context: DCtx<'static>,
    /// What it has been charged for.
    memory: usize,
    /// Its window is as large as a frame asks, but only what the stream fills becomes resident.
    max_memory: usize,
    /// Unset until it has begun, and after it has failed.
    at: Option<Progress>,
    /// The bytes that it asks for next, which end with a block.
    wanted: usize,
}

impl Unpacker {
    pub fn new(stream: Extent, len: usize) -> Self {
        let (context, max_memory) = (DCtx::create(), len.saturating_add(OVERHEAD));
        let decoder = Decoder { context, memory: 0, max_memory, at: None, wanted: 0 };
        Self { stream, len, decoder, unpacked: 0, kept: None }
    }

    pub fn page(&mut self, index: usize, store: &Store) -> Option<Vec<u8>> {
        if self.kept.is_none() && self.unpacked / PATIENCE >= self.len {
            self.kept = store.bytes.afford(self.len as u64).map(|()| Vec::new());
        }
        while let Some(next) = self.kept.as_ref().map(Vec::len).filter(|&next| next <= index) {
            let page = self.unpack(next, store)?;
            self.kept.as_mut()?.push(page);
        }
        match &self.kept {
            Some(kept) => Some(kept[index].clone()),
            None => self.unpack(index, store),
        }
    }

    fn unpack(&mut self, index: usize, store: &Store) -> Option<Vec<u8>> {
        let (start, Self { stream, len, decoder, unpacked, .. }) = (index * PAGE, self);
        let frame = store.marks.borrow().frame_before(stream.id(), start);
        let latest = decoder.at.take().filter(|at| (frame.produced..=start).contains(&at.produced));
        let mut at = latest.or_else(|| decoder.restart().map(|()| frame))?;
        let from = at.produced;

        let mut page = vec![0; PAGE];
        while let left @ 1.. = start - at.produced {
            decoder.fill(&mut page[..left.min(PAGE)], &mut at, stream, store)?;
        }
        page.truncate(*len - start);
        decoder.fill(&mut page, &mut at, stream, store)?;
        decoder.at = Some(at);
        *unpacked += at.produced - from;
        Some(page)
    }
}

impl Decoder {
    fn restart(&mut self) -> Option<()> {
        self.wanted = 0;
        self.context.reset(ResetDirective::SessionOnly).ok().map(drop)
    }

    /// With at most a page.
    fn fill(
        &mut self,
        buffer: &mut [u8],
        at: &mut Progress,
        stream: &Extent,
        store: &Store,
    ) -> Option<()> {
        store.loads.spend(COST * PAGE as u64)?;
        let mut output = OutBuffer::around(buffer);
        while output.pos() < output.capacity() {
            // A block takes time even if it is empty, so each is made to cost a read.
            let mut input = stream.read(at.consumed, store)?;
            input.truncate(self.wanted.max(1));
            let (mut input, before) = (InBuffer::around(&input), output.pos());
            self.wanted = self.context.decompress_stream(&mut output, &mut input).ok()?;
            let (consumed, produced) = (input.pos(), output.pos() - before);
            if consumed + produced == 0 {
                return None;
            }
            *at = Progress { consumed: at.consumed + consumed, produced: at.produced + produced };

            let growth = self.context.sizeof().min(self.max_memory).saturating_sub(self.memory);
            store.bytes.spend(growth as u64)?;
            self.memory += growth;
            if self.wanted == 0 {
                store.marks.borrow_mut().add_frame(stream.id(), *at);
            }
        }
        Some(())
    }
}
