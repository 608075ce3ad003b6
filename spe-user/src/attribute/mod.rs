//! Who ran on this CPU then: a join, on time, of samples with intervals.
//!
//! An interval is known only once it has ended, so the samples of the open interval wait. Those
//! that cannot wait any longer are passed on under a stand-in cgroup, which is resolved when the
//! interval ends. A context packet wins over the timeline. No sample is ever dropped.

mod backlog;
mod lane;
#[cfg(test)]
mod tests;
mod threads;
mod timeline;

use crate::model::{
    CgroupId, Cpu, Interval, Origin, Owner, PerfTime, Run, Sample, Task, ThreadEvent, Weight,
};
use lane::{Lane, Shared, prefix};

/// Samples that may wait, on all CPUs together.
const MAX_WAITING: usize = 1 << 18;

/// Intervals that may wait for their trace, on all CPUs together.
const MAX_INTERVALS: usize = 1 << 20;

pub trait Output {
    /// On a busy host a run is often one sample, so they come several at a time.
    fn runs(&mut self, runs: &[Run<'_>]);

    /// The samples under `stand_in` belong to `cgroup`. No more will come under it.
    fn resolve(&mut self, stand_in: CgroupId, cgroup: Option<CgroupId>);
}

/// How long samples wait for their interval to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Patience {
    /// Then they take a stand-in cgroup.
    #[default]
    OneRound,
    /// Until there is no more room. Then they take their thread's last known cgroup.
    UntilFull,
}

pub struct Attributor {
    lanes: Vec<Lane>,
    shared: Shared,
    /// Upper bounds, which are made exact when they reach their limits.
    waiting: usize,
    intervals: usize,
    forgotten: u64,
}

impl Attributor {
    pub fn new(patience: Patience) -> Self {
        let mut shared = Shared::default();
        shared.patience = patience;
        Self { lanes: Vec::new(), shared, waiting: 0, intervals: 0, forgotten: 0 }
    }

    pub fn intervals(&mut self, cpu: Cpu, intervals: &[Interval], out: &mut impl Output) {
        lane(&mut self.lanes, cpu).close(intervals, &mut self.shared, out);
        self.intervals += intervals.len();
        if self.intervals > MAX_INTERVALS {
            self.shed_intervals(out);
        }
    }

    pub fn running(&mut self, cpu: Cpu, owner: Owner) {
        lane(&mut self.lanes, cpu).running = owner;
    }

    pub fn thread(&mut self, time: PerfTime, event: ThreadEvent) {
        self.shared.threads.note(time, event);
    }

    /// Attributes samples by their CPU's intervals.
    pub fn samples(
        &mut self,
        cpu: Cpu,
        origin: &Origin,
        weight: Weight,
        samples: &[Sample],
        out: &mut impl Output,
    ) {
        let lane = lane(&mut self.lanes, cpu);
        lane.push(origin, weight, samples, &mut self.shared, out);
        self.waiting += lane.waiting().min(samples.len());
        if self.waiting > MAX_WAITING {
            self.shed_samples(out);
        }
    }

    /// Attributes samples to `owner`, unless their context packets say otherwise.
    pub fn samples_of(
        &mut self,
        owner: Owner,
        origin: &Origin,
        weight: Weight,
        mut samples: &[Sample],
        out: &mut impl Output,
    ) {
        while let Some(first) = samples.first() {
            let thread = |sample: &Sample| sample.record.context().or(owner.tid());
            let run = prefix(samples, |next| thread(next) == thread(first));
            let other = thread(first).filter(|&tid| Some(tid) != owner.tid());
            let owner = self.shared.threads.complete(other.map_or(owner, Owner::thread));
            out.runs(&[Run { origin, owner: &owner, weight, samples: run }]);
            samples = &samples[run.len()..];
        }
    }

    pub fn end_chunk(&mut self, cpu: Cpu) {
        lane(&mut self.lanes, cpu).trim();
    }

    /// Ends a round. No sample from before the `horizon` is still to come.
    pub fn end_round(&mut self, horizon: Option<PerfTime>, out: &mut impl Output) {
        self.shared.threads.settle();
        for lane in &mut self.lanes {
            lane.end_round(&mut self.shared, out);
            match horizon {
                Some(horizon) => lane.timeline.trim(horizon),
                None => lane.trim(),
            }
        }
    }

    /// Passes on all that still waits.
    pub fn finish(&mut self, out: &mut impl Output) {
        self.shared.threads.settle();
        self.lanes.iter_mut().for_each(|lane| lane.finish(&mut self.shared, out));
    }

    /// Fills in what `task` lacks, from all that has been said of it so far.
    pub fn complete(&self, task: Task) -> Task {
        self.shared.threads.complete(Owner::new(Some(task), None)).task().unwrap_or(task)
    }

    /// The intervals that were dropped for lack of room before their trace came.
    pub fn forgotten(&self) -> u64 {
        self.forgotten
    }

    #[cold]
    fn shed_samples(&mut self, out: &mut impl Output) {
        self.lanes.iter_mut().for_each(|lane| lane.release(0, &mut self.shared, out));
        let total = |lanes: &[Lane]| lanes.iter().map(Lane::waiting).sum::<usize>();
        if total(&self.lanes) > MAX_WAITING / 4 * 3 {
            // The newest are the ones whose switches may still be on their way.
            self.lanes
                .iter_mut()
                .for_each(|lane| lane.release(lane.waiting() / 2, &mut self.shared, out));
        }
        self.waiting = total(&self.lanes);
    }

    #[cold]
    fn shed_intervals(&mut self, out: &mut impl Output) {
        let total = |lanes: &[Lane]| lanes.iter().map(|lane| lane.timeline.len()).sum::<usize>();
        if total(&self.lanes) > MAX_INTERVALS / 4 * 3 {
            for lane in &mut self.lanes {
                lane.release(0, &mut self.shared, out);
                let oldest = lane.timeline.len() / 2;
                lane.timeline.forget(oldest);
                self.forgotten += oldest as u64;
            }
        }
        self.intervals = total(&self.lanes);
    }
}

#[inline]
fn lane(lanes: &mut Vec<Lane>, cpu: Cpu) -> &mut Lane {
    if lanes.len() <= cpu.index() {
        lanes.resize_with(cpu.index() + 1, Lane::default);
    }
    &mut lanes[cpu.index()]
}
