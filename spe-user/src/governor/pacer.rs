//! Decides when the governor takes a step, and works out what has happened since the last one.

use std::time::Duration;

use foldhash::HashMap;

use super::{Governor, Load, Window};
use crate::model::{Cpu, Period};
use crate::source::{Limits, Progress};

/// What the pacer watches and steers. Every count is a running total.
pub trait Node {
    fn samples(&self) -> u64;
    fn truncations(&self) -> u64;
    /// Each CPU that is sampling now. Its operations may have wrapped.
    fn loads(&self) -> Vec<Load>;
    fn limits(&self) -> Limits;
    fn set_periods(&mut self, periods: &[(Cpu, Period)]);
}

pub struct Pacer {
    governor: Governor,
    /// When the last step was taken, and the totals then.
    time: Duration,
    loads: HashMap<Cpu, Load>,
    samples: u64,
    /// Read once its periods were in force, since a change can bring the old ones' losses to light.
    truncations: u64,
}

impl Pacer {
    pub fn new(max_rate: u32) -> Self {
        Self {
            governor: Governor::new(max_rate),
            time: Duration::ZERO,
            loads: HashMap::default(),
            samples: 0,
            truncations: 0,
        }
    }

    /// Takes a step after each flush, and sooner if a burst has already spent the budget.
    pub fn review(&mut self, node: &mut impl Node, progress: Progress, now: Duration) {
        let samples = node.samples();
        let is_urgent = self.governor.is_overspent(samples - self.samples);
        if progress != Progress::Flushed && !is_urgent {
            return;
        }
        let window = Window {
            loads: node.loads().into_iter().map(|total| self.growth(total)).collect(),
            length: now - std::mem::replace(&mut self.time, now),
            samples: samples - std::mem::replace(&mut self.samples, samples),
            is_truncated: node.truncations() > self.truncations,
        };
        let changes = self.governor.step(&window, node.limits());
        if !changes.is_empty() {
            node.set_periods(&changes);
        }
        self.truncations = node.truncations();
    }

    fn growth(&mut self, total: Load) -> Load {
        let Some(before) = self.loads.insert(total.cpu, total) else { return total };
        let operations = total.operations.wrapping_sub(before.operations);
        Load { operations, time: total.time.since(before.time), ..total }
    }
}
