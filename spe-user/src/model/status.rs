//! How a source is doing.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuStatus {
    pub cpu: Cpu,
    pub midr: Option<Midr>,
    pub state: CpuState,
    /// The period in force, while sampling.
    pub period: Option<Period>,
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
