//! The two clocks of a trace, and the conversion between them.

use bytemuck::{Pod, Zeroable};
use serde::Serialize;

/// A reading of the generic timer, as SPE stamps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Ticks(pub u64);

/// Nanoseconds on perf's clock, the kernel's `sched_clock`. It is not `CLOCK_MONOTONIC`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Pod, Zeroable,
)]
#[repr(transparent)]
pub struct PerfTime(pub u64);

impl PerfTime {
    pub const MAX: Self = Self(u64::MAX);
}

/// Converts [`Ticks`] to [`PerfTime`], by the `time_*` fields of a perf control page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// Below 64.
    pub shift: u8,
    pub mult: u32,
    pub zero: u64,
    /// A counter narrower than 64 bits is extended from this reading.
    pub cycles: u64,
    /// The counter's bits. All ones where it needs no extending.
    pub mask: u64,
}

impl Clock {
    /// One tick is one nanosecond.
    pub const NANOSECONDS: Self = Self { shift: 0, mult: 1, zero: 0, cycles: 0, mask: u64::MAX };

    pub fn time(&self, ticks: Ticks) -> PerfTime {
        self.converter()(ticks)
    }

    /// [`Clock::time`], for many readings.
    #[inline]
    pub fn converter(&self) -> impl Fn(Ticks) -> PerfTime + use<> {
        let Self { zero, cycles, mask, .. } = *self;
        // The rate as a whole number and a fraction: two products are quicker than a wide shift.
        let rate = u128::from(self.mult) << (64 - (self.shift & 63));
        let (whole, fraction) = ((rate >> 64) as u64, rate as u64);
        move |ticks| {
            let ticks = cycles.wrapping_add(ticks.0.wrapping_sub(cycles) & mask);
            let part = ((u128::from(ticks) * u128::from(fraction)) >> 64) as u64;
            // `zero` is often a negative number in two's complement.
            PerfTime(zero.wrapping_add(ticks.wrapping_mul(whole)).wrapping_add(part))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_uptime_does_not_overflow_the_product() {
        let zero = 5u64.wrapping_neg();
        let clock = Clock { shift: 22, mult: 10 << 22, zero, ..Clock::NANOSECONDS };
        assert_eq!(clock.time(Ticks(1 << 55)), PerfTime((10 << 55) - 5));
    }

    #[test]
    fn a_short_counter_is_extended_past_its_wrap() {
        let clock = Clock { cycles: (1 << 56) - 10, mask: (1 << 56) - 1, ..Clock::NANOSECONDS };
        assert_eq!(clock.time(Ticks(7)), PerfTime((1 << 56) + 7));
    }
}
