//! The machine and the flags of a run of `perf record`.

use crate::hip12;

/// What a recording says about itself.
#[derive(Clone, Debug)]
pub struct Session {
    /// One entry for each CPU.
    pub cpus: Vec<CpuModel>,
    /// The period asked of the driver.
    pub period: u64,
    /// What perf was told to follow.
    pub target: Target,
    /// What the trace's times can be matched with.
    pub timing: Timing,
    /// The layout of the SPE metadata.
    pub metadata: Metadata,
    /// Written as `perf record -o -` does.
    pub pipe: bool,
    /// Written as `perf record -z` does.
    pub compressed: bool,
}

impl Session {
    /// A plain file from this many HIP12 CPUs, at period 4096.
    pub fn hip12(cpus: usize) -> Self {
        Self {
            cpus: vec![CpuModel::new(hip12::MIDR); cpus],
            period: 4096,
            target: Target::Host,
            timing: Timing::Usual,
            metadata: Metadata::V2,
            pipe: false,
            compressed: false,
        }
    }
}

/// What perf follows, which decides what it learns of a context switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// `-a`.
    Host,
    /// A command or `-p`. A sample of a switch has no CPU, and a record does not name the other side.
    Process,
    /// `--per-thread`. A sample has no time either, and there are no records.
    Thread,
}

/// How the trace and the other records tell time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Timestamps convert to the clock of the other records.
    Usual,
    /// `ts_enable=0`.
    NoTimestamps,
    /// The kernel has published no conversion.
    NoConversion,
    /// `-k`.
    OtherClock,
}

/// A CPU, as version 2 metadata describes it.
#[derive(Clone, Copy, Debug)]
pub struct CpuModel {
    /// Its Main ID Register.
    pub midr: u32,
    /// Whether the first SPE PMU covers it. perf describes no other.
    pub is_on_first_pmu: bool,
    /// The least period that it runs.
    pub min_interval: u64,
    /// The event bits that it implements.
    pub event_filter: u64,
}

impl CpuModel {
    /// A CPU with only the events that every SPE version has.
    pub fn new(midr: u32) -> Self {
        Self { midr, is_on_first_pmu: true, min_interval: 256, event_filter: 0xaa }
    }
}

/// The version of the AUXTRACE_INFO record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metadata {
    /// Says nothing about the CPUs.
    V1,
    /// Lists each CPU's model.
    V2,
}
