//! The one pipeline that every source feeds.

use std::time::Duration;

use strum::{EnumCount, VariantArray};

use super::Intake;
use crate::aggregate::{Latencies, Ledger, Snapshot, Wait, add_counts};
use crate::attribute::{Output, Patience};
use crate::inspect::Observer;
use crate::model::{CgroupId, Input, Level, Loss, Run, Sink, Status};
use crate::naming::{Names, Namespaces};

pub struct Settings {
    pub max_cgroups: usize,
    pub namespaces: Namespaces,
    pub names: Names,
    /// Whether to look for false sharing.
    pub sharing: bool,
}

pub struct Pipeline {
    intake: Intake,
    books: Books,
    intervals: u64,
    losses: [u64; Loss::COUNT],
}

/// The stages behind attribution.
struct Books {
    ledger: Ledger,
    names: Names,
    latencies: Latencies,
    observer: Observer,
    sharing: bool,
    now: Duration,
}

impl Pipeline {
    pub fn new(settings: Settings, observer: Observer) -> Self {
        let Settings { max_cgroups, namespaces, names, sharing } = settings;
        let (ledger, latencies) = (Ledger::new(max_cgroups, namespaces), Latencies::default());
        let books = Books { ledger, names, latencies, observer, sharing, now: Duration::ZERO };
        Self {
            intake: Intake::new(Patience::OneRound),
            books,
            intervals: 0,
            losses: Default::default(),
        }
    }

    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    pub fn losses(&self, loss: Loss) -> u64 {
        let found_here = match loss {
            Loss::DamagedRecord => self.intake.damaged_records(),
            Loss::SideBand => self.intake.forgotten_intervals(),
            _ => 0,
        };
        self.losses[loss as usize].saturating_add(found_here)
    }

    /// Books what has been counted, `now` being the time since sampling began.
    pub fn tick(&mut self, now: Duration) -> Snapshot {
        self.books.now = now;
        self.books.names.expire();
        self.snapshot(Wait::Allowed)
    }

    /// Books everything, at the end of the input.
    pub fn finish(&mut self) -> Snapshot {
        self.intake.finish(&mut self.books);
        // perf may tell of a thread only after all of its samples.
        self.books.observer.name_threads(|task| self.intake.complete(task).comm);
        self.snapshot(Wait::Over)
    }

    /// Lets reports be made, given the `snapshot` that was just taken.
    pub fn serve_reports(&mut self, snapshot: &Snapshot, status: &Status) {
        let Books { ledger, observer, .. } = &mut self.books;
        observer.serve(&|cgroup| ledger.workload(cgroup), snapshot, status);
    }

    fn snapshot(&mut self, wait: Wait) -> Snapshot {
        self.books.settle(wait);
        let losses = std::array::from_fn(|loss| self.losses(Loss::VARIANTS[loss]));
        let Books { ledger, observer, latencies, sharing, .. } = &mut self.books;
        observer.tick(&|cgroup| ledger.workload(cgroup));
        let series = ledger.series(observer.false_sharing_lines());
        let saw_hitm = || {
            series.iter().any(|series| {
                Level::VARIANTS.iter().any(|&level| series.tally.hitm(level).samples > 0)
            })
        };
        let c2c = self.intake.c2c();
        let has_hitm = c2c.tot_hitm > 0 || saw_hitm();
        Snapshot {
            reports_hitm: has_hitm || self.intake.reports_hitm(),
            can_show_contention: has_hitm || self.intake.can_show_contention(),
            detects_sharing: *sharing,
            series,
            samples: self.intake.samples(),
            retired: ledger.retired(),
            intervals: self.intervals,
            c2c,
            latencies: latencies.clone(),
            losses,
        }
    }
}

impl Sink for Pipeline {
    fn accept(&mut self, input: Input<'_>) {
        self.intake.accept(&input, &mut self.books);
        let Books { ledger, observer, .. } = &mut self.books;
        match input {
            Input::Intervals(_, intervals) => self.intervals += intervals.len() as u64,
            Input::Horizon(time) => observer.advance(time),
            Input::Cgroup(id, path) => ledger.name(id, path),
            Input::CgroupRemoved(id) => ledger.remove(id),
            Input::Process(time, event) => observer.process(time, event),
            Input::Loss(loss, n) => {
                self.losses[loss as usize] = self.losses[loss as usize].saturating_add(n);
            }
            Input::Topdown(cgroup, slots) => {
                add_counts(&mut ledger.tally(cgroup).topdown, Some(slots));
            }
            Input::Prefetches(cgroup, counts) => {
                add_counts(&mut ledger.tally(cgroup).prefetches, Some(counts));
            }
            Input::Trace(_)
            | Input::TracePiece(_)
            | Input::Running(..)
            | Input::Thread(..)
            | Input::Round => {}
        }
    }
}

impl Books {
    #[cold]
    fn settle(&mut self, wait: Wait) {
        self.ledger.settle(self.now, wait, |place| self.names.lookup(place));
    }

    #[inline]
    fn make_room(&mut self) {
        if self.ledger.is_crowded() {
            self.settle(Wait::Allowed);
        }
    }
}

impl Output for Books {
    fn runs(&mut self, runs: &[Run<'_>]) {
        for run in runs {
            self.ledger.tally(run.owner.cgroup()).add(run.weight, run.samples, &mut self.latencies);
        }
        if self.sharing {
            self.observer.observe(runs, |owner, verdict, cost| {
                self.ledger.tally(owner.cgroup()).contended[verdict as usize] += cost;
            });
        }
        self.make_room();
    }

    fn resolve(&mut self, stand_in: CgroupId, cgroup: Option<CgroupId>) {
        self.ledger.resolve(stand_in, cgroup);
        self.make_room();
    }
}
