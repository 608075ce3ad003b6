//! The points from which compressed streams can be read.

use std::collections::BTreeMap;

use miniz_oxide::inflate::core::{DecompressorOxide, TINFL_LZ_DICT_SIZE};

use crate::symbols::root::FileId;

/// A file, and where in it the stream begins.
pub type StreamId = (FileId, u64);

/// A zlib decoder that has come to the start of a page.
#[derive(Clone)]
pub struct Mark {
    pub page: usize,
    pub consumed: usize,
    pub state: Box<State>,
}

#[derive(Clone)]
pub struct State {
    pub decoder: DecompressorOxide,
    /// The latest pages, in a ring.
    pub window: [u8; TINFL_LZ_DICT_SIZE],
}

impl Mark {
    pub fn at_start() -> Self {
        let state = State { decoder: DecompressorOxide::new(), window: [0; _] };
        Self { page: 0, consumed: 0, state: state.into() }
    }
}

/// How far a zstd decoder has come.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub consumed: usize,
    pub produced: usize,
}

#[derive(Default)]
pub struct Marks {
    /// By page. Those of a stream lie at the multiples of some power of two.
    states: BTreeMap<(StreamId, usize), Mark>,
    /// Where zstd's frames begin, by what has been produced.
    frames: BTreeMap<(StreamId, usize), Progress>,
}

impl Marks {
    /// In a tree that is about half full.
    pub(super) const FRAME_BYTES: usize = 2 * size_of::<((StreamId, usize), Progress)>();

    /// The last one that is not beyond `page`.
    pub(super) fn before(&self, stream: StreamId, page: usize) -> Option<&Mark> {
        self.states.range((stream, 0)..=(stream, page)).next_back().map(|(_, mark)| mark)
    }

    pub(super) fn add(&mut self, stream: StreamId, mark: Mark) {
        self.states.insert((stream, mark.page), mark);
    }

    /// The start of the last known frame that is not beyond `offset`.
    pub(super) fn frame_before(&self, stream: StreamId, offset: usize) -> Progress {
        let mut known = self.frames.range((stream, 0)..=(stream, offset));
        known.next_back().map(|(_, &start)| start).unwrap_or_default()
    }

    /// Unless a known one is near, so that they take a tiny part of what has been unpacked.
    pub(super) fn add_frame(&mut self, stream: StreamId, start: Progress) {
        const SPACING: usize = 512 << 10;
        if start.produced - self.frame_before(stream, start.produced).produced >= SPACING {
            self.frames.insert((stream, start.produced), start);
        }
    }

    pub fn bytes(&self) -> usize {
        self.states.len() * size_of::<State>() + self.frames.len() * Self::FRAME_BYTES
    }

    /// Drops every second state from where they lie closest, or else every second frame. Returns
    /// whether there were any.
    pub fn thin(&mut self) -> bool {
        let (before, mut stays) = (self.bytes(), [false, true].into_iter().cycle());
        let rank = |page: usize| page.trailing_zeros();
        match self.states.values().map(|mark| rank(mark.page)).min() {
            Some(lowest) => self.states.retain(|_, mark| rank(mark.page) > lowest),
            None => self.frames.retain(|_, _| stays.next() == Some(true)),
        }
        before > 0
    }
}
