//! Runs groups of threads on one line of an agent, and checks its verdict every second.

use std::ops::Range;

use crate::model::Verdict;

use super::lifetime::{Agent, HOT};
use super::scenarios::{STORE, pick};
use super::trace::taken;

/// Threads that do the same.
#[derive(Clone)]
pub struct Group {
    tids: Range<u32>,
    /// The samples that they have each second, together.
    rate: u32,
    subclasses: &'static [u8],
    offsets: &'static [u64],
}

pub fn group(
    tids: Range<u32>,
    rate: u32,
    subclasses: &'static [u8],
    offsets: &'static [u64],
) -> Group {
    Group { tids, rate, subclasses, offsets }
}

/// The ids of a pool whose threads are all replaced every `life` seconds.
pub fn pool(size: u32, life: u32, second: u32) -> Range<u32> {
    let first = 100 + second / life * size;
    first..first + size
}

/// The line must have the verdict in each of these `seconds`. `groups` gets the second too.
#[track_caller]
pub fn holds(verdict: Verdict, seconds: Range<u64>, groups: impl Fn(u32) -> Vec<Group>) {
    is_among(&[verdict], seconds, groups);
}

#[track_caller]
pub fn is_among(verdicts: &[Verdict], seconds: Range<u64>, groups: impl Fn(u32) -> Vec<Group>) {
    let mut agent = Agent::new();
    for second in 0..seconds.end {
        let groups = groups(second as u32);
        let turns: Vec<_> = groups.iter().flat_map(|it| vec![it; it.rate as usize]).collect();
        agent.second(turns.len() as u32, |rng, n, time| {
            let Group { tids, subclasses, offsets, .. } = turns[n as usize].clone();
            let (subclass, offset) = (pick(rng, subclasses), pick(rng, offsets));
            let contended = subclass != STORE && rng.u8(..3) == 0;
            taken(rng.u32(tids), time, HOT + offset, subclass, contended)
        });
        let found = agent.verdict();
        assert!(
            agent.hot_line().is_none_or(|line| !line.parties.is_empty()),
            "nobody at {second} s"
        );
        let is_right = found.is_some_and(|found| verdicts.contains(&found));
        assert!(second < seconds.start || is_right, "{found:?} at {second} s");
    }
}
