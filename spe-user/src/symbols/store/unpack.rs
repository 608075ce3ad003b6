//! Any page of a zstd stream, without the whole of it in memory.
//!
//! The decoder's state cannot be copied, so a page is unpacked from the start of its frame. lld and
//! mold begin one at every mebibyte. The GNU tools make a section one frame, so each step back starts
//! it over. Most sections are read forwards. One that is not is kept after all, if there is room.

use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective};

use super::marks::{Marks, Progress};
use super::{Extent, PAGE, Store};

/// How many times longer it takes to unpack a page than to read one.
const COST: u64 = 4;
/// The least distance between the frames that are marked.
const SPACING: usize = 512 << 10;
/// A longer way back is a detour.
const NEAR: usize = 2 << 20;
/// A stream is kept once its detours add up to so many times its length.
const PATIENCE: usize = 16;

pub struct Unpacker {
    stream: Extent,
    len: usize,
    decoder: Decoder,
    /// The bytes that were unpacked again on detours.
    detours: usize,
    /// Its first pages, from when it is kept.
    kept: Option<Vec<Vec<u8>>>,
}

struct Decoder {
    context: DCtx<'static>,
    /// What it has been charged for. Its window is as large as a frame asks.
    memory: usize,
    /// Unset until it has begun, and after it has failed.
    at: Option<Progress>,
    /// The bytes that it asks for next, which end with a block.
    wanted: usize,
}

impl Unpacker {
    pub fn new(stream: Extent, len: usize) -> Self {
        let decoder = Decoder { context: DCtx::create(), memory: 0, at: None, wanted: 0 };
        Self { stream, len, decoder, detours: 0, kept: None }
    }

    pub fn page(&mut self, index: usize, store: &Store) -> Option<Vec<u8>> {
        if self.kept.is_none() && self.detours / PATIENCE >= self.len {
            self.kept = store.bytes.spare(self.len as u64).map(|()| Vec::new());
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
        let (start, Self { stream, decoder, .. }) = (index * PAGE, &mut *self);
        let frame = store.marks.borrow().frame_before(stream.id(), start);
        let latest = decoder.at.take().filter(|at| (frame.produced..=start).contains(&at.produced));
        let mut at = latest.or_else(|| decoder.restart().map(|()| frame))?;
        let way = start - at.produced;

        let mut page = vec![0; PAGE];
        while let left @ 1.. = start - at.produced {
            decoder.fill(&mut page[..left.min(PAGE)], &mut at, stream, store)?;
        }
        page.truncate(self.len - start);
        self.decoder.fill(&mut page, &mut at, &self.stream, store)?;
        self.decoder.at = Some(at);
        self.detours += if latest.is_none() && way > NEAR { way } else { 0 };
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

            let growth = self.context.sizeof().saturating_sub(self.memory);
            store.bytes.spend(growth as u64)?;
            self.memory += growth;
            if self.wanted == 0 {
                mark(*at, stream, store)?;
            }
        }
        Some(())
    }
}

/// Notes that a frame begins here.
fn mark(at: Progress, stream: &Extent, store: &Store) -> Option<()> {
    let mut marks = store.marks.borrow_mut();
    if at.produced - marks.frame_before(stream.id(), at.produced).produced >= SPACING {
        store.bytes.spend(Marks::FRAME_BYTES as u64)?;
        marks.add_frame(stream.id(), at);
    }
    Some(())
}
