//! What one CPU is expected to do next.
//!
//! An idle CPU and a stalled one both run few operations. The first is where the scheduler will put
//! the next job, and needs a long period. The second needs a short one. Idle time tells them apart.

use super::Load;

/// The loads and stores a second of code that has not been measured.
pub const BUSY_SPEED: f64 = 1e9;

/// A CPU that runs for this share of the time is as likely to get new code as to go on with its own.
const SELDOM: f64 = 0.01;

/// A speed rises at once, but falls by at most this factor in a step.
const DECAY: f64 = 4.0;

/// The memory of having been busy, or idle, fades by this factor in a second.
const FADING: f64 = 1.1;

/// A sample from before a change of period would make a wild speed of fewer seconds than this.
const MIN_TIME: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// Operations in a second of running, and in a second.
    speed: f64,
    rate: f64,
    /// The greatest share of the time that it has lately run, and the greatest [`vacancy`].
    peak: f64,
    openness: f64,
}

impl Default for Estimate {
    fn default() -> Self {
        Self { speed: BUSY_SPEED, rate: 0.0, peak: 0.0, openness: 0.0 }
    }
}

impl Estimate {
    /// Takes a measurement, or only a lower bound if it is not `whole`.
    pub fn update(&mut self, load: &Load, is_whole: bool) {
        if load.time.total.is_zero() {
            return;
        }
        let seconds = load.time.total.as_secs_f64().max(MIN_TIME);
        self.rate = load.operations as f64 / seconds;
        let busy = 1.0 - load.time.idle.div_duration_f64(load.time.total);
        let fading = FADING.powf(seconds);
        self.peak = busy.max(self.peak / fading);
        self.openness = vacancy(busy).max(self.openness / fading);

        // The count of samples is right to within one.
        let doubt = f64::from(load.period.get()) / seconds;
        let (least, most) = (self.rate - doubt, self.rate + doubt);
        // What runs in a pause says little of the thread that is expected back.
        if is_whole && busy > 0.0 {
            let decay = DECAY.powf(busy / self.peak);
            self.speed = (most / busy).clamp(self.speed / decay, self.speed);
        }
        // Interrupts run in idle time too, and would make a CPU that serves them seem far too fast.
        let plausible = BUSY_SPEED.max(4.0 * least);
        self.speed = self.speed.max((least / self.peak.max(SELDOM)).min(plausible));
    }

    /// The operations that its next second of running is expected to bring.
    pub fn speed(&self) -> f64 {
        self.speed + vacancy(self.peak) * (BUSY_SPEED - self.speed).max(0.0)
    }

    /// The speed that its ring must be ready for, should its own threads not be the next to run.
    pub fn threat(&self) -> f64 {
        self.openness * BUSY_SPEED
    }

    /// The share of the time that its operations take at the expected speed.
    pub fn duty(&self) -> f64 {
        (self.rate / self.speed()).min(1.0)
    }
}

/// How far a CPU that is so `busy` counts as free for new code, from 0 to 1.
fn vacancy(busy: f64) -> f64 {
    let idle = SELDOM * (1.0 - busy);
    idle / (idle + busy)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Cpu, CpuTime, Period};

    #[test]
    fn a_speed_rises_at_once_and_falls_by_degrees_on_whole_evidence() {
        let mut estimate = Estimate::default();
        let mut speed_after = |operations, micros, is_whole| {
            let time = CpuTime { total: Duration::from_micros(micros), idle: Duration::ZERO };
            estimate.update(&Load { cpu: Cpu(0), period: Period::MIN, operations, time }, is_whole);
            estimate.speed()
        };
        assert_eq!(speed_after(0, 1_000_000, true), BUSY_SPEED / 4.0);
        assert_eq!(speed_after(4_000_000_256, 1_000_000, true), 4e9);
        assert_eq!(speed_after(0, 1_000_000, false), 4e9);
        assert_eq!(speed_after(1_000_000, 10, false), 4e9, "one sample of a longer period");
        assert_eq!(speed_after(0, 1_000_000, true), 1e9);
    }

    #[test]
    fn a_cpu_forgets_within_two_minutes_that_it_was_busy_or_idle() {
        let (mut estimate, total) = (Estimate::default(), Duration::from_secs(1));
        let mut spend = |operations, idle| {
            let time = CpuTime { total, idle };
            let load = Load { cpu: Cpu(0), period: Period::MIN, operations, time };
            (0..120).for_each(|_| estimate.update(&load, true));
            (estimate.speed() > BUSY_SPEED / 2.0, estimate.threat() > BUSY_SPEED / 100.0)
        };
        for _ in 0..2 {
            assert_eq!(spend(10_000_000, Duration::ZERO), (false, false));
            assert_eq!(spend(0, total), (true, true));
        }
    }

    #[test]
    fn a_cpu_is_expected_to_keep_its_own_speed_unless_it_hardly_runs() {
        for (speed, millis, expected) in [(4e9, 500, 4e9), (1e8, 500, 1.09e8), (1e7, 1, 9.1e8)] {
            let total = Duration::from_secs(1);
            let time = CpuTime { total, idle: total - Duration::from_millis(millis) };
            let operations = speed as u64 * millis / 1000;
            let load = Load { cpu: Cpu(0), period: Period::MIN, operations, time };
            let mut estimate = Estimate::default();
            (0..5).for_each(|_| estimate.update(&load, true));
            assert!((estimate.speed() / expected - 1.0).abs() < 0.01, "{estimate:?}");
        }
    }
}
