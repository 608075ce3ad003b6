//! A full table: which lines stay, and which return.

use fastrand::Rng;

use crate::model::{CgroupId, Owner, Task, Tid, Verdict};
use crate::sharing::ranking::weakest_first;
use crate::sharing::{Detector, Line, LineSize, Span};

use super::lifetime::{Agent, HOT, share_falsely, update};
use super::places::in_kernel;
use super::scenarios::{ATOMIC, LOAD, STORE, pick};
use super::trace::{Taken, feed, taken};

/// A sample of the `line`th line in a region of 4 GiB, which two threads share falsely.
fn slots(rng: &mut Rng, time: u64, region: u64, line: u64) -> Taken {
    let mut taken = update(rng, time, 8);
    taken.sample.record.va += region << 32 | line << 6;
    taken
}

/// A sample of the `line`th counter in region 0, which so many threads share.
fn counter(rng: &mut Rng, time: u64, line: u32, threads: u32) -> Taken {
    taken(rng.u32(1..=threads), time, u64::from(line) << 6, ATOMIC, true)
}

/// Each of a second's cold lines has two contended loads, which admits it even to a full table.
fn cold(second: u64, n: u32, time: u64) -> Taken {
    taken(3 + n % 2, time, (second + 1) << 32 | u64::from(n / 2) << 6, LOAD, true)
}

/// Moves a sample to a thread that is this cgroup's own.
fn in_cgroup(taken: Taken, cgroup: u32) -> Taken {
    let task = taken.owner.task().map(|task| Task { tid: Tid(task.tid.0 + 4 * cgroup), ..task });
    Taken { owner: Owner::new(task, Some(CgroupId(cgroup.into()))), ..taken }
}

fn verdicts_in(agent: &Agent, region: u64) -> usize {
    agent.detector.judged().filter(|line| line.address.va >> 32 == region).count()
}

#[test]
fn lines_that_get_past_the_door_do_not_push_out_a_hotter_one() {
    let mut agent = Agent::new();
    for second in 0..6 {
        agent.second(12_020, |rng, n, time| match n {
            ..20 => update(rng, time, 8),
            _ => cold(second, n, time),
        });
        let bytes: usize = agent.detector.lines().map(Line::bytes).sum();
        assert!(bytes <= 8 << 20, "{bytes} bytes");
    }
    assert_eq!(agent.verdict(), Some(Verdict::FalseSharing));
    assert!(agent.hot_line().unwrap().tally.total().samples > 100);
}

#[test]
fn large_lines_and_the_kernels_leave_room_for_colder_ones_that_come_later() {
    for (span, is_kernel, lines, threads) in [
        (Span::Recent, true, 120, 384),
        (Span::Recent, false, 120, 384),
        (Span::Recent, true, 2000, 4),
        (Span::WholeInput, true, 400, 384),
    ] {
        let mut agent = Agent::new();
        agent.detector = Detector::new(LineSize::default(), span);
        // One that goes while it is still cold takes six seconds on average to return.
        for second in 0..45 {
            agent.second(if second < 15 { 12_000 } else { 12_075 }, |rng, n, time| match n {
                12_000.. => slots(rng, time, 2, u64::from(n % 5)),
                _ if is_kernel => in_kernel(counter(rng, time, n % lines, threads), 1),
                _ => counter(rng, time, n % lines, threads),
            });
        }
        let case = format!("{lines} lines of {threads}, {span:?}");
        assert_eq!(verdicts_in(&agent, 2), 5, "{case}");
        let others = agent.detector.judged().count() as u32 - 5;
        assert!((lines / 4..lines).contains(&others), "{others} verdicts among {case}");
    }
}

#[test]
fn threads_that_have_gone_make_room_before_their_lines_do() {
    let mut agent = Agent::new();
    for second in 0..200 {
        agent.second(4000, |rng, n, time| {
            let (slot, subclass) = (rng.u32(..4), pick(rng, &[LOAD, STORE]));
            let (tid, va) = (1 + slot + 4 * (second / 5), u64::from(n % 200) << 6);
            taken(tid, time, va + 8 * u64::from(slot), subclass, subclass == LOAD)
        });
        assert!(second < 30 || verdicts_in(&agent, 0) == 200, "at {second} s");
    }
}

#[test]
fn a_pool_that_pauses_keeps_its_seats_unless_many_are_idle_and_room_is_short() {
    for (pools, others) in [(1, 1000), (30, 0)] {
        let (mut agent, writes) = (Agent::new(), 10 * others + 40 * pools);
        for second in 0..90 {
            let reads = if second < 10 { 1000 * pools } else { 0 };
            agent.second(writes + reads, |rng, n, time| match u64::from(n % pools) {
                _ if n < 10 * others => slots(rng, time, 2, (n % others).into()),
                pool if n < writes => slots(rng, time, 1, pool),
                pool => {
                    let va = 1 << 32 | (HOT + 64 * pool + pick(rng, &[0, 8]));
                    taken(rng.u32(3..103), time, va, LOAD, rng.u8(..3) == 0)
                }
            });
        }
        let lines = agent.detector.lines().filter(|line| line.parties.len() == 102);
        assert_eq!(lines.count(), pools as usize, "among {others} other lines");
    }
}

#[test]
fn each_cgroup_keeps_its_best_line_among_hotter_ones_within_a_quarter_of_the_room() {
    for (cgroups, kept) in [(100, 100..101), (2500, 400..800)] {
        let mut agent = Agent::new();
        for second in 0..70 {
            agent.second(
                if second < 10 { 20_000 } else { 20_000 + 2 * cgroups },
                |rng, n, time| match n.checked_sub(20_000) {
                    None => counter(rng, time, n % 4000, 2),
                    Some(n) => {
                        in_cgroup(slots(rng, time, 2, (n % cgroups).into()), 2 + n % cgroups)
                    }
                },
            );
        }
        let [hot, cold] = [0, 2].map(|region| verdicts_in(&agent, region));
        assert!(kept.contains(&cold) && (1400..4000).contains(&hot), "{hot} hot, {cold} cold");
    }
}

#[test]
fn a_line_of_the_kernel_does_not_use_up_the_claim_of_a_cgroup_that_uses_it() {
    let mut agent = Agent::new();
    agent.second(1000, |rng, n, time| match n {
        ..900 => in_kernel(counter(rng, time, 0, 2), 1),
        _ => counter(rng, time, 1, 2),
    });
    let lines = &agent.detector.table.lines;
    let order = weakest_first(lines.iter().map(|(&key, line)| (key, &**line)), 1 << 20);
    assert_eq!(
        Vec::from_iter(order.iter().map(|key| lines[key].address.is_kernel())),
        [true, false]
    );
}

#[test]
fn hot_large_lines_stay_among_many_lukewarm_ones() {
    let mut agent = Agent::new();
    for second in 0..60 {
        agent.second(if second < 30 { 24_000 } else { 26_000 }, |rng, n, time| match n {
            24_000.. => counter(rng, time, n % 20, 200),
            _ => slots(rng, time, u64::from(2 + n % 500), u64::from(n / 500 % 8)),
        });
        assert!(second < 45 || verdicts_in(&agent, 0) == 20, "at {second} s");
    }
    assert!(agent.detector.lines().count() < 4000, "all fit");
}

#[test]
fn a_line_with_a_verdict_outlasts_somewhat_hotter_ones_without() {
    let mut agent = Agent::new();
    share_falsely(&mut agent.detector, 0..1, |_| 0);
    agent.detector.review();
    let twice = 2 * agent.hot_line().unwrap().tally.total().contended;
    for line in 0..8000 {
        let read = |n: u64| taken(1 + n as u32 % 2, n, 1 << 32 | line << 6, LOAD, true);
        feed(&mut agent.detector, &Vec::from_iter((0..twice).map(read)));
    }
    assert!(agent.detector.lines().count() < 8000, "all fit");
    assert_eq!(agent.verdict(), Some(Verdict::FalseSharing));
}

#[test]
fn cold_lines_go_before_large_ones_beyond_their_half() {
    let mut agent = Agent::new();
    for second in 0..12 {
        agent.second(16_000, |rng, n, time| match n {
            ..4000 => counter(rng, time, n % 70, 200),
            _ => cold(second, n, time),
        });
    }
    let bytes: usize = agent.detector.judged().map(Line::bytes).sum();
    assert_eq!(verdicts_in(&agent, 0), 70);
    assert!(bytes > 3_500_000, "they are within their half: {bytes} bytes");
}

#[test]
fn lines_that_do_not_fit_seldom_return_unless_they_become_hot() {
    let sample = |rng: &mut Rng, time, line| {
        let subclass = pick(rng, &[ATOMIC, LOAD]);
        taken(rng.u32(1..385), time, HOT + 64 * line, subclass, rng.u8(..3) == 0)
    };
    let (mut agent, mut young, mut recalled) = (Agent::new(), 0, 0);
    for second in 0..40 {
        agent.second(6000, |rng, n, time| sample(rng, time, u64::from(n % 200)));
        for tally in agent.detector.lines().map(|line| line.tally.total()).filter(|_| second > 20) {
            young += usize::from(tally.contended < 10);
            // A third of all samples are contended, and none of the recalled ones counts as such.
            recalled += usize::from(tally.samples > 30 + 6 * tally.contended);
        }
    }
    let judged = agent.detector.lines().filter(|line| line.has_verdict()).count();
    assert!((40..100).contains(&judged), "{judged} verdicts");
    assert!(young < 900 && recalled < 5, "{young} were new, and {recalled} recalled");

    let has_verdict = |agent: &Agent, line: u64| {
        agent.detector.lines().any(|it| it.address.va == HOT + 64 * line && it.has_verdict())
    };
    let loser = (0..200).find(|&line| !has_verdict(&agent, line)).unwrap();
    for _ in 0..2 {
        agent.second(9000, |rng, n, time| {
            sample(rng, time, if n < 6000 { u64::from(n % 200) } else { loser })
        });
    }
    assert!(has_verdict(&agent, loser));
}

#[test]
fn a_line_that_was_shrunk_does_not_grow_back_at_once() {
    let mut agent = Agent::new();
    let sample = |rng: &mut Rng, _, time| taken(rng.u32(1..9), time, HOT, ATOMIC, true);
    agent.second(12_000, sample);
    agent.detector.table.make_room(|_| unreachable!());
    let before = agent.hot_line().unwrap().event_bytes();
    agent.second(2000, sample);
    let after = agent.hot_line().unwrap().event_bytes();
    assert!(after < before * 3 / 2, "from {before} bytes to {after}");
}
