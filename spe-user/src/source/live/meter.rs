//! Shares out the growth of one CPU's counters among the cgroups that ran there.

use foldhash::HashMap;
use spe_common::MAX_COUNTERS;

use crate::model::CgroupId;

/// One number for each counter of a set, and zeros after them.
type Counts = [u64; MAX_COUNTERS as usize];
pub type Sums = HashMap<Option<CgroupId>, Counts>;

/// The kernel's errors, as they read in place of a count.
const ERRORS: u64 = -4095i64 as u64;

#[derive(Default)]
pub struct Meter {
    counters: usize,
    previous: Option<Counts>,
    /// Whether the counters were off the CPU at the last reading.
    pub is_stalled: bool,
    sums: Sums,
}

impl Meter {
    pub fn new(counters: usize) -> Self {
        Self { counters, ..Self::default() }
    }

    /// Moves what has been counted into `total`.
    pub fn hand_over(&mut self, total: &mut Sums) {
        for (cgroup, counts) in self.sums.drain() {
            let sums = total.entry(cgroup).or_default();
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
    }

    /// Takes the readings at the end of one of `cgroup`'s intervals.
    pub fn read(&mut self, cgroup: Option<CgroupId>, readings: &[u8]) {
        let now = self.decode(readings);
        self.is_stalled = now.is_none();
        if let (Some(before), Some(now)) = (std::mem::replace(&mut self.previous, now), now) {
            let sums = self.sums.entry(cgroup).or_default();
            for ((sum, now), before) in sums.iter_mut().zip(now).zip(before) {
                *sum += now.saturating_sub(before);
            }
        }
    }

    fn decode(&self, readings: &[u8]) -> Option<Counts> {
        let mut counts = Counts::default();
        for (count, &reading) in counts.iter_mut().zip(readings.as_chunks().0.get(..self.counters)?)
        {
            *count = Some(u64::from_le_bytes(reading)).filter(|&count| count < ERRORS)?;
        }
        Some(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_goes_to_whoever_ran_and_an_error_is_not_a_count() {
        let (a, b) = (Some(CgroupId(1)), Some(CgroupId(2)));
        let mut meter = Meter::new(2);
        let busy = -libc::EBUSY as u64;
        for (cgroup, readings, is_counting) in [
            (None, [1000, 50], true),
            (a, [1100, 51], true),
            (b, [1300, 55], true),
            (a, [busy, 55], false),
            (b, [2000, 60], true),
            (a, [2010, 62], true),
        ] {
            meter.read(cgroup, bytemuck::bytes_of::<[u64; 2]>(&readings));
            assert_eq!(!meter.is_stalled, is_counting);
        }
        let expected = [(a, [110, 3, 0, 0, 0, 0]), (b, [200, 4, 0, 0, 0, 0])];
        assert_eq!(meter.sums, expected.into_iter().collect());
    }
}
