//! Tells false sharing from true sharing, in bounded memory. It does no I/O and reads no clock.
//!
//! ```text
//! sample ─┬─ untracked line ──> recent ──┐ on the line's second contended load
//!         └─ tracked line ────> table <──┘
//!                                 └──> timeline ──> turns, fields ──> judge
//! ```

mod fields;
mod filter;
mod geometry;
mod judge;
mod line;
mod picks;
mod recent;
mod strays;
mod table;
mod tally;
#[cfg(test)]
pub mod tests;
mod timeline;
mod touch;
mod turns;
mod width;

use std::time::Duration;

use crate::model::{Cost, Marks, Owner, PerfTime, Run, Sample, Verdict};

pub use geometry::{Bytes, LineSize};
pub use judge::Doubt;
pub use line::{Access, Actor, Address, Line, Party};
pub use strays::{Stray, Strays};
pub use tally::Tally;
pub use width::{Ruler, Width, Widths};

use geometry::LineKey;
use picks::Picks;
use recent::Recent;
use table::Table;
use touch::{Taker, Touch};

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
/// The shortest silence after which a line is forgotten.
const MIN_SILENCE: Duration = Duration::from_secs(30);
/// How often silent lines are looked for, and slowly changing ones judged again.
const SWEEP: Duration = Duration::from_secs(5);

pub struct Detector {
    size: LineSize,
    span: Span,
    table: Table,
    recent: Recent,
    strays: Strays,
    widths: Widths,
    /// The lines that have just become candidates for a verdict, and their unmeasured code.
    newcomers: Vec<Address>,
    epoch: Option<PerfTime>,
    swept: PerfTime,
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
            widths: Widths::default(),
            newcomers: Vec::new(),
            epoch: None,
            swept: PerfTime(0),
        }
    }

    /// Takes in runs, and has each contended load booked under its line's verdict.
    #[inline(never)]
    pub fn observe(&mut self, runs: &[Run<'_>], mut book: impl FnMut(&Owner, Verdict, Cost)) {
        for run in runs {
            self.recent.meet(run.owner);
            let describe = describer(run, self.size);
            let mut track = |detector: &mut Self, sample: &Sample| {
                if let Some(verdict) = detector.track(describe(sample), sample, run) {
                    book(run.owner, verdict, sample.cost(run.weight));
                }
            };
            if self.recent.wants_reads() {
                for sample in run.samples {
                    match self.is_notable(sample) {
                        true => track(self, sample),
                        false => self.recent.push(describe(sample), sample.class),
                    }
                }
                continue;
            }
            // Whether a sample writes is random. Sorting them first spares a wrong guess on each.
            for samples in run.samples.chunks(Picks::ROOM) {
                let [mut writes, mut notable] = [Picks::default(); 2];
                for sample in samples.iter().rev() {
                    notable.offer(self.is_notable(sample));
                    writes.offer(sample.class.is(Marks::WRITES));
                }
                // Remembering comes first, so that a line which warms up here recalls them all.
                self.recent.push_writes(writes.without(notable).map(|at| describe(&samples[at])));
                notable.for_each(|at| track(self, &samples[at]));
            }
        }
    }

    /// Whether a sample may matter to a line now. The others are only to be remembered.
    #[inline]
    fn is_notable(&self, sample: &Sample) -> bool {
        sample.class.is(Marks::CONTENDED) | self.table.filter.may_hold(&sample.record)
    }

    /// Adds a sample to its line, if that is tracked or should be. Returns the verdict on a
    /// contended load.
    #[inline(never)]
    fn track(
        &mut self,
        (key, touch): (LineKey, Touch),
        sample: &Sample,
        run: &Run<'_>,
    ) -> Option<Verdict> {
        let (class, owner, tally) = (sample.class, run.owner, Tally::of(sample, run.weight));
        let (is_contended, is_located) = (class.is(Marks::CONTENDED), class.is(Marks::LOCATED));
        // Until its second contended load, a line's other samples wait in `recent`.
        let takes_it =
            |line: &&mut Box<Line>| is_located && (line.followed.is_some() || is_contended);
        let Some(line) = self.table.lines.get_mut(&key).filter(takes_it) else {
            if is_contended && is_located && self.table.admits(key) {
                let physical = sample.record.pa().map(|pa| self.size.base(pa));
                let address = address_of(sample, owner, self.size);
                self.table.insert(key, Line::new(address, physical, sample.time));
                return self.track((key, touch), sample, run);
            }
            if is_contended {
                self.strays.add_sample(sample, owner, tally);
            }
            self.recent.push((key, touch), class);
            return is_contended.then_some(Verdict::Undetermined);
        };
        let depth = self.table.depth;
        let is_listed = line.add(&touch, tally, owner, depth, &mut self.table.bytes);
        let is_warming =
            is_contended && line.followed.is_none() && line.tally.total().contended > 1;
        if is_contended {
            // Most lines never have a second contended load, and are spared the search.
            if is_warming {
                line.followed = Some(self.table.filter.hint(&sample.record));
                let oldest = self.span.oldest(sample.time);
                let earlier = self.recent.find(key).filter(|(touch, _)| touch.time() >= oldest);
                line.recall(earlier, depth, &mut self.table.bytes);
            }
            line.note_contention(sample.time, address_of(sample, owner, self.size));
            if line.is_due() {
                if line.judged_at == 0 && self.span == Span::Recent {
                    let code = line.accesses().map(|(party, access)| party.code(access));
                    self.newcomers.extend(code.filter(|code| !self.widths.contains_key(code)));
                    self.newcomers.push(line.address);
                }
                rejudge(line, &self.widths, self.size);
            }
            if !is_listed && line.judgement.verdict == Verdict::Undetermined {
                self.strays.add_sample(sample, owner, tally);
            }
        }
        let verdict = is_contended.then_some(line.judgement.verdict);
        if is_warming {
            self.table.follow(self.table.filter.hint(&sample.record));
        }
        if self.table.is_full() {
            self.table.make_room(|line| self.strays.add_line(line));
        }
        verdict
    }

    /// Lets evidence age, now that every sample from before `horizon` has been seen.
    pub fn advance(&mut self, horizon: PerfTime) {
        let since = |time: PerfTime| horizon.0.saturating_sub(time.0);
        if self.span == Span::WholeInput || since(self.swept) < nanoseconds(SWEEP) {
            return;
        }
        self.swept = horizon;
        let began = *self.epoch.get_or_insert(horizon);
        let new_epoch = since(began) >= nanoseconds(EPOCH);
        if new_epoch {
            self.epoch = Some(horizon);
            self.strays.age();
        }
        self.table.retain(|line| {
            if new_epoch {
                line.age(began);
            }
            line.stale |= new_epoch || (line.is_candidate() && line.has_grown(8));
            since(line.last_contended) < patience(line)
        });
    }

    /// Judges the lines whose evidence has changed enough to matter. For a whole input, any has.
    pub fn review(&mut self) {
        let parts = if self.span == Span::Recent { 4 } else { u64::MAX };
        for line in self.table.lines.values_mut() {
            let is_contended = line.tally.total().contended >= judge::MIN_CONTENDED;
            if line.stale || (is_contended && line.has_grown(parts)) {
                rejudge(line, &self.widths, self.size);
            }
        }
    }

    /// The instructions on candidate lines whose widths have not been looked up.
    pub fn unmeasured(&self) -> Vec<Address> {
        let accesses = self.lines().filter(|line| line.is_candidate()).flat_map(Line::accesses);
        let mut code: Vec<_> = accesses
            .map(|(party, access)| party.code(access))
            .filter(|code| !self.widths.contains_key(code))
            .collect();
        code.sort_unstable();
        code.dedup();
        code
    }

    /// Takes widths, and forgets those of instructions that no line refers to any more.
    pub fn learn(&mut self, learned: Widths) {
        let known = std::mem::take(&mut self.widths);
        for line in self.table.lines.values_mut().filter(|line| line.is_candidate()) {
            let mut stale = false;
            for code in line.accesses().map(|(party, access)| party.code(access)) {
                stale |= learned.get(&code).is_some_and(Option::is_some);
                if let Some(&width) = learned.get(&code).or(known.get(&code)) {
                    self.widths.insert(code, width);
                }
            }
            line.stale |= stale;
        }
    }

    pub fn take_newcomers(&mut self) -> impl Iterator<Item = Address> {
        self.newcomers.drain(..)
    }

    pub fn has_newcomers(&self) -> bool {
        !self.newcomers.is_empty()
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.table.lines.values().map(|line| &**line)
    }

    pub fn line_size(&self) -> LineSize {
        self.size
    }

    pub fn strays(&self) -> &Strays {
        &self.strays
    }

    pub fn widths(&self) -> &Widths {
        &self.widths
    }
}

/// Returns a function from each sample of a run to its line, and what it did there.
#[inline]
fn describer(run: &Run<'_>, size: LineSize) -> impl Fn(&Sample) -> (LineKey, Touch) + use<> {
    let space = LineKey::space(run.owner.task.and_then(|task| task.pid));
    let taker = Taker::new(run.owner.tid(), run.origin.cpu);
    move |sample| (LineKey::of(&sample.record, space, size), Touch::new(sample, taker, size))
}

fn address_of(sample: &Sample, owner: &Owner, size: LineSize) -> Address {
    let va = size.base(sample.record.va().unwrap_or_default());
    Address::new(owner.task.and_then(|task| task.pid), va)
}

fn rejudge(line: &mut Line, widths: &Widths, size: LineSize) {
    line.judgement = judge::judge(line, widths, size);
    line.judged_at = line.tally.total().samples;
    line.stale = false;
}

/// How long a line may go without a contended load: twenty of its usual gaps, within limits.
fn patience(line: &Line) -> u64 {
    let gaps = line.tally.total().contended.saturating_sub(1);
    let usual = (line.last_contended.0 - line.first_contended.0).checked_div(gaps);
    let patience = usual.map_or(u64::MAX, |gap| gap.saturating_mul(20));
    patience.clamp(nanoseconds(MIN_SILENCE), nanoseconds(EPOCH))
}

const fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
