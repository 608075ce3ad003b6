//! A simulated HIP12 host, sampled in real time.
//!
//! The simulation stands in for the hardware and the kernel, so it has a thread of its own, and
//! the agent's threads can be measured without it.

use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};
use std::{io, thread};

use spe_sim::{Host, Switch};

use super::live::timeline::{Timeline, write_switch};
use super::{FLUSH_INTERVAL, Limits, Progress, Sampler};
use crate::model::{
    CgroupId, Chunk, Clock, CollectorStatus, Comm, Cpu, CpuState, CpuStatus, Input, Midr, Origin,
    PerfTime, Period, Sink, Status,
};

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
    orders: SyncSender<Order>,
    products: Receiver<Product>,
    /// A real ring goes back to the kernel once it is read, and is not the agent's to free.
    drained: Sender<Rings>,
    /// How far the host has run. Its clock stands still during a pause.
    elapsed: Duration,
    ran_until: Instant,
    next_flush: Instant,
    paused: bool,
    flushes: u64,
}

/// Asks for every CPU to be run up to a time, at these periods.
struct Order(PerfTime, Vec<Period>);

/// What one CPU's rings would hold.
#[derive(Default)]
struct Rings {
    switches: Vec<u8>,
    trace: Vec<u8>,
}

enum Product {
    Cpu(Cpu, Rings),
    /// Ends an order, with what the cores count in a second.
    Counters(Vec<(u64, [u64; 4], [u64; 3])>),
}

impl Demo {
    pub fn start(host: Host, options: Options) -> io::Result<Self> {
        let (orders, inbox) = sync_channel(1);
        let (outbox, products) = sync_channel(8);
        let (drained, spares) = channel();
        let cgroups = host
            .containers
            .iter()
            .map(|container| (CgroupId(container.id), container.path.clone()));
        let demo = Self {
            options,
            periods: vec![options.period; host.cpus() as usize],
            timelines: (0..host.cpus()).map(|cpu| Timeline::new(Cpu(cpu), false)).collect(),
            cgroups: cgroups.collect(),
            orders,
            products,
            drained,
            elapsed: Duration::ZERO,
            ran_until: Instant::now(),
            next_flush: Instant::now() + FLUSH_INTERVAL,
            paused: false,
            flushes: 0,
        };
        thread::Builder::new()
            .name("simulator".into())
            .spawn(move || simulate(host, &inbox, &outbox, &spares))?;
        Ok(demo)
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
        self.orders.send(Order(now, self.periods.clone())).expect("the simulator runs");
        let counters = loop {
            match self.products.recv().expect("the simulator runs") {
                Product::Cpu(cpu, rings) => {
                    self.timelines[cpu.index()].parse(&rings.switches, sink);
                    let (midr, clock) = (Some(Midr::HIP12), Some(Clock::NANOSECONDS));
                    let origin = Origin { cpu: Some(cpu), midr, snoop_event: false, clock };
                    let weight = self.periods[cpu.index()].weight(false);
                    let bytes = &rings.trace;
                    sink.accept(Input::Trace(Chunk { origin, weight, owner: None, bytes }));
                    self.drained.send(rings).expect("the simulator runs");
                }
                Product::Counters(counters) => break counters,
            }
        };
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

/// Runs until the demo is dropped.
fn simulate(
    mut host: Host,
    orders: &Receiver<Order>,
    products: &SyncSender<Product>,
    spares: &Receiver<Rings>,
) -> Option<()> {
    for Order(until, periods) in orders {
        for (period, cpu) in periods.into_iter().zip(0..) {
            // The first interval has no known start, so it must hold no samples.
            let first = Some(host.running(cpu)).filter(|switch| switch.time == Host::EPOCH);
            let slice = host.run(cpu, until.0, period.weight(false).0);
            let mut rings = spares.try_recv().unwrap_or_default();
            rings.trace = slice.trace;
            rings.switches.clear();
            // As the AUX hook does, close the interval of the thread that is still running.
            let switches = first.into_iter().chain(slice.switches).chain([host.running(cpu)]);
            switches.for_each(|switch| hook(switch, &mut rings.switches));
            products.send(Product::Cpu(Cpu(cpu), rings)).ok()?;
        }
        products.send(Product::Counters(host.counters().collect())).ok()?;
    }
    None
}

fn hook(Switch { time, from: (pid, tid), cgroup, comm, .. }: Switch, ring: &mut Vec<u8>) {
    let comm = Comm::new(comm.as_bytes()).0;
    write_switch(ring, PerfTime(time), &spe_common::Switch { cgroup, tid, pid, comm });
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
