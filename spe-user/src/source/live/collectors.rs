//! Runs the collectors that can start, says why the others cannot, and keeps trying those.

use std::thread;
use std::time::{Duration, Instant};

use super::lookout::SLOWEST_LOOK;
use super::{Config, Error, Live, SPE};
use crate::host::Paths;
use crate::model::{
    Backoff, CollectorStatus, Cpu, CpuState, CpuStatus, CpuTime, Period, Sink, Status,
};
use crate::source::{Limits, Progress, Sampler};

pub struct Collectors {
    wanted: Config,
    live: Option<Live>,
    /// Those that this host has no events for.
    absent: Vec<CollectorStatus>,
    failed: Vec<CollectorStatus>,
    /// Every CPU, while sampling is among those.
    unsampled: Vec<CpuStatus>,
    is_paused: bool,
    retry: Backoff,
}

impl Collectors {
    /// Fails unless all that is `wanted` starts, or it `is_optional`.
    pub fn start(
        wanted: Config,
        absent: Vec<CollectorStatus>,
        is_optional: bool,
    ) -> Result<Self, Error> {
        let must_start = !is_optional && wanted.collectors() > 0;
        let mut this = Self {
            live: must_start.then(|| Live::start(wanted.clone())).transpose()?,
            wanted,
            absent,
            failed: Vec::new(),
            unsampled: Vec::new(),
            is_paused: false,
            retry: Backoff::default(),
        };
        this.start_more();
        Ok(this)
    }

    /// What is running goes on, unless more than that starts.
    fn start_more(&mut self) {
        let (mut config, known) = (self.wanted.clone(), std::mem::take(&mut self.failed));
        let running = if self.live.is_some() { config.collectors() - known.len() } else { 0 };
        let mut longest_wait = Duration::MAX;
        while config.collectors() > running {
            let error = match Live::start(config.clone()) {
                Ok(live) => {
                    self.live = Some(live.succeeding(self.live.take()));
                    break;
                }
                Err(error) => error,
            };
            // Counting needs less, so it is the last to be blamed.
            let sampling = config.sampling.take().map(|_| SPE);
            let name = sampling.or_else(|| Some(config.counting.take()?.collector));
            let name = name.expect("the loop ends with the last collector");
            let status = CollectorStatus { name, fault: Some(error.reason()) };
            longest_wait = longest_wait.min(error.longest_wait());
            if !known.contains(&status) {
                let error: &dyn std::error::Error = &error;
                tracing::warn!(collector = name, error, "going on without a collector; retrying");
            }
            self.failed.push(status);
        }
        let lacks_spe = self.failed.iter().any(|collector| collector.name == SPE);
        self.unsampled = if lacks_spe { unsampled(&self.wanted.paths) } else { Vec::new() };
        if !self.failed.is_empty() {
            self.retry.fail(Instant::now(), Duration::from_secs(2)..=longest_wait);
        }
    }
}

/// The CPUs of a host on which sampling cannot start.
fn unsampled(paths: &Paths) -> Vec<CpuStatus> {
    let (state, time) = (CpuState::Unsupported, CpuTime::default());
    let status = |cpu| CpuStatus { cpu, midr: paths.midr(cpu), state, period: None, time };
    paths.present_cpus().unwrap_or_default().iter().map(status).collect()
}

impl Sampler for Collectors {
    fn poll(&mut self, sink: &mut dyn Sink) -> Progress {
        let progress = self.live.as_mut().map(|live| live.poll(sink));
        if progress.is_none() {
            thread::sleep(SLOWEST_LOOK);
        }
        // What is replaced must have nothing left to yield.
        let is_free = !self.is_paused && progress != Some(Progress::Drained);
        if is_free && !self.failed.is_empty() && self.retry.is_due(Instant::now()) {
            self.start_more();
        }
        progress.unwrap_or(Progress::Drained)
    }

    fn set_periods(&mut self, periods: &[(Cpu, Period)], sink: &mut dyn Sink) {
        self.live.iter_mut().for_each(|live| live.set_periods(periods, sink));
    }

    fn pause(&mut self, sink: &mut dyn Sink) {
        self.is_paused = true;
        self.live.iter_mut().for_each(|live| live.pause(sink));
    }

    fn resume(&mut self) {
        self.is_paused = false;
        self.live.iter_mut().for_each(Live::resume);
    }

    fn status(&self) -> Status {
        let mut status = self.live.as_ref().map(Live::status).unwrap_or_default();
        status.collectors.extend(self.absent.iter().chain(&self.failed));
        status.cpus.extend(&self.unsampled);
        status
    }

    fn limits(&self) -> Limits {
        self.live.as_ref().map_or(Limits { min_period: Period::MIN, max_cpu_rate: 1 }, Live::limits)
    }
}
