//! Where SPE bytes come from. No later stage knows which source feeds it.

pub mod live;

pub mod demo;
pub mod recording;

use std::time::Duration;

use crate::model::{Cpu, Period, Sink, Status};

/// How long a [`Sampler`] lets data sit in the hardware's buffers.
pub const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

/// The samples a second that a node takes, unless told otherwise.
pub const DEFAULT_MAX_RATE: u32 = 200_000;

/// A source that samples as time passes, and can be steered.
pub trait Sampler {
    /// Waits at most about 100 ms, and yields what has arrived. Faults that a host can recover
    /// from show in [`Sampler::status`] and as losses.
    fn poll(&mut self, sink: &mut dyn Sink) -> Progress;

    /// Gives CPUs new periods. What they sampled at the old ones is yielded first.
    fn set_periods(&mut self, periods: &[(Cpu, Period)], sink: &mut dyn Sink);

    /// Yields all that is left, and releases the PMU.
    fn pause(&mut self, sink: &mut dyn Sink);

    fn resume(&mut self);

    fn status(&self) -> Status;

    fn limits(&self) -> Limits;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Some buffers may still hold data.
    Drained,
    /// Every CPU's samples up to now were yielded, as happens once per [`FLUSH_INTERVAL`].
    Flushed,
}

/// What a [`Sampler`] can sustain on each CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub min_period: Period,
    /// The samples a second that one CPU's ring absorbs without loss.
    pub max_cpu_rate: u32,
}
