//! Sample counts, and how they age.

use std::ops::AddAssign;

use crate::model::{Level, Marks, Sample, Weight};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub samples: u64,
    pub contended: u64,
    /// The contended loads that were served by the other socket.
    pub remote: u64,
    /// The estimated total latency of the contended loads.
    pub cycles: u64,
}

impl Tally {
    #[inline]
    pub fn of(sample: &Sample, weight: Weight) -> Self {
        let contended = u64::from(sample.class.is(Marks::CONTENDED));
        Self {
            samples: 1,
            contended,
            remote: contended * u64::from(sample.class.level() == Level::RemoteSocket),
            cycles: contended * u64::from(weight.0) * u64::from(sample.record.latency),
        }
    }
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.contended += other.contended;
        self.remote += other.remote;
        self.cycles = self.cycles.saturating_add(other.cycles);
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// A tally over the current epoch and the one before it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Aging {
    pub current: Tally,
    previous: Tally,
}

impl From<Tally> for Aging {
    fn from(current: Tally) -> Self {
        Self { current, previous: Tally::default() }
    }
}

impl AddAssign for Aging {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.current += other.current;
        self.previous += other.previous;
    }
}

impl Aging {
    pub fn total(&self) -> Tally {
        let mut total = self.current;
        total += self.previous;
        total
    }

    /// Begins an epoch, and says whether anything is left.
    pub fn age(&mut self) -> bool {
        self.previous = std::mem::take(&mut self.current);
        self.previous.samples > 0
    }
}
