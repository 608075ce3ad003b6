//! Keeps the node within its sampling budget: a pure function from counts to periods.
//!
//! Every busy CPU gets the same number of samples a second, whatever its speed. One period for
//! the whole node would spend the budget on CPUs that hit L1, and starve the stalled ones, which
//! are the ones that matter. What a quiet CPU cannot use goes to the others.

#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::model::{Cpu, Period};
use crate::source::Limits;

/// The share of the budget that periods aim for. The rest is room for load to drift in.
const TARGET: f64 = 0.8;

/// A period stays while it is within this factor of the ideal. Each change interrupts a CPU.
const TOLERANCE: f64 = 1.0 / TARGET;

/// Below this, an idle CPU that wakes would flood its ring before the governor could act.
const FLOOR: u64 = 1024;

/// A CPU's estimated rate rises at once, but falls by at most this factor in a step, so that a
/// lull does not leave it wide open to the next burst.
const DECAY: f64 = 4.0;

/// Loads and stores a second that a CPU is assumed to run until it has been measured.
const BUSY_RATE: f64 = 1e9;

/// A loss halves the budget, down to this share, and each step without one wins back a tenth.
const MIN_TRUST: f64 = 1.0 / 64.0;
const RECOVERY: f64 = 1.1;

/// The period for all CPUs to start at.
pub fn initial_period(max_rate: u32, cpus: usize) -> Period {
    let period = BUSY_RATE * cpus as f64 / (TARGET * f64::from(max_rate));
    Period::new((period as u64).max(FLOOR))
}

/// One sampling CPU, during one window.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub cpu: Cpu,
    pub period: Period,
    /// Its samples, each times its weight.
    pub operations: u64,
}

pub struct Governor {
    max_rate: f64,
    limits: Limits,
    /// The share of the budget in use after losses.
    trust: f64,
    /// Each CPU's estimated operations a second.
    rates: Vec<f64>,
}

impl Governor {
    pub fn new(max_rate: u32, limits: Limits) -> Self {
        Self { max_rate: max_rate.into(), limits, trust: 1.0, rates: Vec::new() }
    }

    /// Whether this many samples in one window call for a step before the window is over.
    pub fn is_overspent(&self, samples: u64) -> bool {
        samples as f64 > 2.0 * self.max_rate
    }

    /// The periods that should change, given what happened during `window`.
    pub fn step(
        &mut self,
        loads: &[Load],
        window: Duration,
        truncated: bool,
    ) -> Vec<(Cpu, Period)> {
        self.trust = (self.trust * if truncated { 0.5 } else { RECOVERY }).clamp(MIN_TRUST, 1.0);
        for load in loads {
            self.rates.resize(self.rates.len().max(load.cpu.index() + 1), 0.0);
            let rate = &mut self.rates[load.cpu.index()];
            // What a full ring let through is only a lower bound.
            let remembered = if truncated { *rate } else { *rate / DECAY };
            *rate = remembered.max(load.operations as f64 / window.as_secs_f64().max(1e-3));
        }

        let floor = Period::new(FLOOR).max(self.limits.min_period);
        let rate = |load: &Load| self.rates[load.cpu.index()];
        let demands = loads.iter().map(|load| rate(load) / f64::from(floor.get()));
        let share =
            fair_share(demands.collect(), self.max_rate).min(self.limits.max_cpu_rate.into());
        let share = share * TARGET * self.trust;

        let change = |load: &Load| {
            let ideal = (rate(load) / share).max(floor.get().into());
            let period = Period::new((ideal as u64).saturating_add(255));
            let is_near =
                (1.0 / TOLERANCE..=TOLERANCE).contains(&(f64::from(load.period.get()) / ideal));
            (!is_near && period != load.period).then_some((load.cpu, period))
        };
        loads.iter().filter_map(change).collect()
    }
}

/// The most that any one can have, if each gets its demand or that much, within `budget`.
fn fair_share(mut demands: Vec<f64>, mut budget: f64) -> f64 {
    demands.sort_by(f64::total_cmp);
    for (satisfied, demand) in demands.iter().enumerate() {
        let others = demands.len() - satisfied;
        if others == 1 || *demand > budget / others as f64 {
            return budget / others as f64;
        }
        budget -= demand;
    }
    budget
}
