//! How often the hardware samples, and how much one sample stands for.

use std::fmt;

/// A sampling period that the hardware can run: a multiple of 256 operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(u32);

impl Period {
    pub const MIN: Self = Self(256);
    pub const MAX: Self = Self(0xffff_ff00);

    /// The period in force after asking for `requested`: the driver rounds down and clamps
    /// without a word.
    pub fn new(requested: u64) -> Self {
        Self(requested.clamp(Self::MIN.0.into(), Self::MAX.0.into()) as u32 & !0xff)
    }

    pub fn get(self) -> u32 {
        self.0
    }

    /// The mean distance between samples. Jitter adds a random byte to each period, unless the
    /// CPU has `ERnd`, whose jitter leaves the mean alone.
    pub fn weight(self, jitter_lengthens: bool) -> Weight {
        Weight(self.0 + if jitter_lengthens { 128 } else { 1 })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The number of operations that one sample stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight(pub u32);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_rounded_and_clamped_as_the_driver_does() {
        for (requested, in_force) in [(0, 256), (1000, 768), (4096, 4096), (1 << 40, 0xffff_ff00)] {
            assert_eq!(Period::new(requested).get(), in_force);
        }
    }

    #[test]
    fn jitter_lengthens_the_mean_interval() {
        assert_eq!(Period::new(1024).weight(false), Weight(1025));
        assert_eq!(Period::new(1024).weight(true), Weight(1152));
    }
}
