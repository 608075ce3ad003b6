//! What one CPU is expected to do next.
//!
//! An idle CPU and a stalled one both run few operations. The first is where the scheduler will put
//! the next job, and needs a long period. The second needs a short one. Idle time tells them apart.

use super::Load;

/// The loads and stores a second of code that has not been measured.
pub const BUSY_SPEED: f64 = 1e9;

/// A CPU is taken to have run such code for this share of its idle time. So the less it has run,
/// the less its own speed counts.
const PRIOR: f64 = 0.01;

/// A speed rises at once, but falls by at most this factor in a step.
const DECAY: f64 = 4.0;

/// One sample in less time than this, in seconds, would make a wild speed.
const MIN_TIME: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// Operations in a second of running.
    pub speed: f64,
    /// The share of the time that its operations take at that speed.
    pub duty: f64,
}

impl Default for Estimate {
    fn default() -> Self {
        Self { speed: BUSY_SPEED, duty: 0.0 }
    }
}

impl Estimate {
    /// Takes a measurement, or only a lower bound if it is not `whole`.
    pub fn update(&mut self, load: &Load, is_whole: bool) {
        if load.time.total.is_zero() {
            return;
        }
        let rate = load.operations as f64 / load.time.total.as_secs_f64().max(MIN_TIME);
        let idle = load.time.idle.div_duration_f64(load.time.total);
        let prior = PRIOR * idle;
        let speed = (rate + prior * BUSY_SPEED) / (1.0 - idle + prior);
        // Interrupts run in idle time too, and would make a CPU that serves them seem far too fast.
        let speed = speed.min(BUSY_SPEED).max(rate);

        let least = if is_whole { Self { speed: self.speed / DECAY, duty: 0.0 } } else { *self };
        self.speed = speed.max(least.speed).max(1.0);
        self.duty = (rate / self.speed).max(least.duty);
    }
}
