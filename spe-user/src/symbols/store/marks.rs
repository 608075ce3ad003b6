//! The points from which zlib streams can be inflated.

use std::collections::BTreeMap;

use miniz_oxide::inflate::core::{DecompressorOxide, TINFL_LZ_DICT_SIZE};

use crate::symbols::root::FileId;

/// A file, and where in it the stream begins.
pub type StreamId = (FileId, u64);

/// A decoder that has come to the start of a page.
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

/// Those of a stream lie at the multiples of some power of two.
#[derive(Default)]
pub struct Marks(BTreeMap<(StreamId, usize), Mark>);

impl Marks {
    /// The last one that is not beyond `page`.
    pub(super) fn before(&self, stream: StreamId, page: usize) -> Option<&Mark> {
        self.0.range((stream, 0)..=(stream, page)).next_back().map(|(_, mark)| mark)
    }

    pub(super) fn add(&mut self, stream: StreamId, mark: Mark) {
        self.0.insert((stream, mark.page), mark);
    }

    pub fn bytes(&self) -> usize {
        self.0.len() * size_of::<State>()
    }

    /// Drops every second one from where they lie closest. Returns whether there were any.
    pub fn thin(&mut self) -> bool {
        let rank = |page: usize| page.trailing_zeros();
        let lowest = self.0.values().map(|mark| rank(mark.page)).min();
        self.0.retain(|_, mark| Some(rank(mark.page)) > lowest);
        lowest.is_some()
    }
}
