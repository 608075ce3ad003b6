//! Accesses that cover several fields, as `ldp` and `stp` do.

use crate::model::Verdict::{FalseSharing, Mixed, TrueSharing, Undetermined};
use crate::sharing::Line;

use super::groups::{group, holds, is_among, pool};
use super::lifetime::{Agent, HOT};
use super::scenarios::{ATOMIC, LOAD, STORE, UPDATE, WIDE_LOAD, WIDE_STORE, pick};
use super::trace::taken;

/// Two threads read offset 0 and count at 8. One sample in a hundred copies both fields.
pub fn seldom_copied_line() -> Line {
    let mut agent = Agent::new();
    agent.second(1000, |rng, n, time| {
        let (subclass, offset) =
            if n < 10 { (WIDE_LOAD, 0) } else { pick(rng, &[(LOAD, 0), (ATOMIC, 8)]) };
        taken(rng.u32(1..3), time, HOT + offset, subclass, rng.bool())
    });
    agent.hot_line().unwrap().summary()
}

#[test]
fn copying_a_struct_now_and_then_does_not_tie_its_fields_together() {
    for neighbour in [group(3..5, 200, &[LOAD], &[0]), group(3..4, 200, UPDATE, &[0])] {
        holds(Mixed, 5..100, |_| {
            let copier = group(5..6, 1, &[WIDE_LOAD], &[0]);
            vec![group(1..3, 200, &[ATOMIC], &[8]), neighbour.clone(), copier]
        });
    }
}

#[test]
fn a_field_that_is_often_read_along_with_a_shared_one_is_not_apart() {
    for load in [&[WIDE_LOAD][..], &[LOAD, WIDE_LOAD]] {
        holds(TrueSharing, 5..100, |_| {
            vec![group(5..6, 200, load, &[0]), group(1..5, 200, &[ATOMIC], &[8])]
        });
    }
}

#[test]
fn a_constant_stays_one_though_a_thread_reads_it_along_with_a_field_of_its_own() {
    holds(Mixed, 5..100, |_| {
        let owner = [group(1..2, 8, &[WIDE_LOAD], &[0]), group(1..2, 8, &[STORE], &[8])];
        [owner, [group(2..6, 40, &[LOAD], &[0]), group(2..6, 44, &[ATOMIC], &[48])]].concat()
    });
}

#[test]
fn a_field_that_seldom_changes_is_a_constant_to_loads_that_begin_before_it() {
    for (verdict, writers) in [(FalseSharing, 1..2), (Mixed, 1..3)] {
        holds(verdict, 5..100, |second| {
            let changes = group(1..2, u32::from(second % 4 == 0), &[STORE], &[8]);
            let hot = group(writers.clone(), 200, &[ATOMIC], &[48]);
            vec![hot, group(3..7, 200, &[WIDE_LOAD], &[0]), changes]
        });
    }
}

#[test]
fn a_circle_is_no_busier_for_covering_many_fields_at_once() {
    holds(Mixed, 5..100, |_| {
        let wide = group(1..5, 200, &[WIDE_LOAD, WIDE_STORE], &[0]);
        vec![wide, group(1..5, 20, &[LOAD], &[4, 8, 12]), group(5..7, 50, &[ATOMIC], &[48])]
    });
}

#[test]
fn wide_loads_of_what_brief_threads_write_are_not_lumped_with_a_shared_counter() {
    is_among(&[Mixed, Undetermined], 5..100, |second| {
        let brief = |subclasses, at| group(pool(6, 1, second), 4, subclasses, at);
        vec![group(1..3, 4, &[ATOMIC], &[48]), brief(&[WIDE_LOAD], &[0]), brief(&[STORE], &[8])]
    });
}

#[test]
fn brief_threads_do_not_make_a_wide_access_seem_apart_from_what_it_covers() {
    for (size, rate) in [(4, 4), (10, 4), (30, 20), (100, 20)] {
        let brief = |second, subclasses, at| group(pool(size, 1, second), rate, subclasses, at);
        let lasting = |tid, subclasses, at| group(tid..tid + 1, rate, subclasses, at);
        let is_shared = |groups: &dyn Fn(u32) -> _| {
            is_among(&[TrueSharing, Undetermined], 5..100, groups);
        };
        is_shared(&|second| {
            let [a, b] = [lasting(1, &[WIDE_STORE], &[0]), lasting(2, &[WIDE_STORE], &[16])];
            vec![a, b, brief(second, &[LOAD], &[8, 24])]
        });
        is_shared(&|second| {
            let [a, b] = [lasting(1, &[STORE], &[8]), lasting(2, &[STORE], &[24])];
            vec![a, b, brief(second, &[WIDE_LOAD], &[0, 16])]
        });
        is_shared(&|second| {
            let counter = group(1..3, rate, &[ATOMIC], &[48]);
            vec![counter, lasting(1, &[WIDE_LOAD], &[0]), brief(second, &[STORE], &[8])]
        });
    }
}
