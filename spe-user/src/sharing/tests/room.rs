//! A full table: which lines stay, and which return.

use fastrand::Rng;

use crate::model::{CgroupId, Verdict};
use crate::sharing::Line;

use super::lifetime::{Agent, HOT, update};
use super::places::in_kernel;
use super::scenarios::{ATOMIC, LOAD, pick};
use super::trace::{Taken, taken};

/// A sample of the `line`th line of a cgroup, which two threads share falsely.
fn of_cgroup(rng: &mut Rng, time: u64, cgroup: u64, line: u64) -> Taken {
    let mut taken = update(rng, time, 8);
    taken.sample.record.va += cgroup << 32 | line << 6;
    Taken { owner: taken.owner.with_cgroup(Some(CgroupId(cgroup))), ..taken }
}

fn verdicts_of(agent: &Agent, cgroup: u64) -> usize {
    let is_its = |line: &&Line| line.address.va >> 32 == cgroup;
    agent.detector.judged().filter(is_its).count()
}

#[test]
fn lines_that_get_past_the_door_do_not_push_out_a_hotter_one() {
    let mut agent = Agent::new();
    for second in 0..6 {
        // Each cold line has two contended loads, which admits it even to a full table.
        agent.second(12_020, |rng, n, time| match n {
            ..20 => update(rng, time, 8),
            _ => taken(3 + n % 2, time, (second + 1) << 32 | u64::from(n / 2) << 6, LOAD, true),
        });
        let bytes: usize = agent.detector.lines().map(Line::bytes).sum();
        assert!(bytes <= 8 << 20, "{bytes} bytes");
    }
    assert_eq!(agent.verdict(), Some(Verdict::FalseSharing));
    assert!(agent.hot_line().unwrap().tally.total().samples > 100);
}

#[test]
fn hotter_lines_of_every_cpu_leave_room_for_a_container_that_comes_later() {
    for is_kernel in [true, false] {
        let mut agent = Agent::new();
        for second in 0..50 {
            agent.second(if second < 20 { 12_000 } else { 12_150 }, |rng, n, time| {
                let wide = taken(rng.u32(1..385), time, 64 * u64::from(n % 120), ATOMIC, true);
                match n {
                    12_000.. => of_cgroup(rng, time, 2, u64::from(n % 5)),
                    _ if is_kernel => in_kernel(wide, 2),
                    _ => wide,
                }
            });
            assert!(second < 35 || verdicts_of(&agent, 2) == 5, "at {second} s");
        }
        let wide = agent.detector.judged().count() - 5;
        assert!((40..110).contains(&wide), "{wide} of the others have a verdict");
    }
}

#[test]
fn cold_lines_of_many_containers_do_not_push_out_the_warm_ones_of_one() {
    let mut agent = Agent::new();
    (0..2).for_each(|_| {
        agent.second(100_000, |rng, n, time| of_cgroup(rng, time, 1, u64::from(n % 1000)));
    });
    assert_eq!(verdicts_of(&agent, 1), 1000);
    for second in 0..5 {
        agent.second(20_000, |_, n, time| {
            let line = u64::from(n / 4);
            let taken = taken(3 + n % 2, time, (second + 2) << 32 | line << 6, LOAD, true);
            Taken { owner: taken.owner.with_cgroup(Some(CgroupId(2 + line % 500))), ..taken }
        });
    }
    assert_eq!(verdicts_of(&agent, 1), 1000);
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
    assert!(after < before * 9 / 8, "from {before} bytes to {after}");
}
