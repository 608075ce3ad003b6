//! Runs the detector beside the pipeline, and answers questions about what it has found.
//!
//! ```text
//! pipeline thread            symbols thread (live only)        any thread
//! Observer ── errands ─────> Analyst <──────── locks ───────── Inspector
//!          <─ instructions ─
//! ```
//!
//! Reading a workload's files can be slow, so the pipeline never waits for it while samples are
//! arriving. A recording has no such hurry: its symbols are read in place, once it has ended.

mod analyst;
mod courier;
mod findings;
mod observer;
mod queue;
mod shortlist;
mod web;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::aggregate::Snapshot;
use crate::model::Status;
use crate::report::{self, Age, BlindSpot, Evidence, Query, Report};
use crate::sharing::{Detector, LineSize, Span};
use crate::symbols::Source;

pub use observer::Observer;
pub use queue::{MAX_REPORTS, in_turn};
pub use web::router;

use analyst::Analyst;

#[derive(Clone, Debug)]
pub struct Options {
    pub line_size: LineSize,
    pub evidence: Span,
    pub symbols: Source,
}

pub fn start(options: Options) -> (Observer, Inspector) {
    let Options { line_size, evidence: span, symbols } = options;
    let analyst = Arc::new(Mutex::new(Analyst::new(symbols)));
    let desk = Arc::new(Desk::default());
    let detector = Detector::new(line_size, span);
    let observer = Observer::new(detector, span, analyst.clone(), Arc::downgrade(&desk));
    (observer, Inspector { analyst, desk, line_size, span })
}

/// Where an [`Inspector`] asks for a dossier, and the [`Observer`] leaves it after its next tick.
#[derive(Default)]
struct Desk {
    tray: Mutex<Tray>,
    filled: Condvar,
}

#[derive(Default)]
struct Tray {
    /// The inspectors that are waiting.
    waiting: usize,
    dossier: Option<Arc<Dossier>>,
}

/// All of one moment, so that a report's totals and blind spots are those of its lines.
struct Dossier {
    evidence: Evidence,
    snapshot: Snapshot,
    status: Status,
    /// When [`Status::is_stopped`] last held.
    last_stopped: Option<Instant>,
}

impl Dossier {
    /// Tells of a stop in sampling that ended within `since`. One that goes on is a blind spot.
    fn gap(&self, Age(since): Age) -> Option<String> {
        let ago = self.last_stopped.filter(|_| !self.status.is_stopped())?.elapsed();
        let rounded = Age(Duration::from_secs(ago.as_secs()));
        (ago < since).then(|| format!("No CPU was sampled for a while, until {rounded} ago."))
    }
}

/// An empty report would pass for a clean one, so there is none.
#[derive(Debug, thiserror::Error)]
#[error("the sampling thread is too busy to list its lines; ask again")]
pub struct Busy;

#[derive(Clone)]
pub struct Inspector {
    analyst: Arc<Mutex<Analyst>>,
    desk: Arc<Desk>,
    line_size: LineSize,
    span: Span,
}

impl Inspector {
    /// How long to wait for a tick, which is due every second.
    const PATIENCE: Duration = Duration::from_secs(10);

    /// Blocks until the observer's next tick, and while symbols are read.
    pub fn report(&self, query: &Query) -> Result<Report, Busy> {
        let dossier = self.dossier().ok_or(Busy)?;
        let Dossier { evidence, snapshot, status, .. } = &*dossier;
        // A recording's verdicts cover all of it, so it has no separate past.
        let found = match query.since.filter(|_| self.span == Span::Recent) {
            Some(since) => lock(&self.analyst).recall(evidence, query, since),
            None => report::build(evidence, query, &mut lock(&self.analyst).symbolizer),
        };
        let mut report = Report {
            schema: report::SCHEMA,
            samples: snapshot.samples,
            c2c: snapshot.c2c,
            line_size: self.line_size.bytes(),
            containers: report::containers(snapshot, query),
            ..found
        };
        report.notes.extend(query.since.and_then(|since| dossier.gap(since)));
        report.blind_spots.extend(BlindSpot::of_source(&report, snapshot, status));
        report.blind_spots.extend(BlindSpot::of_other(evidence, snapshot, query));
        report.notes.extend(report.blind_spots.iter().map(BlindSpot::to_string));
        report.matched.containers = report.containers.len();
        report.containers.truncate(query.limit());
        Ok(report)
    }

    fn dossier(&self) -> Option<Arc<Dossier>> {
        let mut tray = lock(&self.desk.tray);
        tray.waiting += 1;
        let waited =
            self.desk.filled.wait_timeout_while(tray, Self::PATIENCE, |t| t.dossier.is_none());
        let (mut tray, _) = waited.unwrap_or_else(PoisonError::into_inner);
        tray.waiting -= 1;
        // Live evidence is stale by the next request, and too large to keep for nothing.
        let is_last = self.span == Span::Recent && tray.waiting == 0;
        if is_last { tray.dossier.take() } else { tray.dossier.clone() }
    }
}

/// Locks even after a panic: what these mutexes guard are caches, and half an update harms none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
