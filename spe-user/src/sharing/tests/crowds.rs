//! Many and unequal threads, for long enough that a line keeps few of their samples.

use std::ops::Range;

use crate::model::Verdict::{self, FalseSharing, Mixed, TrueSharing};

use super::lifetime::{Agent, HOT};
use super::scenarios::{ATOMIC, LOAD, STORE, UPDATE, pick};
use super::trace::taken;

/// Threads that do the same.
#[derive(Clone)]
struct Group {
    tids: Range<u32>,
    /// The samples that they have each second, together.
    rate: u32,
    subclasses: &'static [u8],
    offsets: &'static [u64],
}

fn group(tids: Range<u32>, rate: u32, subclasses: &'static [u8], offsets: &'static [u64]) -> Group {
    Group { tids, rate, subclasses, offsets }
}

/// Two threads with a slot each, and another group.
fn slots_and(rate: u32, others: Group) -> Vec<Group> {
    vec![group(1..2, rate, UPDATE, &[0]), group(2..3, rate, UPDATE, &[8]), others]
}

/// The line must have the verdict in each of these `seconds`. `groups` gets the second too.
#[track_caller]
fn holds(verdict: Verdict, seconds: Range<u64>, groups: impl Fn(u32) -> Vec<Group>) {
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
        assert!(second < seconds.start || found == Some(verdict), "{found:?} at {second} s");
    }
}

#[test]
fn threads_that_sum_counters_now_and_then_never_make_them_shared() {
    for summers in [1, 20] {
        holds(FalseSharing, 10..1000, |_| {
            slots_and(50, group(10..10 + summers, 2, &[LOAD], &[0, 8]))
        });
    }
}

#[test]
fn a_verdict_outlasts_a_fall_in_load() {
    holds(FalseSharing, 10..1600, |second| {
        let summer = group(10..11, u32::from(second % 10 == 0), &[LOAD], &[0, 8]);
        slots_and(if second < 400 { 500 } else { 2 }, summer)
    });
}

#[test]
fn a_rare_writer_is_not_lost_among_busy_readers() {
    holds(TrueSharing, 50..100, |_| {
        vec![group(1..2, 1, &[STORE], &[0]), group(2..6, 1000, &[LOAD], &[0])]
    });
    holds(Mixed, 10..700, |_| {
        vec![group(1..3, 15, &[ATOMIC], &[48]), group(3..9, 500, &[LOAD], &[0])]
    });
}

#[test]
fn a_counter_of_many_light_threads_shows_beside_busy_slots() {
    holds(Mixed, 20..700, |_| slots_and(100, group(10..210, 100, &[ATOMIC], &[32])));
}

#[test]
fn threads_that_have_gone_leave_their_seats_to_new_ones() {
    holds(FalseSharing, 10..700, |second| {
        let [a, b] = [1, 2].map(|n| n + 2 * second..n + 2 * second + 1);
        vec![group(a, 50, UPDATE, &[0]), group(b, 50, UPDATE, &[8])]
    });
}

#[test]
fn a_writer_finds_a_seat_among_more_readers_than_there_are_seats() {
    holds(FalseSharing, 30..60, |second| {
        let writer = group(1..2, if second < 20 { 0 } else { 100 }, UPDATE, &[0]);
        vec![group(2..382, 400, &[LOAD], &[8]), writer]
    });
}

#[test]
fn a_line_keeps_its_latest_users_though_they_fall_silent() {
    // A pool is replaced at once.
    holds(TrueSharing, 10..200, |second| {
        let first = 1 + 1000 * (second / 60);
        vec![group(first..first + 256, 500, &[ATOMIC], &[0])]
    });
    // The only writer pauses.
    holds(TrueSharing, 20..400, |second| {
        let writer = group(1..2, if second % 60 < 20 { 100 } else { 0 }, &[STORE], &[0]);
        vec![writer, group(2..232, 500, &[LOAD], &[0])]
    });
}

#[test]
fn a_light_writer_among_busy_readers_does_not_magnify_a_rare_reader_of_its_field() {
    holds(FalseSharing, 60..1500, |second| {
        let summer = group(4..5, u32::from(second % 20 == 0), &[LOAD], &[0]);
        vec![group(1..3, 100, &[LOAD], &[8]), group(3..4, 10, UPDATE, &[0]), summer]
    });
}
