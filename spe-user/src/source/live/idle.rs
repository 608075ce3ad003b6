//! What stands in for live collection when nothing can be collected: it only says why.

use std::thread;
use std::time::Instant;

use super::lookout::SLOWEST_LOOK;
use crate::host::Paths;
use crate::model::{CollectorStatus, Cpu, CpuState, CpuStatus, Period, Sink, Status};
use crate::source::{FLUSH_INTERVAL, Limits, Progress, Sampler};

pub struct Idle {
    status: Status,
    next_flush: Instant,
}

impl Idle {
    pub fn new(paths: &Paths, collectors: Vec<CollectorStatus>) -> Self {
        let wants_spe = collectors.iter().any(|collector| collector.name == super::SPE);
        let cpus = paths.present_cpus().ok().filter(|_| wants_spe).unwrap_or_default();
        let state = CpuState::Unsupported;
        let cpus = cpus.iter().map(|cpu| CpuStatus {
            cpu,
            midr: paths.midr(cpu),
            state,
            period: None,
            time: Default::default(),
        });
        let status = Status { cpus: cpus.collect(), collectors, ..Status::default() };
        Self { status, next_flush: Instant::now() }
    }
}

impl Sampler for Idle {
    fn poll(&mut self, _: &mut dyn Sink) -> Progress {
        if Instant::now() < self.next_flush {
            thread::sleep(SLOWEST_LOOK);
            return Progress::Drained;
        }
        self.next_flush = Instant::now() + FLUSH_INTERVAL;
        Progress::Flushed
    }

    fn set_periods(&mut self, _: &[(Cpu, Period)], _: &mut dyn Sink) {}

    fn pause(&mut self, _: &mut dyn Sink) {}

    fn resume(&mut self) {}

    fn status(&self) -> Status {
        self.status.clone()
    }

    fn limits(&self) -> Limits {
        Limits { min_period: Period::MIN, max_cpu_rate: u32::MAX }
    }
}
