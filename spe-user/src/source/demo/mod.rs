//! A simulated HIP12 host, sampled in real time.

mod simulator;

use std::time::{Duration, Instant};
use std::{io, thread};

use spe_sim::Host;

use super::live::timeline::Timeline;
use super::{FLUSH_INTERVAL, Limits, Progress, Sampler};
use crate::model::{
    CgroupId, Chunk, Clock, CollectorStatus, Cpu, CpuState, CpuStatus, Input, Midr, Origin,
    PerfTime, Period, Sink, Status,
};
use simulator::{Rings, Simulator};

/// Keeps the demo light, even in a debug build.
pub const LIMITS: Limits = Limits { min_period: Period::MIN, max_cpu_rate: 1000 };

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub period: Period,
    pub topdown: bool,
    pub l2_prefetch: bool,
}

pub struct Demo {
    options: Options,
    periods: Vec<Period>,
    timelines: Vec<Timeline>,
    /// Not yet yielded.
    cgroups: Vec<(CgroupId, String)>,
    simulator: Simulator,
    /// How far the host has run. Its clock stands still during a pause.
    elapsed: Duration,
    ran_until: Instant,
    next_flush: Instant,
    paused: bool,
    flushes: u64,
}

impl Demo {
    pub fn start(host: Host, options: Options) -> io::Result<Self> {
        let cgroups = host
            .containers
            .iter()
            .map(|container| (CgroupId(container.id), container.path.clone()));
        Ok(Self {
            options,
            periods: vec![options.period; host.cpus() as usize],
            timelines: (0..host.cpus()).map(|cpu| Timeline::new(Cpu(cpu), false)).collect(),
            cgroups: cgroups.collect(),
            simulator: Simulator::start(host)?,
            elapsed: Duration::ZERO,
            ran_until: Instant::now(),
            next_flush: Instant::now() + FLUSH_INTERVAL,
            paused: false,
            flushes: 0,
        })
    }

    fn flush(&mut self, sink: &mut dyn Sink) {
        if self.paused {
            return;
        }
        for (id, path) in self.cgroups.drain(..) {
            sink.accept(Input::Cgroup(id, path.as_bytes()));
        }
        let step = self.ran_until.elapsed();
        self.ran_until += step;
        self.elapsed += step;
        self.flushes += self.periods.len() as u64;
        let now = PerfTime(Host::EPOCH + self.elapsed.as_nanos() as u64);
        let counters = self.simulator.run(now, &self.periods, |rings| {
            for &Rings { cpu, ref switches, trace: ref bytes } in rings {
                self.timelines[cpu.index()].parse(switches, sink);
                let (midr, clock) = (Some(Midr::HIP12), Some(Clock::NANOSECONDS));
                let origin = Origin { cpu: Some(cpu), midr, snoop_event: false, clock };
                let weight = self.periods[cpu.index()].weight(false);
                sink.accept(Input::Trace(Chunk { origin, weight, owner: None, bytes }));
            }
        });
        let scale = |per_second: u64| (per_second as f64 * step.as_secs_f64()) as u64;
        for (cgroup, slots, prefetches) in counters {
            if self.options.topdown {
                sink.accept(Input::Topdown(Some(CgroupId(cgroup)), slots.map(scale)));
            }
            if self.options.l2_prefetch {
                sink.accept(Input::Prefetches(Some(CgroupId(cgroup)), prefetches.map(scale)));
            }
        }
        sink.accept(Input::Horizon(now));
    }
}

impl Sampler for Demo {
    fn poll(&mut self, sink: &mut dyn Sink) -> Progress {
        thread::sleep(
            self.next_flush
                .saturating_duration_since(Instant::now())
                .min(Duration::from_millis(100)),
        );
        if Instant::now() < self.next_flush {
            return Progress::Drained;
        }
        self.next_flush = Instant::now() + FLUSH_INTERVAL;
        self.flush(sink);
        Progress::Flushed
    }

    fn set_periods(&mut self, periods: &[(Cpu, Period)], sink: &mut dyn Sink) {
        self.flush(sink);
        periods.iter().for_each(|&(cpu, period)| self.periods[cpu.index()] = period);
    }

    fn pause(&mut self, sink: &mut dyn Sink) {
        self.flush(sink);
        self.paused = true;
    }

    fn resume(&mut self) {
        (self.paused, self.ran_until) = (false, Instant::now());
    }

    fn status(&self) -> Status {
        let state = if self.paused { CpuState::Paused } else { CpuState::Sampling };
        let cpus = self.periods.iter().zip(0..).map(|(&period, cpu)| CpuStatus {
            cpu: Cpu(cpu),
            midr: Some(Midr::HIP12),
            state,
            period: (!self.paused).then_some(period),
            time: self.timelines[cpu as usize].time,
        });
        let collectors = [
            ("spe", true),
            ("topdown", self.options.topdown),
            ("l2-prefetch", self.options.l2_prefetch),
        ];
        let collectors = collectors.into_iter().filter(|&(_, on)| on);
        Status {
            cpus: cpus.collect(),
            sampled: self.elapsed * self.periods.len() as u32,
            flushes: self.flushes,
            collectors: collectors.map(|(name, _)| CollectorStatus { name, fault: None }).collect(),
            hooks: Vec::new(),
        }
    }

    fn limits(&self) -> Limits {
        LIMITS
    }
}
