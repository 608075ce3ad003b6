//! Keeps the node within its sampling budget: a pure function from counts to periods.
//!
//! Every CPU gets the same number of samples for each second that it runs, whatever its speed.
//! One period for the whole node would spend the budget on CPUs that hit L1, and starve the stalled
//! ones, which are the ones that matter. What an idle CPU does not use goes to the others.
//!
//! ```text
//! share  = budget / the CPUs' worth of work on the node
//! period = the CPU's operations in a second of running / share
//! ```

mod estimate;
mod overdraft;
mod pacer;
#[cfg(test)]
mod tests;

pub use pacer::{Node, Pacer};

use std::time::Duration;

use self::estimate::{BUSY_SPEED, Estimate};
use self::overdraft::Overdraft;
use crate::model::{Cpu, CpuTime, Period};
use crate::source::Limits;

/// The share of the budget that periods aim for. The rest is room for load to drift in.
const TARGET: f64 = 0.8;

/// A period stays while it is within this factor of the ideal. Each change interrupts a CPU.
const TOLERANCE: f64 = 1.0 / TARGET;

/// Even a stalled CPU has thousands of samples a second at this period.
const FLOOR: u64 = 1024;

/// After a loss or a busy spell, the share of each CPU grows back by this factor in a second.
const RECOVERY: f64 = 1.1;

/// A loss halves the budget, down to this share.
const MIN_TRUST: f64 = 1.0 / 64.0;

/// The period for all CPUs to start at.
pub fn initial_period(max_rate: u32, cpus: usize) -> Period {
    let period = BUSY_SPEED * cpus as f64 / (TARGET * f64::from(max_rate));
    Period::new((period as u64).max(FLOOR))
}

/// What one sampling CPU has been seen to do.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub cpu: Cpu,
    pub period: Period,
    /// Its samples, each times its weight.
    pub operations: u64,
    /// The time in which those were taken. It is nothing if the CPU has not been drained.
    pub time: CpuTime,
}

/// What has happened since the last step.
struct Window {
    loads: Vec<Load>,
    length: Duration,
    samples: u64,
    is_truncated: bool,
}

struct Governor {
    max_rate: f64,
    estimates: Vec<Estimate>,
    /// The CPUs' worth of work on the node. It falls slowly, so a lull does not invite a burst.
    work: f64,
    overdraft: Overdraft,
    /// The share of the budget in use after losses.
    trust: f64,
}

impl Governor {
    fn new(max_rate: u32) -> Self {
        let max_rate = max_rate.into();
        Self {
            max_rate,
            estimates: Vec::new(),
            work: 0.0,
            overdraft: Overdraft::default(),
            trust: 1.0,
        }
    }

    /// Whether this many samples call for a step before the next flush.
    fn is_overspent(&self, samples: u64) -> bool {
        samples as f64 > 2.0 * self.max_rate
    }

    /// The periods that should change.
    fn step(&mut self, window: &Window, limits: Limits) -> Vec<(Cpu, Period)> {
        self.learn(window);
        let share = (self.max_rate / self.work.max(1.0)).min(limits.max_cpu_rate.into());
        let share = share * TARGET * self.trust / self.overdraft.excess();
        let floor = Period::new(FLOOR).max(limits.min_period);

        let change = |load: &Load| {
            let ideal = (self.estimates[load.cpu.index()].speed / share).max(floor.get().into());
            let period = Period::new((ideal as u64).saturating_add(255));
            let ratio = f64::from(load.period.get()) / ideal;
            let is_off = ratio < 1.0 / TOLERANCE || ratio > TOLERANCE && window.tells_all_of(load);
            (is_off && period != load.period).then_some((load.cpu, period))
        };
        window.loads.iter().filter_map(change).collect()
    }

    fn learn(&mut self, window: &Window) {
        let seconds = window.length.as_secs_f64();
        let recovery = RECOVERY.powf(seconds);
        let trust = self.trust * if window.is_truncated { 0.5 } else { recovery };
        self.trust = trust.clamp(MIN_TRUST, 1.0);
        self.overdraft.update(window.samples as f64 / self.max_rate, seconds);

        let mut work = 0.0;
        for load in &window.loads {
            let cpus = self.estimates.len().max(load.cpu.index() + 1);
            self.estimates.resize(cpus, Estimate::default());
            let estimate = &mut self.estimates[load.cpu.index()];
            estimate.update(load, window.tells_all_of(load));
            work += estimate.duty;
        }
        self.work = work.max(self.work / recovery);
    }
}

impl Window {
    /// Whether a CPU that seems slow is so. In a short time, as just after a start, even a fast one
    /// may have no sample to show. And what a full ring let through is only a lower bound.
    fn tells_all_of(&self, load: &Load) -> bool {
        load.time.total >= Duration::from_millis(500) && !self.is_truncated
    }
}
