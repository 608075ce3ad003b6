//! Whatever becomes of a line and its threads, each contended load counts for one site.

use crate::model::Owner;
use crate::model::Verdict::{TrueSharing, Undetermined};
use crate::sharing::Line;

use super::lifetime::{Agent, HOT};
use super::scenarios::{ATOMIC, LOAD};
use super::trace::{Taken, taken};

/// The contended loads that the sites of a report would add up to.
pub fn contended_in_sites(Agent { detector, .. }: &Agent) -> u64 {
    let of_line = |line: &Line| match line.has_verdict() {
        true => line.tally.total().contended,
        false => line.listed().map(|(_, access)| access.tally.total().contended).sum(),
    };
    let strays = detector.strays();
    let listed: u64 = strays.iter().map(|(_, tally)| tally.contended).sum();
    detector.lines().map(of_line).sum::<u64>() + listed + strays.unlisted().contended
}

#[test]
fn the_contended_loads_of_threads_that_have_gone_count_for_as_long_as_the_others() {
    let mut agent = Agent::new();
    for second in 0..700 {
        let first = 1 + 4 * second;
        agent.second(100, |rng, _, time| taken(first + rng.u32(..4), time, HOT, LOAD, true));
        let of_line = agent.hot_line().unwrap().tally.total().contended;
        assert_eq!(contended_in_sites(&agent), of_line, "at {second} s");
        assert!(second != 289 || of_line == 29_000, "{of_line}");
    }
    assert!((30_000..50_000).contains(&contended_in_sites(&agent)), "the first epoch has gone");
}

#[test]
fn a_line_lists_the_costliest_instructions_of_unknown_threads_in_bounded_memory() {
    let mut agent = Agent::new();
    for second in 0..10 {
        agent.second(2000, |rng, n, time| {
            let mut taken = Taken { owner: Owner::default(), ..taken(1, time, HOT, LOAD, true) };
            taken.sample.record.pc +=
                if second < 5 || n % 2 == 0 { 4 * rng.u64(1..5000) } else { 0 };
            taken
        });
    }
    assert_eq!(contended_in_sites(&agent), 20_000);
    let costliest = agent.detector.strays().iter().map(|(_, tally)| tally.contended).max();
    assert!(costliest > Some(4900), "{costliest:?}");
    let bytes = agent.hot_line().unwrap().bytes();
    assert!((90_000..110_000).contains(&bytes) && agent.detector.table.bytes == bytes, "{bytes}");
}

#[test]
fn each_contended_load_counts_once_as_its_line_gains_and_loses_a_verdict() {
    let (mut agent, mut verdicts) = (Agent::new(), Vec::new());
    for second in 0..120 {
        agent.second(500, |rng, n, time| {
            let (tid, offset, subclass) = match second {
                ..10 => (rng.u32(3..400), 0, LOAD),
                10..60 if n % 2 == 0 => (rng.u32(1..3), 0, ATOMIC),
                10..60 => (rng.u32(3..400), 0, LOAD),
                _ if n % 2 == 0 => (rng.u32(1..3), 0, ATOMIC),
                _ => (rng.u32(1000..1_000_000), 32, LOAD),
            };
            taken(tid, time, HOT + offset, subclass, true)
        });
        assert_eq!(contended_in_sites(&agent), 500 * (second + 1), "at {second} s");
        verdicts.extend(agent.verdict());
    }
    verdicts.dedup();
    assert_eq!(verdicts[..3], [Undetermined, TrueSharing, Undetermined]);
}

#[test]
fn an_evicted_line_leaves_all_its_contended_loads_to_the_strays() {
    let mut agent = Agent::new();
    for second in 0..20 {
        agent.second(6000, |rng, n, time| {
            taken(rng.u32(1..600), time, HOT + 64 * u64::from(n % 150), ATOMIC, true)
        });
        assert_eq!(contended_in_sites(&agent), 6000 * (second + 1), "at {second} s");
    }
    let tracked: u64 = agent.detector.lines().map(|line| line.tally.total().contended).sum();
    assert!(tracked < 100_000, "hardly any line went: {tracked}");
}
