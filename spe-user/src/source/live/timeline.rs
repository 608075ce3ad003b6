//! Turns the bytes of one CPU's ring of switches into intervals. It does no I/O.
//!
//! The body of a `PERF_RECORD_SAMPLE`, where the brackets are optional:
//!
//! ```text
//! | time: 8 | size: 4 | Switch: 32 | [readings: 8 each] | padding: 4 | [v1 cgroup: 8] |
//! ```

use std::hint::select_unpredictable;
use std::time::Duration;

use perf_event_open_sys::bindings::{PERF_RECORD_CGROUP, PERF_RECORD_LOST, PERF_RECORD_SAMPLE};
use spe_common::Switch;

use super::meter::Meter;
use super::ring::{Records, field};
use crate::model::{
    CgroupId, Comm, Cpu, CpuTime, Input, Interval, Loss, Owner, PerfTime, Pid, Sink, Task, Tid,
};

/// Where the program's data starts.
const RAW: usize = 12;
const READINGS: usize = RAW + size_of::<Switch>();

/// The most intervals that are yielded together.
const BATCH: usize = 64;

pub struct Timeline {
    cpu: Cpu,
    /// Whether samples end with an id of v1's `perf_event` hierarchy.
    is_v1: bool,
    /// Set while the start of the open interval is in doubt.
    is_broken: bool,
    /// When the last interval ended.
    pub end: PerfTime,
    /// Unset while no trace needs intervals.
    pub yields_intervals: bool,
    /// The sum of the intervals that were yielded.
    pub time: CpuTime,
    pub meter: Option<Meter>,
}

impl Timeline {
    pub fn new(cpu: Cpu, is_v1: bool) -> Self {
        Self {
            cpu,
            is_v1,
            is_broken: true,
            end: PerfTime(0),
            yields_intervals: true,
            time: CpuTime::default(),
            meter: None,
        }
    }

    /// Yields what the whole records in `bytes` say, and returns their length.
    pub fn parse(&mut self, bytes: &[u8], sink: &mut (impl Sink + ?Sized)) -> usize {
        let (mut records, mut batch) = (Records::new(bytes), [Interval::default(); BATCH]);
        loop {
            while let Some(intervals) = self.end_intervals(&mut records, &mut batch) {
                if self.yields_intervals {
                    sink.accept(Input::Intervals(self.cpu, intervals));
                }
            }
            let lost = match records.next() {
                None => return bytes.len() - records.left(),
                // It is too short.
                Some((PERF_RECORD_SAMPLE, _)) => 1,
                Some((PERF_RECORD_CGROUP, body)) => announce(body, sink).map_or(1, |()| 0),
                Some((PERF_RECORD_LOST, body)) => field(body, 1).unwrap_or(1),
                Some(_) => 0,
            };
            if lost > 0 {
                self.is_broken = true;
                sink.accept(Input::Loss(Loss::SideBand, lost));
            }
        }
    }

    /// Takes the switches at the front of `records`, if there are any.
    #[inline(never)]
    fn end_intervals<'a>(
        &mut self,
        records: &mut Records<'_>,
        batch: &'a mut [Interval; BATCH],
    ) -> Option<&'a [Interval]> {
        let (switches, is_v1) = (records.clone(), self.is_v1);
        let read = |kind, body| interval(body, is_v1).filter(|_| kind == PERF_RECORD_SAMPLE);
        // The very first interval has no known start, and so no length.
        let start =
            if self.end.0 == 0 { switches.clone().next_if_map(read)?.end } else { self.end };
        let (mut now, mut idle, mut len) = (start.0, 0u64, 0);
        while let Some(slot) = batch.get_mut(len)
            && let Some(interval) = records.next_if_map(read)
        {
            let length = interval.end.0.wrapping_sub(std::mem::replace(&mut now, interval.end.0));
            let is_idle = interval.owner.tid() == Some(Tid(0));
            idle = idle.wrapping_add(select_unpredictable(is_idle, length, 0));
            (*slot, len) = (interval, len + 1);
        }
        let intervals = &mut batch[..len];
        let first = intervals.first_mut()?;
        // After a loss, others may have run since the last interval that we know of.
        if std::mem::take(&mut self.is_broken) {
            first.owner = Owner::default();
        }
        if let Some(meter) = &mut self.meter {
            for (interval, (_, body)) in intervals.iter().zip(switches) {
                meter.read(interval.owner.cgroup(), &body[READINGS..]);
            }
        }
        self.end = PerfTime(now);
        if self.yields_intervals {
            let total = Duration::from_nanos(now.saturating_sub(start.0));
            self.time += CpuTime { total, idle: Duration::from_nanos(idle).min(total) };
        }
        Some(intervals)
    }
}

#[inline]
fn interval(body: &[u8], is_v1: bool) -> Option<Interval> {
    let Switch { cgroup, tid, pid, comm } = bytemuck::pod_read_unaligned(body.get(RAW..READINGS)?);
    let cgroup = if is_v1 { u64::from_le_bytes(*body.last_chunk()?) } else { cgroup };
    let task = Task { tid: Tid(tid), pid: Some(Pid(pid)), comm: Some(Comm(comm)) };
    let owner = Owner::new(Some(task), Some(CgroupId(cgroup)));
    Some(Interval { end: PerfTime(field(body, 0)?), owner })
}

fn announce(body: &[u8], sink: &mut (impl Sink + ?Sized)) -> Option<()> {
    let path = body.get(8..)?.split(|&byte| byte == 0).next()?;
    sink.accept(Input::Cgroup(CgroupId(field(body, 0)?), path));
    Some(())
}

/// Appends a switch as the kernel writes it on a cgroup v2 host. The demo has no kernel to do it.
pub fn write_switch(ring: &mut Vec<u8>, time: PerfTime, switch: &Switch) {
    let size = (size_of::<Switch>() as u32 + 4).to_le_bytes();
    let body = [&time.0.to_le_bytes()[..], &size, bytemuck::bytes_of(switch), &[0; 4]];
    write_record(ring, PERF_RECORD_SAMPLE, &body);
}

fn write_record(ring: &mut Vec<u8>, kind: u32, body: &[&[u8]]) {
    let size = 8 + body.iter().map(|part| part.len() as u64).sum::<u64>();
    ring.extend_from_slice(&(size << 48 | u64::from(kind)).to_le_bytes());
    body.iter().for_each(|part| ring.extend_from_slice(part));
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::PERF_RECORD_KSYMBOL;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use spe_common::BYTES_PER_SWITCH;

    use super::*;

    fn switch(tid: u32) -> Switch {
        Switch { cgroup: 100 + u64::from(tid), tid, pid: 1, comm: Comm::new(b"worker").0 }
    }

    /// Everything yielded after the first interval, whose start nobody saw.
    fn parse(is_v1: bool, ring: &[u8]) -> Vec<String> {
        let mut timeline = Timeline { is_broken: false, ..Timeline::new(Cpu(0), is_v1) };
        let mut yielded = Vec::new();
        let describe = |Interval { end, owner }: &Interval| {
            let (tid, cgroup) = (owner.tid().map(|tid| tid.0), owner.cgroup().map(|id| id.0));
            format!("until {}: {tid:?} in {cgroup:?}", end.0)
        };
        timeline.parse(ring, &mut |input: Input<'_>| match input {
            Input::Intervals(_, intervals) => yielded.extend(intervals.iter().map(describe)),
            Input::Cgroup(id, path) => yielded.push(format!("{id} is {}", path.escape_ascii())),
            other => yielded.push(format!("{other:?}")),
        });
        yielded
    }

    #[test]
    fn the_span_of_a_loss_belongs_to_nobody() {
        let mut ring = Vec::new();
        write_switch(&mut ring, PerfTime(10), &switch(1));
        assert_eq!(ring.len(), BYTES_PER_SWITCH);
        write_record(&mut ring, PERF_RECORD_LOST, &[&[0; 8], &5u64.to_le_bytes()]);
        write_record(&mut ring, PERF_RECORD_CGROUP, &[&7u64.to_le_bytes(), b"/a\xe9\0\0\0\0\0"]);
        write_switch(&mut ring, PerfTime(20), &switch(2));
        write_switch(&mut ring, PerfTime(30), &switch(3));
        let expected = [
            "until 10: Some(1) in Some(101)",
            "Loss(SideBand, 5)",
            r"7 is /a\xe9",
            "until 20: None in None",
            "until 30: Some(3) in Some(103)",
        ];
        assert_eq!(parse(false, &ring), expected);
    }

    #[test]
    fn a_short_sample_among_switches_is_the_only_loss() {
        let mut ring = Vec::new();
        write_switch(&mut ring, PerfTime(10), &switch(1));
        write_record(&mut ring, PERF_RECORD_SAMPLE, &[&[0; 40]]);
        write_switch(&mut ring, PerfTime(20), &switch(2));
        let expected =
            ["until 10: Some(1) in Some(101)", "Loss(SideBand, 1)", "until 20: None in None"];
        assert_eq!(parse(false, &ring), expected);
    }

    #[test]
    fn a_long_record_of_another_type_is_no_switch() {
        let mut ring = Vec::new();
        write_record(&mut ring, PERF_RECORD_KSYMBOL, &[&[1; 48]]);
        write_switch(&mut ring, PerfTime(10), &switch(1));
        assert_eq!(parse(false, &ring), ["until 10: Some(1) in Some(101)"]);
    }

    #[test]
    fn a_switch_that_is_cut_off_is_left_for_later() {
        let mut ring = Vec::new();
        (1..=3).for_each(|n| write_switch(&mut ring, PerfTime(n), &switch(1)));
        for cut in 2 * BYTES_PER_SWITCH..ring.len() {
            let taken = Timeline::new(Cpu(0), false).parse(&ring[..cut], &mut |_: Input<'_>| {});
            assert_eq!((taken, parse(false, &ring[..cut]).len()), (2 * BYTES_PER_SWITCH, 2));
        }
    }

    #[test]
    fn what_a_counter_gains_goes_to_the_cgroup_that_ran() {
        let mut ring = Vec::new();
        for n in 0..=200u64 {
            let (switch, reading) = (switch(n as u32 % 2), (n * n).to_le_bytes());
            let body = [&[1; RAW][..], bytemuck::bytes_of(&switch), &reading, &[0; 4]];
            write_record(&mut ring, PERF_RECORD_SAMPLE, &body);
        }
        let mut timeline = Timeline { meter: Some(Meter::new(1)), ..Timeline::new(Cpu(0), false) };
        timeline.parse(&ring, &mut |_: Input<'_>| {});
        let mut sums = Default::default();
        timeline.meter.unwrap().hand_over(&mut sums);
        assert_eq!([100, 101].map(|id| sums[&Some(CgroupId(id))][0]), [20_100, 19_900]);
    }

    #[test]
    fn no_interval_is_lost_between_batches() {
        let mut ring = Vec::new();
        (0..200).for_each(|n| write_switch(&mut ring, PerfTime(n), &switch(1)));
        let expected: Vec<_> =
            (0..200).map(|n| format!("until {n}: Some(1) in Some(101)")).collect();
        assert_eq!(parse(false, &ring), expected);
    }

    #[test]
    fn time_is_counted_from_the_first_switch_and_only_while_it_is_sampled() {
        let mut timeline = Timeline::new(Cpu(0), false);
        let mut run = |is_sampled, switches: &[(u64, u32)]| {
            let mut ring = Vec::new();
            for &(time, tid) in switches {
                write_switch(&mut ring, PerfTime(time), &switch(tid));
            }
            timeline.yields_intervals = is_sampled;
            timeline.parse(&ring, &mut |_: Input<'_>| {});
            (timeline.time.total.as_nanos(), timeline.time.idle.as_nanos())
        };
        assert_eq!(run(true, &[(1000, 0), (1010, 7), (1040, 0)]), (40, 30));
        assert_eq!(run(false, &[(2000, 0)]), (40, 30));
        assert_eq!(run(true, &[(2005, 0), (2006, 7)]), (46, 35));
    }

    #[test]
    fn on_v1_the_sampled_id_wins_over_the_v2_one() {
        let (mut ring, switch) = (Vec::new(), switch(1));
        let body = [&[0; 12][..], bytemuck::bytes_of(&switch), &[0; 4], &9u64.to_le_bytes()];
        write_record(&mut ring, PERF_RECORD_SAMPLE, &body);
        assert_eq!(parse(true, &ring), ["until 0: Some(1) in Some(9)"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_sample_of_any_length_is_an_interval_or_a_loss(is_v1: bool, body: Vec<u8>) {
            let mut ring = Vec::new();
            write_record(&mut ring, PERF_RECORD_SAMPLE, &[&body]);
            prop_assert_eq!(parse(is_v1, &ring).len(), 1);
        }
    }
}
