//! One CPU's intervals, in time order, each beginning where the one before it ends.
//!
//! ```text
//!             edge
//!   .. forgotten |  history  | sampled now |  not yet sampled  |  open ...
//! ```

use std::ops::Range;

use crate::model::{Interval, Owner, PerfTime, Tid};

/// How many intervals to either side of a sample are searched for its thread.
const REACH: usize = 16;

pub struct Timeline {
    /// Those up to `edge` are forgotten, and go once they are the larger part. The last of them
    /// always stays, since it tells when the known ones begin.
    intervals: Vec<Interval>,
    edge: usize,
    /// What the last round needed. Growing back to it in one step saves copying.
    usual_capacity: usize,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { intervals: vec![Interval::default()], edge: 0, usual_capacity: 0 }
    }
}

impl Timeline {
    pub fn len(&self) -> usize {
        self.known().len()
    }

    /// When the open interval began.
    #[inline]
    pub fn end(&self) -> PerfTime {
        self.intervals[self.intervals.len() - 1].end
    }

    pub fn last(&self) -> Option<&Interval> {
        self.known().last()
    }

    #[inline]
    fn known(&self) -> &[Interval] {
        &self.intervals[self.edge + 1..]
    }

    /// The number of known intervals that have ended by `time`.
    fn passed(&self, time: PerfTime) -> usize {
        self.known().partition_point(|interval| interval.end <= time)
    }

    /// One that ends before it begins is taken to be empty.
    #[inline]
    pub fn push(&mut self, intervals: &[Interval]) {
        let (len, mut end) = (self.intervals.len(), self.end());
        if len + intervals.len() > self.intervals.capacity() {
            self.intervals.reserve(self.usual_capacity.saturating_sub(len));
        }
        self.intervals.extend(intervals.iter().map(|interval| {
            end = end.max(interval.end);
            Interval { end, ..*interval }
        }));
    }

    /// Lets the last interval run on to `end`, if it is this thread's.
    pub fn extend(&mut self, tid: Tid, end: PerfTime) -> bool {
        let last = self.intervals[self.edge + 1..].last_mut();
        let Some(last) = last.filter(|last| last.owner.tid() == Some(tid)) else { return false };
        last.end = last.end.max(end);
        true
    }

    pub fn cursor(&self, time: PerfTime) -> Cursor<'_> {
        Cursor(&self.intervals[self.edge + self.passed(time)..])
    }

    /// Whether more than `count` intervals end after `from`, and by `to`.
    pub fn is_busy(&self, from: PerfTime, to: PerfTime, count: usize) -> bool {
        self.known().get(self.passed(from) + count).is_some_and(|interval| interval.end <= to)
    }

    /// The span around `time`, which lies before [`Timeline::end`], and its owner unless that is
    /// forgotten.
    pub fn at(&self, time: PerfTime) -> (Range<PerfTime>, Option<&Owner>) {
        match self.cursor(time).advance(time) {
            Some((span, owner)) => (span, Some(owner)),
            None => (PerfTime(0)..self.intervals[self.edge].end, None),
        }
    }

    /// The owner of the interval of `tid` that is nearest to `time`.
    pub fn nearest(&self, tid: Tid, time: PerfTime) -> Option<Owner> {
        let here = self.passed(time);
        let around =
            &self.intervals[self.edge..][here.saturating_sub(REACH)..=self.len().min(here + REACH)];
        around
            .array_windows()
            .filter(|[_, interval]| interval.owner.tid() == Some(tid))
            .min_by_key(|[before, it]| time.clamp(before.end, it.end).0.abs_diff(time.0))
            .map(|[_, interval]| interval.owner)
    }

    /// Forgets what later samples cannot need, given that none is older than `horizon`.
    pub fn trim(&mut self, horizon: PerfTime) {
        // A short timeline has left the cache by now, and holds too little to be worth fetching.
        if self.len() > 2 * REACH {
            self.forget(self.passed(horizon).saturating_sub(REACH));
        }
    }

    pub fn forget(&mut self, oldest: usize) {
        self.edge += oldest;
        let is_mostly_known = self.edge <= self.len();
        if is_mostly_known {
            return;
        }
        self.usual_capacity = self.intervals.len() + self.intervals.len() / 4;
        // A busy second on each of hundreds of CPUs must not stay allocated on all of them. Freed
        // whole, the memory is still in the cache when the next CPU asks for it.
        if self.intervals.capacity() > 4 * self.len().max(REACH) {
            self.intervals = self.intervals[self.edge..].to_vec();
        } else {
            self.intervals.drain(..self.edge);
        }
        self.edge = 0;
    }
}

/// A place on a [`Timeline`] that only moves forward: the intervals from the one before it on.
pub struct Cursor<'a>(&'a [Interval]);

impl<'a> Cursor<'a> {
    /// The span around `time` and its owner, unless that lies behind or is still open.
    #[inline(always)]
    pub fn advance(&mut self, time: PerfTime) -> Option<(Range<PerfTime>, &'a Owner)> {
        let has_ended = |interval: &Interval| interval.end <= time;
        // The number of steps is small and random, so the first few are counted, not branched on.
        if let Some([_, ahead @ ..]) = self.0.first_chunk::<5>() {
            self.0 = &self.0[ahead.iter().filter(|interval| has_ended(interval)).count()..];
        }
        while self.0.get(1).is_some_and(has_ended) {
            // A damaged timestamp can be a million intervals ahead.
            let is_far = self.0.get(REACH).is_some_and(has_ended);
            self.0 = &self.0[if is_far { self.0[1..].partition_point(has_ended) } else { 1 }..];
        }
        let [before, interval] = self.0.first_chunk()?;
        has_ended(before).then_some((before.end..interval.end, &interval.owner))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_cursor_finds_the_interval_of_any_later_time(
            lengths in vec(0..4u64, 1..200),
            forgotten: prop::sample::Index,
            steps in vec(prop_oneof![0..8u64, 0..150u64], 1..20),
        ) {
            let (mut timeline, mut spans) = (Timeline::default(), Vec::new());
            for (tid, length) in (0..).map(Tid).zip(lengths) {
                let (start, end) = (timeline.end(), PerfTime(timeline.end().0 + length));
                timeline.push(&[Interval { end, owner: Owner::thread(tid) }]);
                spans.push((start..end, Owner::thread(tid)));
            }
            timeline.forget(forgotten.index(spans.len()));
            let known = &spans[forgotten.index(spans.len())..];

            let (mut cursor, mut time) = (timeline.cursor(PerfTime(0)), PerfTime(0));
            for step in steps {
                time.0 += step;
                let found = cursor.advance(time).map(|(span, owner)| (span, *owner));
                prop_assert_eq!(found.as_ref(), known.iter().find(|(span, _)| span.contains(&time)));
            }
        }
    }
}
