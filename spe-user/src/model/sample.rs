//! Records with their meaning, and runs of them with their owner.

use std::ops::AddAssign;

use bytemuck::{Pod, Zeroable};

use super::{Class, Origin, Owner, PerfTime, Record, Weight};

/// A decoded and classified record, in one cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Sample {
    pub record: Record,
    pub class: Class,
    /// A record without a timestamp takes the time of the one before it.
    pub time: PerfTime,
}

impl Sample {
    #[inline]
    pub fn cost(&self, weight: Weight) -> Cost {
        let operations = u64::from(weight.0);
        let cycles = operations * u64::from(self.record.latency);
        Cost { samples: 1, operations, cycles: cycles.into() }
    }
}

/// Consecutive samples of one CPU that have one owner and one weight.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub origin: &'a Origin,
    pub owner: &'a Owner,
    pub weight: Weight,
    pub samples: &'a [Sample],
}

/// A sum of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Records, unscaled. Confidence comes from these.
    pub samples: u64,
    /// The operations that they stand for.
    pub operations: u64,
    /// The estimated total latency of those operations. A large host passes 2^64 within months.
    pub cycles: u128,
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.operations = self.operations.wrapping_add(other.operations);
        self.cycles += other.cycles;
    }
}
