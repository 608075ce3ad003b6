//! Any page of a zlib stream, without the whole of it in memory.
//!
//! A stream can only be read forwards. So the decoder's state is copied at even distances, on the
//! first way through, and a page is inflated from the last such mark before it.

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush};

use super::{Extent, PAGE, Store};

/// Each takes 43 KiB.
const MAX_MARKS: usize = 128;
/// In pages.
const MIN_SPACING: usize = 64;
/// How many times longer it takes to inflate a page than to read one.
const COST: u64 = 8;

/// A decoder that has come to the start of a page.
#[derive(Clone)]
struct Mark {
    page: usize,
    consumed: usize,
    state: Box<InflateState>,
}

pub struct Inflater {
    stream: Extent,
    len: usize,
    spacing: usize,
    /// The first is one spacing in.
    marks: Vec<Mark>,
    /// After the last page that was asked for.
    latest: Option<Mark>,
}

impl Inflater {
    pub fn new(stream: Extent, len: usize) -> Self {
        let spacing = len.div_ceil(PAGE * MAX_MARKS).max(MIN_SPACING);
        Self { stream, len, spacing, marks: Vec::new(), latest: None }
    }

    pub fn page(&mut self, index: usize, store: &Store) -> Option<Vec<u8>> {
        let mut at = self.nearest(index);
        loop {
            if at.page == (self.marks.len() + 1) * self.spacing {
                store.charge::<InflateState>().ok()?;
                self.marks.push(at.clone());
            }
            let page = self.advance(&mut at, store)?;
            if at.page > index {
                self.latest = Some(at);
                return Some(page);
            }
        }
    }

    fn nearest(&mut self, index: usize) -> Mark {
        let mark = self.marks.iter().take(index / self.spacing).next_back();
        let is_nearer = |it: &Mark| (mark.map_or(0, |mark| mark.page)..=index).contains(&it.page);
        self.latest.take().filter(is_nearer).or_else(|| mark.cloned()).unwrap_or_else(|| {
            // Few readers get as far as the checksum.
            let state = InflateState::new_boxed(DataFormat::ZLibIgnoreChecksum);
            Mark { page: 0, consumed: 0, state }
        })
    }

    fn advance(&self, at: &mut Mark, store: &Store) -> Option<Vec<u8>> {
        store.loads.spend(COST * PAGE as u64)?;
        let (mut page, mut filled) = (vec![0; PAGE.min(self.len - at.page * PAGE)], 0);
        while filled < page.len() {
            let input = self.stream.read(at.consumed, store)?;
            let step = inflate(&mut at.state, &input, &mut page[filled..], MZFlush::None);
            if step.bytes_consumed + step.bytes_written == 0 {
                return None;
            }
            at.consumed += step.bytes_consumed;
            filled += step.bytes_written;
        }
        at.page += 1;
        Some(page)
    }
}
