//! One CPU's intervals, in time order, each beginning where the one before it ends.
//!
//! ```text
//! start                      cursor
//!   |  history  |  history  | sampled now |  not yet sampled  |  open ...
//! ```

use std::ops::Range;

use crate::model::{Interval, Owner, PerfTime, Tid};

/// How many intervals to either side of a sample are searched for its thread.
const REACH: usize = 16;

#[derive(Default)]
pub struct Timeline {
    /// Intervals before this time have been forgotten.
    start: PerfTime,
    end: PerfTime,
    /// Those before `first` are forgotten, and go once they are the larger part.
    intervals: Vec<Interval>,
    first: usize,
    cursor: usize,
    /// What the last round needed. Growing back to it in one step saves copying.
    usual_capacity: usize,
}

impl Timeline {
    pub fn len(&self) -> usize {
        self.intervals.len() - self.first
    }

    /// When the open interval began.
    #[inline]
    pub fn end(&self) -> PerfTime {
        self.end
    }

    pub fn last(&self) -> Option<&Interval> {
        self.known().last()
    }

    #[inline]
    fn known(&self) -> &[Interval] {
        &self.intervals[self.first..]
    }

    #[inline]
    pub fn push(&mut self, intervals: &[Interval]) {
        if self.intervals.len() + intervals.len() > self.intervals.capacity() {
            self.intervals.reserve(self.usual_capacity.saturating_sub(self.intervals.len()));
        }
        let mut end = self.end;
        self.intervals.extend(intervals.iter().map(|interval| {
            end = end.max(interval.end);
            Interval { end, ..*interval }
        }));
        self.end = end;
    }

    /// Lets the last interval run on to `end`, if it is this thread's.
    pub fn extend(&mut self, tid: Tid, end: PerfTime) -> bool {
        let last =
            self.intervals[self.first..].last_mut().filter(|last| last.owner.tid() == Some(tid));
        let Some(last) = last else { return false };
        self.end = self.end.max(end);
        last.end = self.end;
        true
    }

    /// The span around `time`, which lies before [`Timeline::end`], and its owner unless that is
    /// forgotten.
    #[inline(always)]
    pub fn at(&mut self, time: PerfTime) -> (Range<PerfTime>, Option<&Owner>) {
        if time < self.start {
            return (PerfTime(0)..self.start, None);
        }
        // Samples come nearly in order, so the answer is close by. The number of steps to it is
        // random, so the first few are counted, not branched on.
        let (known, mut index) = (&self.intervals[self.first..], self.cursor);
        if let Some(ahead) = known[index..].first_chunk::<4>() {
            index += ahead.iter().filter(|interval| interval.end <= time).count();
        }
        while known[index].end <= time {
            index += 1;
        }
        while self.span(index).start > time {
            index -= 1;
        }
        self.cursor = index;
        (self.span(index), Some(&known[index].owner))
    }

    #[inline]
    fn span(&self, index: usize) -> Range<PerfTime> {
        let known = self.known();
        index.checked_sub(1).map_or(self.start, |before| known[before].end)..known[index].end
    }

    /// The owner of the interval of `tid` that is nearest to `time`.
    pub fn nearest(&self, tid: Tid, time: PerfTime) -> Option<Owner> {
        let here = self.known().partition_point(|interval| interval.end <= time);
        let distance = |&index: &usize| {
            let span = self.span(index);
            time.clamp(span.start, span.end).0.abs_diff(time.0)
        };
        (here.saturating_sub(REACH)..self.len().min(here + REACH))
            .filter(|&index| self.known()[index].owner.tid() == Some(tid))
            .min_by_key(distance)
            .map(|index| self.known()[index].owner)
    }

    /// Forgets what later samples cannot need, given that none is older than `horizon`.
    pub fn trim(&mut self, horizon: PerfTime) {
        let passed = self.known().partition_point(|interval| interval.end <= horizon);
        self.forget(passed.saturating_sub(REACH));
    }

    pub fn forget(&mut self, oldest: usize) {
        let Some(last) = oldest.checked_sub(1) else { return };
        self.start = self.known()[last].end;
        self.first += oldest;
        self.cursor = self.cursor.saturating_sub(oldest);
        if self.first < self.len() {
            return;
        }
        self.usual_capacity = self.intervals.len() + self.intervals.len() / 4;
        // A busy second on each of hundreds of CPUs must not stay allocated on all of them. Freed
        // whole, the memory is still in the cache when the next CPU asks for it.
        if self.intervals.capacity() > 4 * self.len().max(REACH) {
            self.intervals = self.known().to_vec();
        } else {
            self.intervals.drain(..self.first);
        }
        self.first = 0;
    }
}
