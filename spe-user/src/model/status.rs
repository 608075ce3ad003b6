//! How a source is doing.

use std::ops::AddAssign;
use std::time::Duration;

use strum::IntoStaticStr;

use super::{Cpu, Midr, Period};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// Every CPU of the host.
    pub cpus: Vec<CpuStatus>,
    /// The time that sampling really ran, summed over CPUs.
    pub sampled: Duration,
    /// The times that a CPU was interrupted to flush its buffer.
    pub flushes: u64,
    pub collectors: Vec<CollectorStatus>,
    /// Each eBPF hook by name, and whether it is attached.
    pub hooks: Vec<(&'static str, bool)>,
}

impl Status {
    /// Whether there are CPUs to sample, and none is being sampled.
    pub fn is_stopped(&self) -> bool {
        !self.cpus.is_empty() && self.cpus.iter().all(|cpu| cpu.state != CpuState::Sampling)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuStatus {
    pub cpu: Cpu,
    pub midr: Option<Midr>,
    pub state: CpuState,
    /// The period in force, while sampling.
    pub period: Option<Period>,
    /// How it has spent the time in which it was sampled, as far as that has been drained.
    pub time: CpuTime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    pub total: Duration,
    pub idle: Duration,
}

impl CpuTime {
    /// Nothing if the count has begun again, as it does on a CPU that has been offline.
    pub fn since(self, earlier: Self) -> Self {
        let times = self.total.checked_sub(earlier.total).zip(self.idle.checked_sub(earlier.idle));
        times.map_or_else(Self::default, |(total, idle)| Self { total, idle: idle.min(total) })
    }
}

impl AddAssign for CpuTime {
    fn add_assign(&mut self, more: Self) {
        *self = Self { total: self.total + more.total, idle: self.idle + more.idle };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CpuState {
    Sampling,
    Paused,
    /// Another program holds the PMU.
    Busy,
    Offline,
    /// No SPE PMU covers this CPU.
    Unsupported,
    /// Left out by `--sampling.cpus`.
    Excluded,
}

/// A collector that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CollectorStatus {
    /// `spe`, `topdown` or `l2-prefetch`.
    pub name: &'static str,
    /// Why it does not work, as one snake_case word from a fixed set.
    pub fault: Option<&'static str>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_was_counted_afresh_tells_nothing() {
        let time = |total, idle| CpuTime {
            total: Duration::from_secs(total),
            idle: Duration::from_secs(idle),
        };
        assert_eq!(time(5, 3).since(time(2, 1)), time(3, 2));
        assert_eq!(time(1, 1).since(time(2, 1)), time(0, 0));
        assert_eq!(time(5, 0).since(time(2, 1)), time(0, 0));
    }
}
