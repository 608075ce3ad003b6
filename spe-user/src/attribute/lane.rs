//! The join of one CPU's samples with its intervals.

use std::hint::select_unpredictable;
use std::{ptr, slice};

use arrayvec::ArrayVec;

use super::backlog::Backlog;
use super::threads::Threads;
use super::timeline::{Cursor, Timeline};
use super::{Output, Patience};
use crate::model::{CgroupId, Fields, Interval, Origin, Owner, PerfTime, Run, Sample, Tid, Weight};

/// Threads that can have provisional samples on one CPU at a time.
const MAX_PROVISIONAL: usize = 8;

/// Runs that are passed on together.
const RUNS: usize = 64;

/// Where runs are this short on average, every stage guesses their lengths wrong. It is then quicker
/// to pass each sample on as a run of its own.
const SHORT_RUN: usize = 3;

/// What all lanes share.
#[derive(Default)]
pub struct Shared {
    pub threads: Threads,
    pub patience: Patience,
    stand_ins: u64,
}

#[derive(Default)]
pub struct Lane {
    pub timeline: Timeline,
    /// A guess at the owner of the open interval.
    pub running: Owner,
    /// Whether the last interval came with its cgroup, and so may be told of once more.
    awaits_echo: bool,
    origin: Origin,
    /// Samples in the open interval, and any that came behind them.
    waiting: Backlog,
    /// How many of them were already waiting when the last round ended.
    ripe: usize,
    provisional: Vec<Provisional>,
    /// The times of the last samples in the last two intervals. One of them may be damaged.
    passed: [PerfTime; 2],
}

/// Samples of the open interval that were passed on under a stand-in cgroup.
struct Provisional {
    stand_in: CgroupId,
    context: Option<Tid>,
    first: PerfTime,
    last: PerfTime,
}

impl Lane {
    pub fn waiting(&self) -> usize {
        self.waiting.samples().len()
    }

    pub fn close(&mut self, intervals: &[Interval], shared: &mut Shared, out: &mut impl Output) {
        self.running = Owner::default();
        // A source that names its threads says all there is to know of them.
        let is_whole = intervals.first().and_then(|first| first.owner.comm()).is_some();
        if is_whole && self.provisional.is_empty() {
            return self.timeline.push(intervals);
        }
        for interval in intervals {
            let has_cgroup = interval.owner.cgroup().is_some();
            let may_be_echo = std::mem::replace(&mut self.awaits_echo, has_cgroup) && !has_cgroup;
            match interval.owner.task().filter(|task| task.comm.is_none()) {
                None => self.timeline.push(slice::from_ref(interval)),
                // perf tells of one switch twice, and only the first time with the cgroup.
                Some(task) if may_be_echo && self.timeline.extend(task.tid, interval.end) => {
                    continue;
                }
                Some(_) => {
                    let owner = shared.threads.see(interval.end, interval.owner);
                    self.timeline.push(&[Interval { owner, ..*interval }]);
                }
            }
            if !self.provisional.is_empty() {
                self.resolve(&shared.threads, out);
            }
        }
    }

    /// Books the provisional samples that the latest interval has closed.
    fn resolve(&mut self, threads: &Threads, out: &mut impl Output) {
        let Some(closed) = self.timeline.last() else { return };
        self.provisional.retain(|samples| {
            let cgroup = match samples.context {
                _ if closed.end <= samples.first => return true,
                Some(tid) if closed.owner.task().is_some() => {
                    by_context(&self.timeline, threads, tid, samples.last).cgroup()
                }
                _ if closed.end > samples.last => closed.owner.cgroup(),
                // They straddle a switch that was told too late, and cannot be split now.
                _ => None,
            };
            out.resolve(samples.stand_in, cgroup);
            false
        });
    }

    pub fn push(
        &mut self,
        origin: &Origin,
        weight: Weight,
        samples: &[Sample],
        shared: &mut Shared,
        out: &mut impl Output,
    ) {
        self.origin = *origin;
        self.release(0, shared, out);
        let done = if self.waiting() == 0 { self.join(weight, samples, 0, shared, out) } else { 0 };
        self.waiting.push(weight, &samples[done..]);
    }

    /// Forgets the intervals that the trace has passed.
    pub fn trim(&mut self) {
        let passed = self.passed[0].min(self.passed[1]);
        // Timestamps far in the future must not take every interval with them.
        if passed < self.timeline.end() {
            self.timeline.trim(passed);
        }
    }

    pub fn end_round(&mut self, shared: &mut Shared, out: &mut impl Output) {
        // Without a thread, a sample is no evidence of sharing. It does better to wait.
        let has_thread = |sample: &Sample| sample.record.context().or(self.running.tid()).is_some();
        let due = shared.patience == Patience::OneRound
            && self.waiting.samples().first().is_some_and(has_thread);
        self.release(if due { self.ripe } else { 0 }, shared, out);
        self.ripe = self.waiting();
    }

    /// Passes on the waiting samples that can be, and the `overdue` oldest in any case.
    pub fn release(&mut self, overdue: usize, shared: &mut Shared, out: &mut impl Output) {
        let can_go = |first: &Sample| {
            first.time < self.timeline.end() || starts_wild(self.waiting.samples())
        };
        if overdue == 0 && !self.waiting.samples().first().is_some_and(can_go) {
            return;
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        let mut done = 0;
        waiting.offer(|weight, samples| {
            let overdue = overdue.saturating_sub(done).min(samples.len());
            let passed = self.join(weight, samples, overdue, shared, out);
            done += passed;
            passed
        });
        self.waiting = waiting;
        self.ripe = self.ripe.saturating_sub(done);
    }

    /// Gives each open interval its thread's last known cgroup.
    pub fn finish(&mut self, shared: &mut Shared, out: &mut impl Output) {
        self.release(self.waiting(), shared, out);
        for samples in std::mem::take(&mut self.provisional) {
            out.resolve(
                samples.stand_in,
                self.guess(samples.context, samples.last, &shared.threads).cgroup(),
            );
        }
    }

    /// Passes on runs from the front of `samples`, and returns how many samples they held.
    fn join(
        &mut self,
        weight: Weight,
        samples: &[Sample],
        overdue: usize,
        shared: &mut Shared,
        out: &mut impl Output,
    ) -> usize {
        let mut done = 0;
        loop {
            // It stops where time goes back, and may go on from there.
            while let owned @ 1.. = self.join_owned(weight, &samples[done..], out) {
                done += owned;
            }
            let rest = &samples[done..];
            let Some(first) = rest.first() else { return done };
            let (context, open) = (first.record.context(), self.timeline.end());
            let (owner, run) = if first.time < open {
                // The interval is forgotten, or the context packet names another thread.
                let (span, owner) = self.timeline.at(first.time);
                let taskless = owner.filter(|owner| owner.task().is_none());
                let is_alike =
                    |next: &Sample| span.contains(&next.time) && next.record.context() == context;
                let named = |tid| by_context(&self.timeline, &shared.threads, tid, first.time);
                let owner = context.map(named).unwrap_or_default();
                // An exiting task's interval has only its cgroup. One that was lost has none, and
                // the thread may have changed cgroup within it.
                (owner.with_cgroup(taskless.unwrap_or(&owner).cgroup()), prefix(rest, is_alike))
            } else if starts_wild(rest) {
                (context.map(Owner::thread).unwrap_or_default(), &rest[..1])
            } else if done < overdue {
                let is_alike =
                    |next: &Sample| next.time >= open && next.record.context() == context;
                let run = prefix(&samples[done..overdue], is_alike);
                (self.provisional_owner(run, shared, out), run)
            } else {
                return done;
            };
            out.runs(&[Run { origin: &self.origin, owner: &owner, weight, samples: run }]);
            done += run.len();
            self.passed = [self.passed[1], run[run.len() - 1].time];
        }
    }

    /// The usual case of [`Lane::join`]: samples in order, in known intervals, whose context
    /// packets agree.
    fn join_owned(&mut self, weight: Weight, samples: &[Sample], out: &mut impl Output) -> usize {
        let Some((first, last)) = samples.first().zip(samples.last()) else { return 0 };
        match self.timeline.is_busy(first.time, last.time, samples.len() / SHORT_RUN) {
            true => self.join_runs::<1>(weight, samples, out),
            false => self.join_runs::<{ usize::MAX }>(weight, samples, out),
        }
    }

    #[inline(never)]
    fn join_runs<const LONGEST: usize>(
        &mut self,
        weight: Weight,
        samples: &[Sample],
        out: &mut impl Output,
    ) -> usize {
        let (mut cursor, mut rest) = (self.timeline.cursor(samples[0].time), samples);
        let (mut runs, mut previous) = (ArrayVec::<_, RUNS>::new(), ptr::null());
        while let Some((owner, len)) = owned_run(&mut cursor, &rest[..rest.len().min(LONGEST)]) {
            let samples;
            (samples, rest) = rest.split_at(len);
            runs.push(Run { origin: &self.origin, owner, weight, samples });
            let is_new = !ptr::eq(std::mem::replace(&mut previous, owner), owner);
            self.passed = [self.passed[usize::from(is_new)], samples[len - 1].time];
            if runs.is_full() {
                out.runs(&runs);
                runs.clear();
            }
        }
        out.runs(&runs);
        samples.len() - rest.len()
    }

    fn provisional_owner(
        &mut self,
        run: &[Sample],
        shared: &mut Shared,
        out: &mut impl Output,
    ) -> Owner {
        let (context, first, last) =
            (run[0].record.context(), run[0].time, run[run.len() - 1].time);
        let guess = self.guess(context, last, &shared.threads);
        if shared.patience == Patience::UntilFull {
            return guess;
        }
        if let Some(index) = self.provisional.iter().position(|samples| samples.context == context)
        {
            let samples = &mut self.provisional[index];
            if samples.first <= first {
                samples.last = last;
                return guess.with_cgroup(Some(samples.stand_in));
            }
            // Those were from the future, and no interval would ever close them.
            out.resolve(self.provisional.remove(index).stand_in, None);
        }
        if self.provisional.len() == MAX_PROVISIONAL {
            let oldest = self.provisional.remove(0);
            out.resolve(
                oldest.stand_in,
                self.guess(oldest.context, oldest.last, &shared.threads).cgroup(),
            );
        }
        shared.stand_ins += 1;
        let stand_in = CgroupId::stand_in(shared.stand_ins);
        self.provisional.push(Provisional { stand_in, context, first, last });
        guess.with_cgroup(Some(stand_in))
    }

    /// The likeliest owner of a sample in the open interval.
    fn guess(&self, context: Option<Tid>, time: PerfTime, threads: &Threads) -> Owner {
        match context {
            Some(tid) if Some(tid) != self.running.tid() => {
                by_context(&self.timeline, threads, tid, time)
            }
            _ => threads.complete(self.running),
        }
    }
}

/// The owner of the first sample's interval, and how many from there on are that owner's.
#[inline(always)]
fn owned_run<'a>(cursor: &mut Cursor<'a>, samples: &[Sample]) -> Option<(&'a Owner, usize)> {
    let (span, owner) = cursor.advance(samples.first()?.time)?;
    let (start, length) = (span.start.0, span.end.0 - span.start.0);
    let tid = owner.tid().map_or(u64::MAX, |tid| tid.0.into());
    let is_owned = |Sample { record, time, .. }: &&Sample| {
        // Context packets may come and go at random, so they are not branched on.
        let named = select_unpredictable(record.has(Fields::CONTEXT), record.context.into(), tid);
        time.0.wrapping_sub(start) < length && named == tid
    };
    let len = samples.iter().take_while(is_owned).count();
    (len > 0).then_some((owner, len))
}

/// The owner of a sample whose context packet names `tid`.
fn by_context(timeline: &Timeline, threads: &Threads, tid: Tid, time: PerfTime) -> Owner {
    threads.complete(timeline.nearest(tid, time).unwrap_or(Owner::thread(tid)))
}

/// Whether the first sample is later than the last two, so that its timestamp must be damaged.
/// Waiting for its interval would hold up all behind it.
fn starts_wild(samples: &[Sample]) -> bool {
    let [first, rest @ ..] = samples else { return false };
    !rest.is_empty() && rest.iter().rev().take(2).all(|later| later.time < first.time)
}

/// The first sample, and those behind it that are `alike`.
#[inline]
pub fn prefix(samples: &[Sample], alike: impl Fn(&Sample) -> bool) -> &[Sample] {
    &samples[..1 + samples[1..].iter().take_while(|sample| alike(sample)).count()]
}
