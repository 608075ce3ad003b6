//! The drain thread: feeds the pipeline from a sampler, steers the sampler, and publishes.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use super::Pipeline;
use crate::export::{Exposition, Mode};
use crate::governor::{Load, Node, Pacer};
use crate::model::{Cpu, CpuStatus, Loss, Period};
use crate::source::{FLUSH_INTERVAL, Limits, Progress, Sampler};

/// Who chooses the periods.
#[derive(Clone, Copy, Debug)]
pub enum Pacing {
    /// The sampler keeps the period that it started with.
    Pinned,
    /// The governor keeps the node to this many samples a second.
    Budget(u32),
}

/// Asks for the PMU to be released for a while, and is answered once it has been.
pub struct Pause(pub Duration, pub oneshot::Sender<()>);

pub struct Drain {
    rig: Rig,
    mode: Mode,
    pacer: Option<Pacer>,
    started: Instant,
    resume_at: Option<Instant>,
}

/// A sampler, and the pipeline that it feeds.
struct Rig {
    sampler: Box<dyn Sampler + Send>,
    pipeline: Pipeline,
}

impl Drain {
    pub fn new(
        sampler: Box<dyn Sampler + Send>,
        pipeline: Pipeline,
        mode: Mode,
        pacing: Pacing,
    ) -> Self {
        let rig = Rig { sampler, pipeline };
        let pacer = match pacing {
            Pacing::Pinned => None,
            Pacing::Budget(max_rate) => Some(Pacer::new(max_rate)),
        };
        Self { rig, mode, pacer, started: Instant::now(), resume_at: None }
    }

    /// Runs until the other end of `pauses` is dropped.
    pub fn run(mut self, pauses: &Receiver<Pause>, published: &watch::Sender<Arc<Exposition>>) {
        let mut last_published = Instant::now();
        loop {
            let progress = self.rig.sampler.poll(&mut self.rig.pipeline);
            if let (Some(pacer), None) = (&mut self.pacer, self.resume_at) {
                pacer.review(&mut self.rig, progress, self.started.elapsed());
            }
            let answer = match pauses.try_recv() {
                Ok(Pause(duration, answer)) => {
                    self.pause(duration);
                    Some(answer)
                }
                Err(TryRecvError::Empty) => None,
                Err(TryRecvError::Disconnected) => return self.pause(Duration::ZERO),
            };
            if self.resume_at.take_if(|at| *at <= Instant::now()).is_some() {
                tracing::info!("the pause is over");
                self.rig.sampler.resume();
            }
            // A sampler with nothing to flush still has a status to tell.
            let is_overdue = last_published.elapsed() > FLUSH_INTERVAL * 3 / 2;
            if progress == Progress::Flushed || is_overdue || answer.is_some() {
                published.send_replace(self.exposition());
                last_published = Instant::now();
            }
            if let Some(answer) = answer {
                // Whoever asked may have given up waiting.
                let _ = answer.send(());
            }
        }
    }

    pub fn exposition(&mut self) -> Arc<Exposition> {
        let pause_remaining = self.resume_at.map(|at| at.saturating_duration_since(Instant::now()));
        let status = self.rig.sampler.status();
        let snapshot = self.rig.pipeline.tick(self.started.elapsed());
        self.rig.pipeline.serve_reports(&snapshot, &status);
        Arc::new(Exposition {
            mode: self.mode,
            snapshot,
            status,
            pause_remaining: pause_remaining.unwrap_or_default(),
        })
    }

    fn pause(&mut self, duration: Duration) {
        if self.resume_at.is_none() {
            self.rig.sampler.pause(&mut self.rig.pipeline);
        }
        self.resume_at = Some(Instant::now() + duration);
    }
}

impl Node for Rig {
    fn samples(&self) -> u64 {
        self.pipeline.intake().samples()
    }

    fn truncations(&self) -> u64 {
        self.pipeline.losses(Loss::Truncated)
    }

    fn loads(&self) -> Vec<Load> {
        let load = |CpuStatus { cpu, period, time, .. }| {
            let operations = self.pipeline.intake().operations(cpu);
            Some(Load { cpu, period: period?, operations, time })
        };
        self.sampler.status().cpus.into_iter().filter_map(load).collect()
    }

    fn limits(&self) -> Limits {
        self.sampler.limits()
    }

    fn set_periods(&mut self, periods: &[(Cpu, Period)]) {
        self.sampler.set_periods(periods, &mut self.pipeline);
    }
}
