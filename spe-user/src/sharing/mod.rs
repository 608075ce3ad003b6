//! Tells false sharing from true sharing, in bounded memory. It does no I/O and reads no clock.
//!
//! ```text
//! sample ─┬─ untracked line ──> recent ──┐ on the line's second contended load
//!         └─ tracked line ────> table <──┘
//!                                 └──> timeline ──> turns, fields ──> usage ──> judge
//! ```

mod circles;
mod door;
mod fields;
mod filter;
mod geometry;
mod instruction;
mod judge;
mod line;
mod listing;
mod locks;
mod observe;
mod party;
mod picks;
mod ranking;
mod recent;
mod seats;
mod strays;
mod table;
mod tally;
mod tenants;
#[cfg(test)]
pub mod tests;
mod timeline;
mod touch;
mod turns;
mod usage;
mod width;

use std::time::Duration;

use crate::model::{Comm, PerfTime, Task};

pub use geometry::{Bytes, LineSize};
pub use instruction::{Instruction, Instructions, Width};
pub use judge::{Doubt, Judgement, is_major};
pub use line::{Address, Line};
pub use party::{Access, Actor, Party};
pub use strays::{Stray, Strays};
pub use tally::Tally;
pub use width::Ruler;

use recent::Recent;
use table::Table;

/// The time that verdicts cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// The last five to ten minutes.
    Recent,
    WholeInput,
}

impl Span {
    /// The time of the oldest sample that a newly tracked line takes over.
    fn oldest(self, now: PerfTime) -> PerfTime {
        match self {
            Self::Recent => PerfTime(now.0.saturating_sub(nanoseconds(EPOCH))),
            Self::WholeInput => PerfTime(0),
        }
    }
}

/// Evidence lasts for the rest of its epoch and the next one.
const EPOCH: Duration = Duration::from_secs(300);
/// The shortest silence after which a line is forgotten, or a thread gives up its seat.
const MIN_SILENCE: Duration = Duration::from_secs(30);
/// The silence is longer where this many of the usual gaps between samples are.
const PATIENT_GAPS: u64 = 20;
/// How often silent lines are looked for, and slowly changing ones judged again.
const SWEEP: Duration = Duration::from_secs(5);
/// How often a slowly changing line is judged again once it has a verdict.
const APPEAL: Duration = Duration::from_secs(30);

/// A line that has just become a candidate for a verdict, or an unmeasured instruction of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Newcomer {
    Code(Address),
    Data(Address),
}

pub struct Detector {
    size: LineSize,
    span: Span,
    table: Table,
    recent: Recent,
    strays: Strays,
    instructions: Instructions,
    newcomers: Vec<Newcomer>,
    epoch: Option<PerfTime>,
    swept: PerfTime,
    appealed: PerfTime,
}

impl Detector {
    pub fn new(size: LineSize, span: Span) -> Self {
        // A file's evidence does not age, and cannot be made up for by waiting.
        let budget = match span {
            Span::Recent => 8 << 20,
            Span::WholeInput => 24 << 20,
        };
        Self {
            size,
            span,
            table: Table::new(size, budget),
            recent: Recent::new(span),
            strays: Strays::default(),
            instructions: Instructions::default(),
            newcomers: Vec::new(),
            epoch: None,
            swept: PerfTime(0),
            appealed: PerfTime(0),
        }
    }

    /// Lets evidence age, now that every sample from before `horizon` has been seen. Each call
    /// also renews the allowance of remembered reads, so make one after each flush.
    pub fn advance(&mut self, horizon: PerfTime) {
        let since = |time: PerfTime| horizon.0.saturating_sub(time.0);
        if self.span == Span::WholeInput {
            return;
        }
        self.recent.want_reads();
        if since(self.swept) < nanoseconds(SWEEP) {
            return;
        }
        self.swept = horizon;
        let began = *self.epoch.get_or_insert(horizon);
        let new_epoch = since(began) >= nanoseconds(EPOCH);
        if new_epoch {
            self.epoch = Some(horizon);
            self.strays.age();
        }
        let hears_appeals = since(self.appealed) >= nanoseconds(APPEAL);
        if hears_appeals {
            self.appealed = horizon;
        }
        let frees_all =
            self.table.is_nearly_full() && seats::many_are_idle(self.followed(), horizon);
        self.table.retain(|line| {
            if new_epoch {
                line.age(began, horizon);
            }
            if frees_all || !seats::has_room(&line.parties, false) {
                line.free_seats(horizon);
            }
            let is_open = line.is_candidate() && (hears_appeals || !line.has_verdict());
            line.stale |= new_epoch || (is_open && line.has_grown(8));
            since(line.last_contended) < patience(line)
        });
    }

    /// Judges the lines whose evidence has changed enough to matter. For a whole input, any has.
    pub fn review(&mut self) {
        self.table.for_each_followed(|line| {
            let parts = match self.span {
                Span::Recent if line.has_verdict() => 1,
                Span::Recent => 4,
                Span::WholeInput => u64::MAX,
            };
            let is_contended = line.tally.total().contended >= judge::MIN_CONTENDED;
            if line.stale || (is_contended && line.has_grown(parts)) {
                rejudge(line, &self.instructions, self.size);
            }
        });
    }

    /// The instructions on candidate lines that have not been looked up.
    pub fn unmeasured(&self) -> Vec<Address> {
        let code = self.candidates().flat_map(Line::code);
        let mut code: Vec<_> = code.filter(|code| !self.instructions.contains_key(code)).collect();
        code.sort_unstable();
        code.dedup();
        code
    }

    /// Takes instructions, and forgets those that no line refers to any more.
    pub fn learn(&mut self, learned: Instructions) {
        let known = std::mem::take(&mut self.instructions);
        self.instructions.reserve(known.len());
        self.table.for_each_followed(|line| {
            if !line.is_candidate() {
                return;
            }
            let mut stale = false;
            for code in line.code() {
                stale |= learned.get(&code).is_some_and(|it| it.width.is_some());
                if let Some(&instruction) = learned.get(&code).or(known.get(&code)) {
                    self.instructions.insert(code, instruction);
                }
            }
            line.stale |= stale;
        });
    }

    /// Asks for the names of the threads that have none.
    pub fn name_threads(&mut self, name: impl Fn(Task) -> Option<Comm>) {
        for Party { task, .. } in self.table.lines.values_mut().flat_map(|line| &mut line.parties) {
            task.comm = task.comm.or_else(|| name(*task));
        }
    }

    pub fn take_newcomers(&mut self) -> impl Iterator<Item = Newcomer> {
        self.newcomers.drain(..)
    }

    pub fn has_newcomers(&self) -> bool {
        !self.newcomers.is_empty()
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.table.lines.values().map(|line| &**line)
    }

    /// The lines that have had two contended loads. No other is a candidate, or has a verdict.
    pub fn followed(&self) -> impl Iterator<Item = &Line> {
        self.table.followed()
    }

    /// The lines with enough contention for a verdict to be possible.
    pub fn candidates(&self) -> impl Iterator<Item = &Line> {
        self.followed().filter(|line| line.is_candidate())
    }

    pub fn judged(&self) -> impl Iterator<Item = &Line> {
        self.followed().filter(|line| line.has_verdict())
    }

    pub fn line_size(&self) -> LineSize {
        self.size
    }

    /// The contended loads that neither a line's parties nor its verdict account for.
    pub fn strays(&self) -> Strays {
        let mut strays = self.strays.clone();
        self.lines().filter(|line| !line.has_verdict()).for_each(|line| strays.add_missing(line));
        strays
    }

    pub fn instructions(&self) -> &Instructions {
        &self.instructions
    }
}

fn rejudge(line: &mut Line, instructions: &Instructions, size: LineSize) {
    line.judgement = judge::judge(line, instructions, size);
    line.judged_at = line.tally.total().samples;
    line.stale = false;
}

/// How long a line may go without a contended load.
fn patience(line: &Line) -> u64 {
    let gaps = line.tally.total().contended.saturating_sub(1);
    let usual = (line.last_contended.0 - line.first_contended.0).checked_div(gaps);
    let patience = usual.map_or(u64::MAX, |gap| gap.saturating_mul(PATIENT_GAPS));
    patience.clamp(nanoseconds(MIN_SILENCE), nanoseconds(EPOCH))
}

const fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
