//! The way of a sample into the [`Detector`].

use crate::model::{Cost, Marks, Owner, Run, Sample, Verdict};

use super::geometry::LineKey;
use super::picks::Picks;
use super::touch::{Taker, Touch};
use super::{Address, Detector, Line, LineSize, Newcomer, Span, Stray, Tally, rejudge};

impl Detector {
    /// Takes in runs, and has each contended load booked under its line's verdict.
    #[inline(never)]
    pub fn observe(&mut self, runs: &[Run<'_>], mut book: impl FnMut(&Owner, Verdict, Cost)) {
        let mut track = |detector: &mut Self, sample: &Sample, run: &Run<'_>| {
            if let Some(verdict) = detector.track(sample, run) {
                book(run.owner, verdict, sample.cost(run.weight));
            }
        };
        let size = self.size;
        // On a busy host most runs are one sample. A series of those is taken like one long run.
        for runs in runs.chunk_by(|a, b| a.samples.len() == 1 && b.samples.len() == 1) {
            runs.iter().for_each(|run| self.recent.meet(run.owner));
            match runs {
                _ if self.recent.wants_reads() => {
                    runs.iter().for_each(|run| self.take_each(run, &mut track));
                }
                [run] => {
                    self.sift(run.samples, |it| (it, run), describer(run, size), &mut track);
                }
                _ => {
                    let describe = |run: &Run<'_>| describer(run, size)(&run.samples[0]);
                    self.sift(runs, |run| (&run.samples[0], run), describe, &mut track);
                }
            }
        }
    }

    #[inline]
    fn take_each(&mut self, run: &Run<'_>, track: &mut impl FnMut(&mut Self, &Sample, &Run<'_>)) {
        let describe = describer(run, self.size);
        for sample in run.samples {
            match self.is_notable(sample) {
                true => track(self, sample, run),
                false => self.recent.push(describe(sample), sample.class),
            }
        }
    }

    /// Takes the notable samples and the writes. Which those are is random, so sorting them out
    /// first spares a wrong guess on each.
    #[inline(always)]
    fn sift<'a, T>(
        &mut self,
        items: &'a [T],
        open: impl Fn(&'a T) -> (&'a Sample, &'a Run<'a>),
        describe: impl Fn(&T) -> (LineKey, Touch),
        track: &mut impl FnMut(&mut Self, &Sample, &Run<'_>),
    ) {
        for items in items.chunks(Picks::ROOM) {
            let [mut writes, mut notable] = [Picks::default(); 2];
            for (sample, _) in items.iter().rev().map(&open) {
                notable.offer(self.is_notable(sample));
                writes.offer(sample.class.is(Marks::WRITES));
            }
            // Remembering comes first, so that a line which warms up here recalls them all.
            self.recent.push_writes(writes.without(notable).map(|at| describe(&items[at])));
            notable.map(|at| open(&items[at])).for_each(|(sample, run)| track(self, sample, run));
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
    fn track(&mut self, sample: &Sample, run: &Run<'_>) -> Option<Verdict> {
        let (key, touch) = describer(run, self.size)(sample);
        let (class, owner, tally) = (sample.class, run.owner, Tally::of(sample, run.weight));
        let (is_contended, is_located) = (class.is(Marks::CONTENDED), class.is(Marks::LOCATED));
        // Until its second contended load, a line's other samples wait in `recent`.
        let takes_it =
            |line: &&mut Box<Line>| is_located && (line.followed.is_some() || is_contended);
        let Some(line) = self.table.lines.get_mut(&key).filter(takes_it) else {
            if is_contended && is_located && self.table.admits(key, self.span) {
                let physical = sample.record.pa().filter(|_| sample.record.is_physical());
                let physical = physical.map(|pa| self.size.base(pa));
                let address = address_of(sample, owner, self.size);
                self.table.insert(key, Line::new(address, physical, sample.time));
                return self.track(sample, run);
            }
            if is_contended {
                self.strays.add(Stray::of(sample, owner), tally.into());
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
                // A line that comes back would fill the table again at once, and go again.
                if !self.table.door.has_evicted(key) {
                    let oldest = self.span.oldest(sample.time);
                    let earlier = self.recent.find(key).filter(|(touch, _)| touch.time() >= oldest);
                    line.recall(earlier, depth, &mut self.table.bytes);
                }
            }
            line.note_contention(sample.time, address_of(sample, owner, self.size));
            if !line.announced && self.span == Span::Recent && line.is_candidate() {
                line.announced = true;
                let unknown = line.code().filter(|code| !self.instructions.contains_key(code));
                self.newcomers.extend(unknown.map(Newcomer::Code));
                self.newcomers.push(Newcomer::Data(line.address));
            }
            if line.is_due() {
                let (before, was_stale) = (line.judgement.verdict, line.stale);
                rejudge(line, &self.instructions, self.size);
                // Some CPUs of this round are still to come, and may tell otherwise.
                line.stale = was_stale || line.judgement.verdict != before;
            }
            if !is_listed {
                self.table.bytes += line.add_missing(Stray::of(sample, owner), tally.into());
            }
        }
        let verdict = is_contended.then_some(line.judgement.verdict);
        if is_warming {
            self.table.follow(key, self.table.filter.hint(&sample.record));
        }
        if self.table.is_full() {
            self.table.make_room(|line| self.strays.add_line(line));
        }
        verdict
    }
}

/// Returns a function from each sample of a run to its line, and what it did there.
#[inline]
fn describer(run: &Run<'_>, size: LineSize) -> impl Fn(&Sample) -> (LineKey, Touch) + use<> {
    let space = LineKey::space(run.owner.pid());
    let taker = Taker::new(run.owner.tid(), run.origin.cpu);
    move |sample| (LineKey::of(&sample.record, space, size), Touch::new(sample, taker, size))
}

fn address_of(sample: &Sample, owner: &Owner, size: LineSize) -> Address {
    let va = size.base(sample.record.va().unwrap_or_default());
    Address::new(owner.pid(), va)
}
