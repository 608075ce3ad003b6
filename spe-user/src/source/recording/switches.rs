//! Turns a recording's switches into intervals.
//!
//! perf writes one CPU's records after another's, so intervals are yielded in batches. Whoever
//! yields trace, a round or news of a thread calls [`Switches::flush`] first.

use super::attrs::Stamp;
use crate::model::{CgroupId, Cpu, Input, Interval, Owner, PerfTime, Pid, Sink, Task, Tid};

const BATCH: usize = 64;

pub struct Switches {
    cpus: Box<[CpuState]>,
    /// The CPU whose news is held back: its intervals, and whether a task has started since.
    cpu: Cpu,
    intervals: Vec<Interval>,
    has_started: bool,
}

#[derive(Clone, Copy, Default)]
struct CpuState {
    running: Option<Ids>,
    /// Records were dropped since the last switch.
    lost: bool,
    is_heard_of: bool,
}

/// A pid and a tid, either of which may be all ones for none.
pub type Ids = (u32, u32);

fn known(ids: Option<Ids>) -> Option<Ids> {
    ids.filter(|&(_, tid)| tid != u32::MAX)
}

pub fn task(ids: Ids) -> Option<Task> {
    let (pid, tid) = known(Some(ids))?;
    Some(Task { tid: Tid(tid), pid: (pid != u32::MAX).then_some(Pid(pid)), comm: None })
}

impl Switches {
    pub fn new() -> Self {
        let cpus = vec![CpuState::default(); Cpu::LIMIT as usize].into();
        Self { cpus, cpu: Cpu(0), intervals: Vec::new(), has_started: false }
    }

    /// A CPU-wide switch has two records, each stamped by one side and naming the `other`.
    #[inline]
    pub fn switch(&mut self, out: bool, stamp: Stamp, other: Option<Ids>, sink: &mut dyn Sink) {
        let Some(cpu) = stamp.cpu else { return };
        if out {
            self.close(stamp, None, sink);
            return self.run(cpu, other, sink);
        }
        let CpuState { running, lost, .. } = self.cpus[cpu.index()];
        if running != known(stamp.ids) || lost {
            // The record of the outgoing side is missing. A traced thread that exits leaves none.
            if other.or(running).is_some() || lost {
                self.close(Stamp { ids: other, ..stamp }, None, sink);
            }
            self.run(cpu, stamp.ids, sink);
        }
    }

    #[inline(always)]
    pub fn close(&mut self, stamp: Stamp, cgroup: Option<CgroupId>, sink: &mut dyn Sink) {
        let (Some(cpu), Some(end)) = (stamp.cpu, stamp.time) else { return };
        self.turn_to(cpu, sink);
        let state = &mut self.cpus[cpu.index()];
        if std::mem::take(&mut state.lost) {
            self.intervals.push(Interval { end, owner: Owner::default() });
        }
        let task = known(stamp.ids).or(state.running).and_then(task);
        // An exiting task has no ids, and its switch may be told of again.
        if known(stamp.ids).is_some() {
            state.running = None;
        }
        self.intervals.push(Interval { end, owner: Owner::new(task, cgroup) });
        self.has_started = false;
    }

    #[inline]
    fn run(&mut self, cpu: Cpu, ids: Option<Ids>, sink: &mut dyn Sink) {
        self.turn_to(cpu, sink);
        let state = &mut self.cpus[cpu.index()];
        (state.running, state.is_heard_of, self.has_started) = (known(ids), true, true);
    }

    /// Takes the thread that an AUXTRACE record names, for want of anything better.
    pub fn assume(&mut self, cpu: Cpu, tid: Tid, sink: &mut dyn Sink) {
        if !self.cpus[cpu.index()].is_heard_of {
            self.run(cpu, Some((u32::MAX, tid.0)), sink);
        }
    }

    pub fn lose(&mut self, cpu: Cpu, sink: &mut dyn Sink) {
        self.cpus[cpu.index()].lost = true;
        self.run(cpu, None, sink);
    }

    /// Gives up on every CPU that has been heard of, and on at least this many.
    pub fn lose_all(&mut self, cpus: usize, sink: &mut dyn Sink) {
        self.flush(sink);
        let known =
            self.cpus.iter().rposition(|cpu| cpu.running.is_some()).map_or(0, |last| last + 1);
        let for_ever = [Interval { end: PerfTime::MAX, owner: Owner::default() }];
        for cpu in 0..known.max(cpus) as u32 {
            sink.accept(Input::Intervals(Cpu(cpu), &for_ever));
        }
    }

    #[inline]
    fn turn_to(&mut self, cpu: Cpu, sink: &mut dyn Sink) {
        if cpu != self.cpu || self.intervals.len() >= BATCH {
            self.flush(sink);
            self.cpu = cpu;
        }
    }

    #[inline(never)]
    pub fn flush(&mut self, sink: &mut dyn Sink) {
        if !self.intervals.is_empty() {
            sink.accept(Input::Intervals(self.cpu, &self.intervals));
            self.intervals.clear();
        }
        if std::mem::take(&mut self.has_started) {
            let task = self.cpus[self.cpu.index()].running.and_then(task);
            sink.accept(Input::Running(self.cpu, Owner::new(task, None)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_that_restarts_ends_no_interval_of_a_thread_that_has_left() {
        let mut ended = Vec::new();
        let sink = &mut |input: Input<'_>| {
            if let Input::Intervals(_, intervals) = input {
                ended.extend(intervals.iter().map(|it| (it.end.0, it.owner.tid().unwrap().0)));
            }
        };
        let at = |time, tid| Stamp {
            ids: Some((tid, tid)),
            time: Some(PerfTime(time)),
            cpu: Some(Cpu(0)),
        };
        // With `--no-switch-events`, only the trace's starts and the samples of switches come.
        let mut switches = Switches::new();
        switches.switch(false, at(10, 7), None, sink);
        switches.close(at(20, 7), None, sink);
        switches.switch(false, at(30, 8), None, sink);
        switches.close(at(40, 8), None, sink);
        switches.flush(sink);
        assert_eq!(ended, [(20, 7), (40, 8)]);
    }
}
