//! One CPU's intervals, in time order, each beginning where the one before it ends.
//!
//! ```text
//! start                      cursor
//!   |  history  |  history  | sampled now |  not yet sampled  |  open ...
//! ```

use std::collections::VecDeque;
use std::ops::Range;

use crate::model::{Interval, Owner, PerfTime, Tid};

/// How many intervals to either side of a sample are searched for its thread.
const REACH: usize = 16;

#[derive(Default)]
pub struct Timeline {
    /// Intervals before this time have been forgotten.
    start: PerfTime,
    end: PerfTime,
    intervals: VecDeque<Interval>,
    cursor: usize,
    /// What the last round needed. Growing back to it in one step saves copying.
    usual_capacity: usize,
}

impl Timeline {
    pub fn len(&self) -> usize {
        self.intervals.len()
    }

    /// When the open interval began.
    #[inline]
    pub fn end(&self) -> PerfTime {
        self.end
    }

    pub fn last(&self) -> Option<&Interval> {
        self.intervals.back()
    }

    #[inline]
    pub fn push(&mut self, interval: &Interval) {
        if self.len() == self.intervals.capacity() {
            self.intervals.reserve(self.usual_capacity.saturating_sub(self.len()));
        }
        self.end = self.end.max(interval.end);
        self.intervals.push_back(Interval { end: self.end, ..*interval });
    }

    /// Lets the last interval run on to `end`, if it is this thread's.
    pub fn extend(&mut self, tid: Tid, end: PerfTime) -> bool {
        let last = self.intervals.back_mut().filter(|last| last.owner.tid() == Some(tid));
        let Some(last) = last else { return false };
        self.end = self.end.max(end);
        last.end = self.end;
        true
    }

    /// The span around `time`, which lies before [`Timeline::end`], and its owner unless that is
    /// forgotten.
    #[inline]
    pub fn at(&mut self, time: PerfTime) -> (Range<PerfTime>, Option<&Owner>) {
        if time < self.start {
            return (PerfTime(0)..self.start, None);
        }
        // Samples come nearly in order, so the answer is close by.
        while self.cursor > 0 && self.intervals[self.cursor - 1].end > time {
            self.cursor -= 1;
        }
        while self.intervals[self.cursor].end <= time {
            self.cursor += 1;
        }
        (self.span(self.cursor), Some(&self.intervals[self.cursor].owner))
    }

    fn span(&self, index: usize) -> Range<PerfTime> {
        let start = index.checked_sub(1).map_or(self.start, |before| self.intervals[before].end);
        start..self.intervals[index].end
    }

    /// The owner of the interval of `tid` that is nearest to `time`.
    pub fn nearest(&self, tid: Tid, time: PerfTime) -> Option<Owner> {
        let here = self.intervals.partition_point(|interval| interval.end <= time);
        let distance = |&index: &usize| {
            let span = self.span(index);
            time.clamp(span.start, span.end).0.abs_diff(time.0)
        };
        (here.saturating_sub(REACH)..self.len().min(here + REACH))
            .filter(|&index| self.intervals[index].owner.tid() == Some(tid))
            .min_by_key(distance)
            .map(|index| self.intervals[index].owner)
    }

    /// Forgets what later samples cannot need, given that none is older than `horizon`.
    pub fn trim(&mut self, horizon: PerfTime) {
        let passed = self.intervals.partition_point(|interval| interval.end <= horizon);
        self.forget(passed.saturating_sub(REACH));
    }

    pub fn forget(&mut self, oldest: usize) {
        let Some(last) = oldest.checked_sub(1) else { return };
        self.start = self.intervals[last].end;
        self.usual_capacity = self.len() + self.len() / 4;
        self.intervals.drain(..oldest);
        self.cursor = self.cursor.saturating_sub(oldest);
        // A busy second on each of hundreds of CPUs must not stay allocated on all of them.
        if self.intervals.capacity() > 4 * self.len().max(REACH) {
            self.intervals.shrink_to(2 * self.len().max(REACH));
        }
    }
}
