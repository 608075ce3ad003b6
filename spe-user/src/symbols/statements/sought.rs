//! The instructions that a search is after.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::symbols::budget::Budget;

/// In ascending order.
pub struct Sought(Vec<u64>);

impl Sought {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().copied()
    }

    pub fn remove(&mut self, pc: u64) {
        if let Ok(index) = self.0.binary_search(&pc) {
            self.0.remove(index);
        }
    }

    fn indices(&self, range: Range<u64>) -> Range<usize> {
        let [first, end] = [range.start, range.end].map(|it| self.0.partition_point(|&pc| pc < it));
        first..end.max(first)
    }

    pub fn has_any(&self, range: Range<u64>) -> bool {
        !self.indices(range).is_empty()
    }

    /// The indices of those in a range of code, at a read each.
    pub fn within(&self, range: gimli::Range, reads: &Budget) -> gimli::Result<Range<usize>> {
        let indices = self.indices(live(range));
        reads.spend(indices.len() as u64).map(|()| indices).ok_or(gimli::Error::Io)
    }

    /// Those that lie in any of these ranges.
    pub fn among(
        &self,
        ranges: impl Iterator<Item = gimli::Result<gimli::Range>>,
        reads: &Budget,
    ) -> gimli::Result<Self> {
        let mut found = BTreeSet::<u64>::new();
        for range in ranges {
            found.extend(&self.0[self.within(range?, reads)?]);
        }
        Ok(Self::from_iter(found))
    }
}

impl FromIterator<u64> for Sought {
    fn from_iter<I: IntoIterator<Item = u64>>(ascending: I) -> Self {
        Self(Vec::from_iter(ascending))
    }
}

/// Linkers leave a function that they discard at address 0, from where it can reach over live code.
pub fn live(range: gimli::Range) -> Range<u64> {
    if range.begin == 0 { 0..0 } else { range.begin..range.end }
}
