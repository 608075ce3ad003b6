//! A host whose load changes within a second, and whose rings are drained as the kernel's are.

use std::ops::Range;
use std::time::Duration;

use crate::governor::{Load, Node, Pacer, initial_period};
use crate::model::{Cpu, CpuTime, Period};
use crate::source::{Limits, Progress};

pub const BUDGET: u64 = 200_000;
pub const LIMITS: Limits = Limits { min_period: Period::MIN, max_cpu_rate: 40_000 };
const TICK: Duration = Duration::from_millis(10);
const TICKS_PER_FLUSH: u32 = 100;
/// The samples that a ring holds. It is drained when it is half full, and at each flush.
const RING: u64 = 4096;
/// The hardware picks among all operations, and then keeps the loads and stores: one in this many.
const FILTER: f64 = 4.0;

/// What a CPU does during a tick.
#[derive(Clone, Copy)]
pub struct Work {
    /// Loads and stores a second.
    pub rate: f64,
    pub idle: f64,
}

impl Work {
    pub const IDLE: Self = Self { rate: 1e5, idle: 0.999 };

    pub const fn flat_out(rate: f64) -> Self {
        Self { rate, idle: 0.0 }
    }
}

#[derive(Clone, Copy)]
struct Core {
    is_sampling: bool,
    /// The operations since its last sample.
    progress: f64,
    samples: u64,
    /// What its rings hold.
    waiting: u64,
    waiting_time: CpuTime,
    drained: Load,
}

struct Host {
    cores: Vec<Core>,
    limits: Limits,
    rng: fastrand::Rng,
    samples: u64,
    truncations: u64,
    changes: usize,
}

impl Host {
    fn drain(&mut self, cpu: usize) {
        let Core { waiting, waiting_time, drained, .. } = &mut self.cores[cpu];
        self.samples += *waiting;
        drained.operations += std::mem::take(waiting) * u64::from(drained.period.get());
        drained.time += std::mem::take(waiting_time);
    }

    fn tick(&mut self, cpu: usize, Work { rate, idle }: Work) {
        let core = &mut self.cores[cpu];
        let period = f64::from(core.drained.period.get());
        core.progress += FILTER * rate * TICK.as_secs_f64();
        let due = filter(&mut self.rng, (core.progress / period) as u64);
        let taken = due.min(RING - core.waiting);
        core.progress %= period;
        core.samples += taken;
        core.waiting += taken;
        core.waiting_time += CpuTime { total: TICK, idle: TICK.mul_f64(idle) };
        self.truncations += u64::from(taken < due);
        if core.waiting >= RING / 2 {
            self.drain(cpu);
        }
    }
}

/// How many of the operations that were `picked` are kept, as far as it matters to a ring.
fn filter(rng: &mut fastrand::Rng, picked: u64) -> u64 {
    let (mut left, mut kept) = (picked.min(8 * RING), 0);
    while left > 0 {
        let bits = left.min(64);
        kept += ((rng.u64(..) & rng.u64(..)) >> (64 - bits)).count_ones();
        left -= bits;
    }
    kept.into()
}

impl Node for Host {
    fn samples(&self) -> u64 {
        self.samples
    }

    fn truncations(&self) -> u64 {
        self.truncations
    }

    fn loads(&self) -> Vec<Load> {
        self.cores.iter().filter(|core| core.is_sampling).map(|core| core.drained).collect()
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn set_periods(&mut self, periods: &[(Cpu, Period)]) {
        self.changes += periods.len();
        for &(cpu, period) in periods {
            self.drain(cpu.index());
            let core = &mut self.cores[cpu.index()];
            (core.drained.period, core.progress) = (period, 0.0);
        }
    }
}

pub struct Trial {
    host: Host,
    pacer: Pacer,
    ticks: u32,
}

/// What each second of a run brought, on average.
#[derive(Debug)]
pub struct Outcome {
    pub samples: u64,
    /// The samples of CPU 0.
    pub first: u64,
    pub truncations: f64,
    pub changes: f64,
}

impl Trial {
    pub fn new(cpus: u32) -> Self {
        Self::with_budget(cpus, BUDGET as u32)
    }

    pub fn with_budget(cpus: u32, budget: u32) -> Self {
        let period = initial_period(budget, cpus as usize);
        let core = |cpu| Core {
            is_sampling: true,
            progress: 0.0,
            samples: 0,
            waiting: 0,
            waiting_time: CpuTime::default(),
            drained: Load { cpu: Cpu(cpu), period, operations: 0, time: CpuTime::default() },
        };
        let host = Host {
            cores: (0..cpus).map(core).collect(),
            limits: LIMITS,
            rng: fastrand::Rng::with_seed(1),
            samples: 0,
            truncations: 0,
            changes: 0,
        };
        Self { host, pacer: Pacer::new(budget), ticks: 0 }
    }

    /// Has `plan` say, from the time in seconds, what each CPU does. They are idle by default.
    pub fn run(&mut self, seconds: u32, mut plan: impl FnMut(f64, &mut [Work])) -> Outcome {
        let counts = |host: &Host| {
            let samples = host.cores.iter().map(|core| core.samples).sum();
            [samples, host.cores[0].samples, host.truncations, host.changes as u64]
        };
        let before = counts(&self.host);
        for _ in 0..seconds * TICKS_PER_FLUSH {
            let mut work = vec![Work::IDLE; self.host.cores.len()];
            plan((TICK * self.ticks).as_secs_f64(), &mut work);
            for (cpu, work) in work.into_iter().enumerate() {
                if self.host.cores[cpu].is_sampling {
                    self.host.tick(cpu, work);
                }
            }
            self.ticks += 1;
            match self.ticks % TICKS_PER_FLUSH {
                0 => self.flush(),
                _ => self.pacer.review(&mut self.host, Progress::Drained, TICK * self.ticks),
            }
        }
        let after = counts(&self.host);
        let [samples, first, truncations, changes] =
            std::array::from_fn(|n| (after[n] - before[n]) as f64 / f64::from(seconds));
        Outcome { samples: samples as u64, first: first as u64, truncations, changes }
    }

    /// Runs, and returns the samples that some CPUs took, and the operations that those stand for.
    pub fn measure(
        &mut self,
        seconds: u32,
        cpus: Range<usize>,
        plan: impl FnMut(f64, &mut [Work]),
    ) -> (u64, f64) {
        let totals = |host: &Host| {
            let add = |sum: (u64, u64), core: &Core| {
                (sum.0 + core.samples, sum.1 + core.drained.operations)
            };
            host.cores[cpus.clone()].iter().fold((0, 0), add)
        };
        let before = totals(&self.host);
        self.run(seconds, plan);
        let after = totals(&self.host);
        (after.0 - before.0, (after.1 - before.1) as f64)
    }

    pub fn set_sampling(&mut self, is_sampling: bool) {
        self.host.cores.iter_mut().for_each(|core| core.is_sampling = is_sampling);
    }

    pub fn set_min_period(&mut self, period: Period) {
        self.host.limits.min_period = period;
    }

    pub fn flush(&mut self) {
        (0..self.host.cores.len()).for_each(|cpu| self.host.drain(cpu));
        self.pacer.review(&mut self.host, Progress::Flushed, TICK * self.ticks);
    }
}
