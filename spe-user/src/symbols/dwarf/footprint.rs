//! Roughly where a unit has its code, or its variables.

use std::ops::Range;

use crate::symbols::store::Store;

/// A few ranges that cover all that were added, in the order of their starts. A linker keeps a unit's
/// part of each section in one piece, so they seldom cover much else.
pub struct Footprint(Vec<Range<u64>>);

impl Footprint {
    const MAX_RANGES: usize = 7;

    /// An empty one, with its largest size and its place in a table counted as memory.
    pub fn new(store: &Store) -> gimli::Result<Self> {
        let charged = store.charge::<[Range<u64>; 2 * Self::MAX_RANGES]>();
        charged.map(|()| Self(Vec::new())).or(Err(gimli::Error::Io))
    }

    pub fn add(&mut self, range: Range<u64>) {
        let Self(ranges) = self;
        if range.is_empty() {
            return;
        }
        ranges.insert(ranges.partition_point(|it| it.start < range.start), range);
        let gap = |&at: &usize| ranges[at].start.saturating_sub(ranges[at - 1].end);
        if ranges.len() > Self::MAX_RANGES
            && let Some(at) = (1..ranges.len()).min_by_key(gap)
        {
            ranges[at - 1].end = ranges[at - 1].end.max(ranges.remove(at).end);
        }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Range<u64>>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(footprint: &Footprint, address: u64) -> bool {
        footprint.ranges().any(|range| range.contains(&address))
    }

    #[test]
    fn it_covers_all_that_was_added_in_any_order_with_few_ranges() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut footprint, count) = (Footprint(Vec::new()), rng.usize(..40));
            let starts = Vec::from_iter((0..count).map(|_| rng.u64(..2000)));
            let ranges = Vec::from_iter(starts.iter().map(|&at| at..at + (1 << rng.u8(..9)) - 1));
            ranges.iter().for_each(|range| footprint.add(range.clone()));
            assert!(ranges.into_iter().flatten().all(|address| covers(&footprint, address)));
            assert!(footprint.ranges().count() <= Footprint::MAX_RANGES);
        }
    }

    #[test]
    fn it_does_not_cover_what_lies_between_sections() {
        let (mut footprint, sections) = (Footprint(Vec::new()), [5 << 20, 1 << 20, 3 << 20]);
        for at in (0..100).flat_map(|n| sections.map(|start| start + 64 * n)) {
            footprint.add(at..at + 8);
        }
        assert!((0..7).all(|n| covers(&footprint, n << 20) == (n % 2 == 1)));
    }
}
