//! Samples this host. docs/kernel.md tells how.

mod collectors;
mod counters;
mod directory;
mod error;
mod hooks;
mod lane;
mod lanes;
mod lookout;
mod meter;
mod ring;
mod rlimits;
mod sizes;
mod slot;
mod sys;
mod timebase;
pub mod timeline;
mod trace;

use std::time::Instant;

pub use self::collectors::Collectors;
use self::directory::Directory;
pub use self::error::Error;
use self::lanes::Lanes;
use super::{DEFAULT_MAX_RATE, FLUSH_INTERVAL, Limits, Progress, Sampler};
use crate::counting::EventSet;
use crate::host::{CpuList, EventCode, Paths};
use crate::model::{Cpu, Input, Period, Sink, Status};

/// The name of the collector that samples.
pub const SPE: &str = "spe";

#[derive(Clone)]
pub struct Config {
    pub paths: Paths,
    /// The CPUs to sample and count on, unless all of them.
    pub cpus: Option<CpuList>,
    pub sampling: Option<Sampling>,
    pub counting: Option<EventSet>,
}

impl Config {
    fn collectors(&self) -> usize {
        usize::from(self.sampling.is_some()) + usize::from(self.counting.is_some())
    }

    pub fn selects(&self, cpu: Cpu) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    /// Those that the agent cannot do without, once so many CPUs are online.
    pub fn descriptors(&self, cpus: usize) -> u64 {
        /// For the eBPF objects, the listeners, their connections, and files being read.
        const SPARE: usize = 128;
        (cpus * (2 + self.counters().len()) + SPARE) as u64
    }

    fn counters(&self) -> &[EventCode] {
        self.counting.as_ref().map_or(&[], |set| &set.events)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// Every CPU's, until [`Sampler::set_periods`] says otherwise.
    pub period: Period,
    /// The samples a second for which rings are sized.
    pub max_rate: u32,
    pub physical_addresses: bool,
}

/// The bytes that the rings of so many CPUs would lock, at the default budget.
pub fn planned_memory(cpus: usize) -> usize {
    cpus * sizes::RingSizes::plan(cpus, rustix::param::page_size(), DEFAULT_MAX_RATE).per_cpu()
}

pub struct Live {
    lanes: Lanes,
    directory: Directory,
    next_flush: Instant,
}

impl Live {
    /// Starts on every CPU that is free. Those that are busy or offline join when they can.
    pub fn start(config: Config) -> Result<Self, Error> {
        let pmus = lanes::find_pmus(&config)?;
        let paths = &config.paths;
        let cgroups = paths.cgroups().ok_or_else(|| Error::NoCgroups(paths.cgroupfs.clone()))?;
        if !cgroups.starts_at_host_root() {
            return Err(Error::PartOfCgroups(cgroups.root));
        }
        Ok(Self {
            lanes: Lanes::open(config, pmus, cgroups.clone())?,
            directory: Directory::new(cgroups),
            next_flush: Instant::now(),
        })
    }

    /// Takes the place of one that did less, whose cgroups the sink still has.
    fn succeeding(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier {
            self.directory = earlier.directory;
            self.directory.distrust();
        }
        self
    }

    fn flush(&mut self, sink: &mut dyn Sink) {
        // A cgroup that is gone before the flush has no samples after it.
        let gone = self.directory.refresh(sink);
        self.lanes.flush(&mut self.directory.overhear(sink));
        gone.into_iter().for_each(|id| sink.accept(Input::CgroupRemoved(id)));
        if self.lanes.mend() {
            self.directory.distrust();
        }
    }
}

impl Sampler for Live {
    fn poll(&mut self, sink: &mut dyn Sink) -> Progress {
        if Instant::now() < self.next_flush {
            self.lanes.drain(self.next_flush, &mut self.directory.overhear(sink));
            return Progress::Drained;
        }
        self.next_flush = Instant::now() + FLUSH_INTERVAL;
        self.flush(sink);
        Progress::Flushed
    }

    fn set_periods(&mut self, periods: &[(Cpu, Period)], sink: &mut dyn Sink) {
        let mut sink = self.directory.overhear(sink);
        periods.iter().for_each(|&(cpu, period)| self.lanes.set_period(cpu, period, &mut sink));
    }

    fn pause(&mut self, sink: &mut dyn Sink) {
        self.lanes.is_paused = true;
        self.flush(sink);
    }

    fn resume(&mut self) {
        // The flush first clears out the switches of the pause, and then takes the PMU.
        (self.lanes.is_paused, self.next_flush) = (false, Instant::now());
    }

    fn status(&self) -> Status {
        self.lanes.status()
    }

    fn limits(&self) -> Limits {
        self.lanes.limits()
    }
}
