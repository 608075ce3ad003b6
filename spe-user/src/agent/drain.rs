//! The drain thread: feeds the pipeline from a sampler, steers the sampler, and publishes.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use super::Pipeline;
use crate::export::{Exposition, Mode};
use crate::governor::{Governor, Load};
use crate::model::{Cpu, Loss};
use crate::source::{FLUSH_INTERVAL, Progress, Sampler};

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
    sampler: Box<dyn Sampler + Send>,
    pipeline: Pipeline,
    mode: Mode,
    governor: Option<Governor>,
    window: Window,
    started: Instant,
    resume_at: Option<Instant>,
}

/// The counts at the start of the time that the governor will judge.
struct Window {
    start: Instant,
    operations: Vec<u64>,
    /// These two restart at every step, also at one within the window.
    samples: u64,
    truncations: u64,
}

impl Window {
    fn open(pipeline: &Pipeline, cpus: impl Iterator<Item = Cpu>) -> Self {
        let cpus = (0..cpus.max().map_or(0, |last| last.0 + 1)).map(Cpu);
        Self {
            start: Instant::now(),
            operations: cpus.map(|cpu| pipeline.intake().operations(cpu)).collect(),
            samples: pipeline.intake().samples(),
            truncations: pipeline.losses(Loss::Truncated),
        }
    }
}

impl Drain {
    pub fn new(
        sampler: Box<dyn Sampler + Send>,
        pipeline: Pipeline,
        mode: Mode,
        pacing: Pacing,
    ) -> Self {
        let governor = match pacing {
            Pacing::Pinned => None,
            Pacing::Budget(max_rate) => Some(Governor::new(max_rate, sampler.limits())),
        };
        let window = Window::open(&pipeline, [].into_iter());
        Self { sampler, pipeline, mode, governor, window, started: Instant::now(), resume_at: None }
    }

    /// Runs until the other end of `pauses` is dropped.
    pub fn run(mut self, pauses: &Receiver<Pause>, published: &watch::Sender<Arc<Exposition>>) {
        let mut last_published = Instant::now();
        loop {
            let progress = self.sampler.poll(&mut self.pipeline);
            self.govern(progress);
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
                self.sampler.resume();
                self.restart_window();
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
        Arc::new(Exposition {
            mode: self.mode,
            snapshot: self.pipeline.tick(self.started.elapsed()),
            status: self.sampler.status(),
            pause_remaining: pause_remaining.unwrap_or_default(),
        })
    }

    fn pause(&mut self, duration: Duration) {
        if self.resume_at.is_none() {
            self.sampler.pause(&mut self.pipeline);
        }
        self.resume_at = Some(Instant::now() + duration);
    }

    fn restart_window(&mut self) {
        self.window =
            Window::open(&self.pipeline, self.sampler.status().cpus.iter().map(|cpu| cpu.cpu));
    }

    /// Takes a step after each flush, and sooner if a burst has already spent the budget.
    fn govern(&mut self, progress: Progress) {
        let Some(governor) = self.governor.as_mut().filter(|_| self.resume_at.is_none()) else {
            return;
        };
        let (intake, window) = (self.pipeline.intake(), &mut self.window);
        if progress == Progress::Drained
            && !governor.is_overspent(intake.samples() - window.samples)
        {
            return;
        }
        let cpus = self.sampler.status().cpus;
        let loads = cpus.iter().filter_map(|status| {
            let before = window.operations.get(status.cpu.index()).copied().unwrap_or(0);
            let operations = intake.operations(status.cpu).wrapping_sub(before);
            Some(Load { cpu: status.cpu, period: status.period?, operations })
        });
        let truncated = self.pipeline.losses(Loss::Truncated) > window.truncations;
        let changes = governor.step(&loads.collect::<Vec<_>>(), window.start.elapsed(), truncated);

        if progress == Progress::Flushed {
            *window = Window::open(&self.pipeline, cpus.iter().map(|status| status.cpu));
        }
        if !changes.is_empty() {
            self.sampler.set_periods(&changes, &mut self.pipeline);
        }
        // What the change flushed out was sampled at the old periods, and says nothing of the new.
        self.window.samples = self.pipeline.intake().samples();
        self.window.truncations = self.pipeline.losses(Loss::Truncated);
    }
}
