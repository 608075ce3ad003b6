//! What is done to a line decides its verdict, wherever the line is and whoever runs the code.

use std::ops::Range;

use fastrand::Rng;

use crate::model::{CgroupId, Fields, Owner, Pid, Task, Tid, Verdict};
use crate::sharing::{Actor, Bytes, Detector, Judgement, Line, LineSize, Span};

use super::lifetime::{Agent, HOT};
use super::scenarios::{ATOMIC, Host, SCENARIOS};
use super::trace::{Conditions, SECOND, Taken, deliver, feed, sample, taken};

/// The same access by the kernel, on the CPU of the thread's number, for a process of this cgroup.
pub fn in_kernel(mut taken: Taken, cgroup: u32) -> Taken {
    const EL1: u64 = 1 << 61;
    let (record, cpu) = (&mut taken.sample.record, taken.owner.tid().unwrap().0);
    (record.va, record.pc) = (record.va | 0xffff << 48, record.pc | EL1);
    let task = Task { tid: Tid(cgroup), pid: Some(Pid(cgroup)), comm: None };
    Taken { cpu, owner: Owner::new(Some(task), Some(CgroupId(cgroup.into()))), ..taken }
}

/// `check` gets a trace and its judgement, and returns two judgements that must be equal.
fn for_each_scenario(check: impl Fn(&mut Rng, Vec<Taken>, Judgement) -> [Judgement; 2]) {
    let mut rng = Rng::with_seed(1);
    for scenario in SCENARIOS.iter().filter(|it| it.verdict.is_some()).cycle().take(100) {
        let (plan, on) = ((scenario.plan)(&mut rng), Conditions::random(&mut rng, 2000));
        if plan.host != Host::Containers {
            let mut trace = sample(&mut rng, &plan, &on, HOT, 1);
            deliver(&mut rng, &mut trace, 30 * SECOND);
            let plain = judge(trace.iter().copied(), LineSize::default());
            let [found, expected] = check(&mut rng, trace, plain);
            assert_eq!(found, expected, "{}", scenario.name);
        }
    }
}

fn judge(trace: impl Iterator<Item = Taken>, size: LineSize) -> Judgement {
    let mut detector = Detector::new(size, Span::WholeInput);
    feed(&mut detector, &Vec::from_iter(trace));
    detector.review();
    detector.lines().next().unwrap().judgement
}

#[test]
fn the_upper_half_of_a_long_line_is_judged_like_a_short_one() {
    for_each_scenario(|_, mut trace, plain| {
        trace.iter_mut().for_each(|taken| taken.sample.record.va += 64);
        let moved = |offsets: Bytes| offsets.iter().map(|offset| offset + 64).collect();
        let (shared, passengers) = (moved(plain.shared), moved(plain.passengers));
        let found = judge(trace.into_iter(), LineSize::new(128).unwrap());
        [found, Judgement { shared, passengers, ..plain }]
    });
}

#[test]
fn cpus_in_the_kernel_are_judged_like_threads_however_many_cgroups_they_run() {
    for cgroups in [1, 40, 500] {
        for_each_scenario(|rng, trace, plain| {
            let moved = trace.into_iter().map(|taken| in_kernel(taken, rng.u32(1..=cgroups)));
            [judge(moved, LineSize::default()), plain]
        });
    }
}

/// A second in which two threads share a line falsely, each sample with the cgroup for its number.
fn run_under(
    agent: &mut Agent,
    is_kernel: bool,
    cgroup: impl Fn(u64) -> Option<CgroupId>,
) -> &Line {
    agent.second(2000, |rng, n, time| {
        let tid = rng.u32(1..3);
        let taken = taken(tid, time, HOT + 8 * u64::from(tid), ATOMIC, true);
        let taken = if is_kernel { in_kernel(taken, 1) } else { taken };
        Taken { owner: taken.owner.with_cgroup(cgroup(n.into())), ..taken }
    });
    agent.detector.lines().next().unwrap()
}

/// The same in the kernel, for each of these cgroups in turn.
pub fn run_kernel(agent: &mut Agent, cgroups: Range<u64>) -> &Line {
    run_under(agent, true, |n| Some(CgroupId(cgroups.start + n % (cgroups.end - cgroups.start))))
}

fn ids(cgroups: Range<u64>) -> Vec<Option<CgroupId>> {
    cgroups.map(|id| Some(CgroupId(id))).collect()
}

#[test]
fn a_kernel_line_lists_its_cgroups_up_to_a_limit() {
    for end in [2, 3, 500] {
        let line = run_kernel(&mut Agent::new(), 1..end).summary();
        assert_eq!((line.parties.len(), line.cgroups()), (2, ids(1..end)));
    }
    let mut agent = Agent::new();
    let line = run_kernel(&mut agent, 1..5000);
    assert_eq!((line.cgroups().len(), line.judgement.verdict), (1024, Verdict::FalseSharing));
    assert_eq!(line.bytes(), agent.detector.table.bytes);
}

#[test]
fn a_kernel_line_forgets_a_cgroup_with_the_rest_of_its_evidence() {
    let mut agent = Agent::new();
    run_kernel(&mut agent, 1..4);
    for second in 1..620 {
        let cgroups = run_kernel(&mut agent, 3..6).cgroups();
        assert!(second > 590 || cgroups == ids(1..6), "at {second} s");
        assert!(second < 610 || cgroups == ids(3..6), "at {second} s");
    }
}

#[test]
fn a_container_whose_threads_find_no_seat_is_among_the_users_of_a_line() {
    let mut agent = Agent::new();
    for (cgroup, tids) in [(1, 1..300), (2, 300..310)] {
        agent.second(5000, |rng, _, time| {
            let taken = taken(rng.u32(tids.clone()), time, HOT, ATOMIC, true);
            Taken { owner: taken.owner.with_cgroup(Some(CgroupId(cgroup))), ..taken }
        });
    }
    assert_eq!(agent.hot_line().unwrap().cgroups(), ids(1..3));
}

#[test]
fn a_thread_keeps_one_seat_under_any_number_of_stand_ins() {
    let (mut agent, stand_in) = (Agent::new(), |n| Some(CgroupId::stand_in(n)));
    assert_eq!(run_under(&mut agent, false, stand_in).parties.len(), 2);
    assert_eq!(run_under(&mut agent, false, |_| Some(CgroupId(1))).cgroups(), ids(1..2));
    let line = run_under(&mut agent, false, stand_in);
    let listed: u64 = line.accesses().map(|(_, access)| access.tally.total().samples).sum();
    assert_eq!((line.parties.len(), line.cgroups(), listed), (2, ids(1..2), 6000));

    // A thread that has really moved uses the line for both of its cgroups.
    assert_eq!(run_under(&mut agent, false, |_| Some(CgroupId(2))).cgroups(), ids(1..3));
    let any = |n| [None, Some(CgroupId(1)), Some(CgroupId(2)), stand_in(n)][n as usize % 4];
    let seats = run_under(&mut agent, false, any).parties.iter().map(|it| (it.actor, it.cgroup));
    assert!(seats.len() == 6 && seats.is_sorted());
}

#[test]
fn stand_ins_do_not_keep_a_cgroup_off_a_kernel_line() {
    let mut agent = Agent::new();
    run_under(&mut agent, true, |n| Some(CgroupId::stand_in(n)));
    let cgroups = run_under(&mut agent, true, |_| Some(CgroupId(1))).cgroups();
    assert_eq!((cgroups[0], cgroups.len()), (Some(CgroupId(1)), 1024));
}

#[test]
fn a_process_stays_itself_on_a_page_that_the_kernel_contended_for_first() {
    let mut agent = Agent::new();
    for is_kernel in [true, false] {
        agent.second(10, |_, _, time| {
            let mut taken = taken(7, time, HOT, ATOMIC, is_kernel);
            let record = &mut taken.sample.record;
            (record.pa, record.present) = (HOT, { record.present } | Fields::PA);
            if is_kernel { in_kernel(taken, 1) } else { taken }
        });
    }
    let parties = &agent.detector.lines().next().unwrap().parties;
    assert!(matches!(parties[..], [ref user, _] if user.actor == Actor::Thread(Tid(7))));
}
