//! Any page of a zlib stream, without the whole of it in memory.
//!
//! A stream can only be read forwards. So the decoder's state is copied at even distances, on the
//! first way through, and a page is inflated from the last such mark before it.

use std::ops::Range;

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_HAS_MORE_INPUT, TINFL_FLAG_IGNORE_ADLER32, TINFL_FLAG_PARSE_ZLIB_HEADER,
    TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY,
};
use miniz_oxide::inflate::core::{TINFL_LZ_DICT_SIZE, decompress_with_limit};

use super::marks::{Mark, State};
use super::packed::Decoded;
use super::{Extent, PAGE, Store};

/// In one stream. Each takes 43 KiB.
const MAX_MARKS: usize = 128;
/// In pages.
const MIN_SPACING: usize = 64;
/// How many times longer it takes to inflate a page than to read one.
const COST: u64 = 8;

const _: () = assert!(TINFL_LZ_DICT_SIZE.is_multiple_of(PAGE));

pub struct Inflater {
    stream: Extent,
    len: usize,
    spacing: usize,
    /// After the last page that was asked for.
    latest: Option<Mark>,
}

impl Inflater {
    pub fn new(stream: Extent, len: usize) -> Self {
        let spacing = len.div_ceil(PAGE * MAX_MARKS).max(MIN_SPACING).next_power_of_two();
        Self { stream, len, spacing, latest: None }
    }

    pub fn page(&mut self, index: usize, store: &Store) -> Option<Decoded> {
        let (id, mut marks) = (self.stream.id(), store.marks.borrow_mut());
        let mark = marks.before(id, index);
        let marked = mark.map_or(0, |mark| mark.page);
        let latest = self.latest.take().filter(|it| (marked..=index).contains(&it.page));
        let mut at = latest.or_else(|| mark.cloned()).unwrap_or_else(Mark::at_start);
        let from = at.page;
        loop {
            if at.page > marked && at.page.is_multiple_of(self.spacing) {
                store.charge::<State>().ok()?;
                marks.add(id, at.clone());
            }
            let page = self.advance(&mut at, store)?;
            if at.page > index {
                let page = at.state.window[page].into();
                self.latest = Some(at);
                return Some((page, (index + 1 - from) * PAGE));
            }
        }
    }

    /// Inflates a page, and tells where in the window it lies.
    fn advance(&self, at: &mut Mark, store: &Store) -> Option<Range<usize>> {
        // A block takes time even if it is empty, so each is made to cost a read. Few readers get as
        // far as the checksum.
        const FLAGS: u32 = TINFL_FLAG_PARSE_ZLIB_HEADER
            | TINFL_FLAG_HAS_MORE_INPUT
            | TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY
            | TINFL_FLAG_IGNORE_ADLER32;

        store.loads.spend(COST * PAGE as u64)?;
        let State { decoder, window } = &mut *at.state;
        let start = at.page * PAGE % window.len();
        let (mut filled, end) = (start, start + PAGE.min(self.len - at.page * PAGE));
        while filled < end {
            let input = self.stream.read(at.consumed, store)?;
            let (status, consumed, written) =
                decompress_with_limit(decoder, &input, window, filled, end - filled, FLAGS);
            if consumed + written == 0 && status != TINFLStatus::BlockBoundary {
                return None;
            }
            at.consumed += consumed;
            filled += written;
        }
        at.page += 1;
        Some(start..end)
    }
}
