use super::*;
use crate::model::{Comm, Fields, Pid, Record, Task, Tid, Weight};

const CPU: Cpu = Cpu(3);

/// Each sample's time, thread and cgroup, with stand-ins replaced as they resolve.
#[derive(Default)]
struct Seen(Vec<(u64, Option<u32>, Option<u64>)>);

impl Output for Seen {
    fn runs(&mut self, runs: &[Run<'_>]) {
        for run in runs {
            let (tid, cgroup) =
                (run.owner.tid().map(|tid| tid.0), run.owner.cgroup().map(|id| id.0));
            self.0.extend(run.samples.iter().map(|sample| (sample.time.0, tid, cgroup)));
        }
    }

    fn resolve(&mut self, stand_in: CgroupId, cgroup: Option<CgroupId>) {
        for sample in self.0.iter_mut().filter(|sample| sample.2 == Some(stand_in.0)) {
            sample.2 = cgroup.map(|id| id.0);
        }
    }
}

struct Test(Attributor, Seen);

impl Test {
    fn new() -> Self {
        Self(Attributor::new(Patience::OneRound), Seen::default())
    }

    fn interval(&mut self, end: u64, owner: Owner) -> &mut Self {
        self.0.intervals(CPU, &[Interval { end: PerfTime(end), owner }], &mut self.1);
        self
    }

    fn ran(&mut self, end: u64, tid: u32, cgroup: u64) -> &mut Self {
        self.interval(end, Owner::thread(Tid(tid)).with_cgroup(Some(CgroupId(cgroup))))
    }

    fn running(&mut self, tid: u32) -> &mut Self {
        self.0.running(CPU, Owner::thread(Tid(tid)));
        self
    }

    fn samples(&mut self, context: Option<u32>, times: impl IntoIterator<Item = u64>) -> &mut Self {
        let present = if context.is_some() { Fields::CONTEXT } else { Fields::empty() };
        let record = Record { context: context.unwrap_or(0), present, ..Record::default() };
        let sample = |time| Sample { record, time: PerfTime(time), ..Sample::default() };
        let samples: Vec<_> = times.into_iter().map(sample).collect();
        self.0.samples(CPU, &Origin::default(), Weight(1), &samples, &mut self.1);
        self.0.end_chunk(CPU);
        self
    }

    fn rounds(&mut self, rounds: usize) -> &mut Self {
        (0..rounds).for_each(|_| self.0.end_round(None, &mut self.1));
        self
    }

    fn finish(&mut self) -> &[(u64, Option<u32>, Option<u64>)] {
        self.0.finish(&mut self.1);
        &self.1.0
    }
}

#[test]
fn a_switch_between_two_records_of_one_buffer_parts_them() {
    assert_eq!(
        Test::new().ran(10, 1, 100).ran(20, 2, 200).samples(None, [9, 10, 19]).finish(),
        [(9, Some(1), Some(100)), (10, Some(2), Some(200)), (19, Some(2), Some(200))]
    );
}

#[test]
fn switches_may_come_a_round_after_their_samples() {
    assert_eq!(
        Test::new()
            .running(1)
            .samples(None, [5, 15])
            .rounds(1)
            .ran(10, 1, 100)
            .ran(20, 2, 200)
            .finish(),
        [(5, Some(1), Some(100)), (15, Some(2), Some(200))]
    );
}

#[test]
fn a_long_interval_is_booked_to_the_cgroup_that_it_ends_in() {
    let mut test = Test::new();
    test.ran(5, 1, 100).ran(10, 2, 200).running(1).samples(None, [11, 12]).rounds(2);
    assert_eq!(test.1.0.len(), 2, "they stopped waiting");
    assert_eq!(test.ran(99, 1, 300).finish(), [(11, Some(1), Some(300)), (12, Some(1), Some(300))]);
}

#[test]
fn at_the_end_a_thread_keeps_its_last_known_cgroup() {
    assert_eq!(
        Test::new().ran(5, 1, 100).ran(10, 2, 200).running(1).samples(None, [11]).finish(),
        [(11, Some(1), Some(100))]
    );
}

#[test]
fn a_context_packet_wins_and_takes_its_threads_nearest_cgroup() {
    let mut test = Test::new();
    test.ran(10, 1, 100).ran(50, 2, 200).ran(60, 1, 300);
    assert_eq!(
        test.samples(Some(1), [11])
            .samples(None, [12])
            .samples(Some(9), [13])
            .samples(Some(1), [49])
            .finish(),
        [
            (11, Some(1), Some(100)),
            (12, Some(2), Some(200)),
            (13, Some(9), None),
            (49, Some(1), Some(300))
        ]
    );
}

#[test]
fn a_lost_span_is_unknown_and_not_someone_elses() {
    let mut test = Test::new();
    test.ran(10, 1, 100).interval(20, Owner::default()).ran(30, 1, 100);
    assert_eq!(
        test.samples(None, [15]).samples(Some(1), [16]).samples(None, [25]).finish(),
        [(15, None, None), (16, Some(1), None), (25, Some(1), Some(100))]
    );
}

#[test]
fn an_exiting_thread_has_the_cgroup_of_an_interval_that_names_no_task() {
    let exiting = Owner::default().with_cgroup(Some(CgroupId(100)));
    for rounds in [0, 2] {
        let mut test = Test::new();
        test.samples(Some(1), [5]).rounds(rounds).interval(10, exiting);
        assert_eq!(test.finish(), [(5, Some(1), Some(100))], "after {rounds} rounds");
    }
}

#[test]
fn a_switch_told_too_late_makes_its_samples_unknown() {
    assert_eq!(
        Test::new()
            .running(1)
            .samples(None, [5, 15])
            .rounds(2)
            .ran(10, 1, 100)
            .ran(20, 2, 200)
            .finish(),
        [(5, Some(1), None), (15, Some(1), None)]
    );
}

#[test]
fn a_wild_timestamp_costs_only_its_own_sample() {
    let mut test = Test::new();
    for n in 1..=100 {
        test.ran(10 * n, n as u32, n);
    }
    let seen = test.samples(None, [5, u64::MAX, 15]).rounds(3).samples(None, [25]).finish();
    assert_eq!(seen[2..], [(15, Some(2), Some(2)), (25, Some(3), Some(3))]);
}

#[test]
fn a_reused_thread_id_inherits_a_name_but_no_cgroup() {
    let mut test = Test::new();
    let task = |tid, comm| Task { tid: Tid(tid), pid: Some(Pid(tid)), comm };
    let shell = Owner::new(Some(task(7, Some(Comm::new(b"sh")))), None);
    test.ran(10, 1, 100).0.thread(PerfTime(0), ThreadEvent::Seen(shell));
    test.0.thread(PerfTime(20), ThreadEvent::Fork { parent: Tid(7), child: task(1, None) });
    assert_eq!(
        test.0.shared.threads.complete(Owner::thread(Tid(1))),
        Owner::new(Some(task(1, Some(Comm::new(b"sh")))), None)
    );
}

#[test]
fn names_are_inherited_in_the_order_of_time_and_not_of_the_file() {
    let task = |tid, comm| Task { tid: Tid(tid), pid: Some(Pid(1)), comm };
    let name =
        |tid, name| ThreadEvent::Seen(Owner::new(Some(task(tid, Some(Comm::new(name)))), None));
    let fork = |parent, child| ThreadEvent::Fork { parent: Tid(parent), child: task(child, None) };
    let mut test = Test::new();
    for (time, event) in [
        (0, name(1, b"perf-exec")),
        (50, name(4, b"flusher")),
        (30, fork(2, 3)),
        (40, fork(2, 4)),
        (20, fork(1, 2)),
        (10, name(1, b"server")),
        (0, name(6, b"sh")),
        (0, name(8, b"init")),
        (0, fork(8, 9)),
        (0, name(9, b"cron")),
        (70, name(6, b"make")),
        (60, fork(6, 7)),
        (80, name(1, b"stopping")),
    ] {
        test.0.thread(PerfTime(time), event);
    }
    let threads = &test.rounds(1).0.shared.threads;
    let names =
        [2, 3, 4, 7, 9].map(|tid| threads.complete(Owner::thread(Tid(tid))).comm().unwrap());
    assert_eq!(names.map(|name| name.to_string()), ["server", "server", "flusher", "sh", "cron"]);
}

#[test]
fn what_waits_is_bounded_and_no_sample_is_dropped() {
    let mut test = Test::new();
    let total = 2 * MAX_WAITING as u64;
    for start in (0..total).step_by(1024) {
        test.samples(None, start..start + 1024);
        assert!(test.0.lanes[CPU.index()].waiting() <= MAX_WAITING);
    }
    let seen = test.ran(total, 1, 100).finish();
    assert!(
        seen.iter().map(|sample| (sample.0, sample.2)).eq((0..total).map(|time| (time, Some(100))))
    );
}

#[test]
fn intervals_without_a_trace_are_bounded_and_counted() {
    let mut test = Test::new();
    let total = MAX_INTERVALS as u64 + 10;
    for end in 1..=total {
        test.interval(end, Owner::new(None, Some(CgroupId(100))));
    }
    assert_eq!(test.0.forgotten() + test.0.lanes[CPU.index()].timeline.len() as u64, total);
    assert_eq!(
        test.samples(None, [1, total - 1]).finish(),
        [(1, None, None), (total - 1, None, Some(100))]
    );
}

/// The weight and the length of each run.
struct Weights(Vec<(u32, usize)>);

impl Output for Weights {
    fn runs(&mut self, runs: &[Run<'_>]) {
        self.0.extend(runs.iter().map(|run| (run.weight.0, run.samples.len())));
    }

    fn resolve(&mut self, _: CgroupId, _: Option<CgroupId>) {}
}

#[test]
fn short_runs_come_as_single_samples_with_the_same_owners() {
    for (length, run) in [(2, 1), (10, 10)] {
        let mut test = Test::new();
        (0..100).for_each(|n| _ = test.ran((n + 1) * length, n as u32, n));
        let samples =
            Vec::from_iter((0..100).map(|n| Sample { time: PerfTime(n), ..<_>::default() }));
        let mut runs = Weights(Vec::new());
        test.0.samples(CPU, &Origin::default(), Weight(1), &samples, &mut runs);
        assert_eq!(runs.0, vec![(1, run); 100 / run]);
        let owners = (0..100).map(|time| (time, Some((time / length) as u32), Some(time / length)));
        assert_eq!(test.samples(None, 0..100).finish(), Vec::from_iter(owners));
    }
}

#[test]
fn samples_that_wait_through_a_change_of_period_part_at_it() {
    let (mut attributor, mut runs) = (Attributor::new(Patience::OneRound), Weights(Vec::new()));
    for weight in [257, 257, 513].map(Weight) {
        let samples = [Sample::default(); 2];
        attributor.samples(CPU, &Origin::default(), weight, &samples, &mut runs);
    }
    attributor.finish(&mut runs);
    assert_eq!(runs.0, [(257, 4), (513, 2)]);
}

const FUTURE: u64 = 1 << 60;

#[test]
fn a_timestamp_from_the_future_holds_up_nothing_on_a_live_host() {
    let mut test = Test::new();
    test.ran(10, 1, 100).samples(None, [5, FUTURE]);
    test.ran(20, 2, 200).samples(None, [15]);
    test.0.end_round(Some(PerfTime(20)), &mut test.1);
    assert_eq!(test.1.0, [(5, Some(1), Some(100)), (FUTURE, None, None), (15, Some(2), Some(200))]);
}

#[test]
fn later_samples_do_not_join_the_stand_in_of_one_from_the_future() {
    let mut test = Test::new();
    test.running(1).samples(None, [FUTURE]).rounds(2).samples(None, [5]).rounds(2);
    test.ran(10, 1, 100).running(2).ran(20, 2, 200);
    assert_eq!(test.finish(), [(FUTURE, Some(1), None), (5, Some(1), Some(100))]);
}

#[test]
fn a_wrong_timestamp_at_the_end_of_a_chunk_costs_the_next_no_intervals() {
    for chunk in [vec![5, 985], vec![5, 985, 986]] {
        let mut test = Test::new();
        (1..100).for_each(|n| _ = test.ran(10 * n, 1, 100));
        test.samples(None, chunk).samples(None, [15]);
        assert_eq!(test.finish().last(), Some(&(15, Some(1), Some(100))));
    }
}
