//! Many and unequal threads, for long enough that a line keeps few of their samples.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;

use crate::model::Verdict::{FalseSharing, Mixed, TrueSharing, Undetermined};

use super::groups::{Group, group, holds, is_among, pool};
use super::lifetime::{Agent, HOT};
use super::scenarios::{ATOMIC, LOAD, STORE, UPDATE, WIDE_LOAD};
use super::trace::{SECOND, feed, taken};

/// Two threads with a slot each, and another group.
fn slots_and(rate: u32, others: Group) -> Vec<Group> {
    vec![group(1..2, rate, UPDATE, &[0]), group(2..3, rate, UPDATE, &[8]), others]
}

/// Threads with a slot each, from this offset on.
fn slots(tids: Range<u32>, rate: u32, first: usize, width: usize) -> Vec<Group> {
    static OFFSETS: LazyLock<Vec<u64>> = LazyLock::new(|| (0..64).collect());
    let slots = OFFSETS[first..].chunks(1).step_by(width);
    tids.zip(slots).map(|(tid, slot)| group(tid..tid + 1, rate, UPDATE, slot)).collect()
}

/// Two threads that each write a field, and others that read both.
fn published(rate: u32, readers: Range<u32>, reads: u32) -> Vec<Group> {
    let [a, b] = [group(1..2, rate, &[STORE], &[0]), group(2..3, rate, &[STORE], &[8])];
    vec![a, b, group(readers, reads, &[LOAD], &[0, 8])]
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
fn a_thread_that_visits_two_counters_does_not_join_their_circles() {
    for (tids, subclasses, offsets) in [
        (20..21, &[LOAD], &[8, 16][..]),
        (20..21, &[ATOMIC], &[8, 16]),
        (20..21, &[WIDE_LOAD], &[8]),
        (1..5, &[ATOMIC], &[16]),
        (1..9, &[ATOMIC], &[24]),
    ] {
        holds(Mixed, 5..100, |_| {
            let [a, b] = [group(1..5, 100, &[ATOMIC], &[8]), group(5..9, 100, &[ATOMIC], &[16])];
            vec![a, b, group(tids.clone(), 2, subclasses, offsets)]
        });
    }
}

#[test]
fn a_rare_writer_joins_the_readers_of_its_fields() {
    holds(TrueSharing, 5..100, |_| {
        let [a, b] = [group(2..6, 100, &[LOAD], &[0]), group(6..10, 100, &[LOAD], &[8])];
        vec![a, b, group(1..2, 10, &[STORE], &[0, 8])]
    });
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

#[test]
fn threads_that_stay_do_not_seem_alone_once_others_have_gone() {
    holds(TrueSharing, 10..700, |second| published(20, pool(8, 2, second), 100));
    holds(Mixed, 10..700, |second| {
        slots_and(30, group(pool(64, 20, second), 60, &[ATOMIC], &[32]))
    });
}

#[test]
fn threads_that_are_seldom_sampled_keep_their_seats() {
    holds(TrueSharing, 400..1800, |_| vec![group(1..385, 2, &[ATOMIC], &[0])]);
    holds(TrueSharing, 100..1800, |_| published(4, 3..385, 8));
}

#[test]
fn threads_that_come_faster_than_seats_are_freed_cause_no_wrong_verdict() {
    for size in [30, 100, 300] {
        let pool = |second| pool(size, 1, second);
        is_among(&[TrueSharing, Undetermined], 1..200, |at| published(20, pool(at), 300));
        is_among(&[Mixed, Undetermined], 1..200, |at| {
            slots_and(200, group(pool(at), 5 * size, &[ATOMIC], &[32]))
        });
        is_among(&[Mixed, Undetermined], 1..200, |at| {
            vec![group(1..3, 200, &[ATOMIC], &[0]), group(pool(at), 300, &[LOAD], &[32])]
        });
    }
}

#[test]
fn threads_without_seats_that_do_as_the_others_leave_the_verdict_alone() {
    holds(TrueSharing, 10..100, |_| vec![group(1..2000, 500, &[ATOMIC], &[0])]);
    holds(Mixed, 10..100, |_| {
        vec![group(1..1000, 300, &[ATOMIC], &[0]), group(1..1000, 300, &[LOAD], &[32])]
    });
    holds(FalseSharing, 10..100, |second| slots(pool(8, 1, 4 * second), 30, 0, 8));
}

#[test]
fn writers_that_pause_keep_their_readers_while_other_threads_come_and_go() {
    holds(Mixed, 10..400, |second| {
        let rate = if second % 120 < 60 { 100 } else { 0 };
        let mut groups = slots_and(rate, group(3..23, 50, &[LOAD], &[0]));
        groups.push(group(pool(8, 1, second), 8, &[LOAD], &[0]));
        groups
    });
}

#[test]
fn a_trickle_of_brief_threads_costs_a_rare_writer_no_history() {
    holds(TrueSharing, 150..900, |second| {
        let writer = group(1..2, u32::from(second % 3 == 0), &[STORE], &[0]);
        let brief = group(pool(1, 1, 1000 + second), 1, &[LOAD], &[0]);
        vec![writer, group(3..203, 60, &[LOAD], &[0]), brief]
    });
}

#[test]
fn slots_of_brief_threads_show_beside_a_counter_of_lasting_ones() {
    let groups = |lasting: u32, second| {
        let mut groups = slots(pool(7, 1, 1000 + second), 30, 8, 8);
        groups.push(group(1..1 + lasting, if second == 0 { 2000 } else { 200 }, &[ATOMIC], &[0]));
        groups
    };
    holds(Mixed, 10..400, |second| groups(4, second));
    is_among(&[Mixed, Undetermined], 20..120, |second| groups(200, second));
}

#[test]
fn the_spare_events_of_brief_threads_do_not_crowd_out_a_counter() {
    holds(Mixed, 10..200, |second| {
        [slots(pool(3, 1, second), 20, 0, 16), vec![group(1..3, 20, &[ATOMIC], &[48])]].concat()
    });
}

#[test]
fn spare_events_do_not_make_a_minor_counter_major() {
    holds(FalseSharing, 10..200, |second| {
        [slots(pool(3, 1, second), 20, 0, 16), vec![group(1..3, 4, &[ATOMIC], &[48])]].concat()
    });
}

#[test]
fn a_few_writes_among_busy_readers_do_not_make_a_minor_counter_major() {
    for reads in (900..2100).step_by(30) {
        is_among(&[FalseSharing, Undetermined], 20..100, |_| {
            let counter = group(2..4, 2, &[ATOMIC], &[48]);
            vec![group(1..2, 36, &[STORE], &[0]), counter, group(4..6, reads, &[LOAD], &[8])]
        });
    }
}

#[test]
fn a_benchmark_that_starts_new_threads_for_each_round_keeps_its_verdict() {
    holds(FalseSharing, 5..60, |second| slots(pool(64, 1, second), 10, 0, 1));
    let locked = |second| {
        let lock = group(pool(384, 1, second), 250, &[ATOMIC], &[0]);
        vec![lock, group(pool(384, 1, second), 250, UPDATE, &[8, 16, 24, 32])]
    };
    holds(TrueSharing, 5..50, locked);
    // Those who take the freed seats may have too few samples between them.
    is_among(&[TrueSharing, Undetermined], 0..200, locked);
}

#[test]
fn threads_with_a_sample_or_two_do_not_hide_half_of_a_mixed_line() {
    for size in [2, 10, 100] {
        let counter = |tids| group(tids, 4, &[ATOMIC], &[32]);
        let readers = |tids| group(tids, 4, &[LOAD], &[48]);
        let brief = |second| pool(size, 1, second);
        is_among(&[Mixed, Undetermined], 0..200, |at| slots_and(4, counter(brief(at))));
        is_among(&[Mixed, Undetermined], 0..200, |at| vec![counter(brief(at)), readers(1..4)]);
        is_among(&[Mixed, Undetermined], 0..200, |at| vec![counter(1..4), readers(brief(at))]);
    }
}

#[test]
fn a_counter_of_brief_threads_shows_though_few_of_their_samples_are_kept() {
    holds(Mixed, 10..300, |second| slots_and(20, group(pool(2, 1, second), 20, &[ATOMIC], &[32])));
}

#[test]
fn readers_with_a_sample_or_two_do_not_make_a_lasting_writers_field_seem_private() {
    for (rate, life, reads) in [(2, 1, 2), (20, 1, 20), (6, 1, 6), (40, 20, 20)] {
        is_among(&[TrueSharing, Undetermined], 5..100, |second| {
            published(rate, pool(100, life, second), reads)
        });
    }
}

#[test]
fn a_verdict_from_the_first_cpus_of_a_round_is_revised_at_its_end() {
    let (mut agent, mut rng) = (Agent::new(), Rng::with_seed(1));
    let mut drain = |tids: Range<u32>, offset| {
        let sample =
            |_| taken(rng.u32(tids.clone()), rng.u64(..SECOND), HOT + offset, ATOMIC, true);
        let mut trace: Vec<_> = (0..100 * tids.len()).map(sample).collect();
        trace.sort_by_key(|taken| (taken.cpu, taken.sample.time));
        feed(&mut agent.detector, &trace);
    };
    (1..17).for_each(|tid| drain(tid..tid + 1, tid.into()));
    drain(100..108, 56);
    assert_eq!(agent.verdict(), Some(FalseSharing));
    agent.detector.review();
    assert_eq!(agent.verdict(), Some(Mixed));
}
