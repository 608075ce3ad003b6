//! Locks, with the accesses that their arm64 code makes for each use.

use fastrand::Rng;

use crate::model::Verdict::{self, FalseSharing, Mixed, TrueSharing};
use crate::sharing::{Detector, Instruction, Line, LineSize, Span, Width};

use super::scenarios::{ATOMIC, LOAD, STORE, pick};
use super::trace::{SECOND, feed, taken};

/// An instruction's subclass, offset and width, and whether it is known as a lock's. A probe is
/// given no width.
pub type Use = (u8, u8, u8, bool);

/// The atomics are in the compiler's helpers, and the function that unlocks has no symbol.
const GLIBC_MUTEX: &[Use] = &[
    (LOAD, 16, 4, true),
    (LOAD, 16, 4, true),
    (ATOMIC, 0, 4, false),
    (LOAD, 8, 4, true),
    (LOAD, 12, 4, true),
    (STORE, 8, 8, true),
    (LOAD, 16, 4, false),
    (STORE, 8, 4, false),
    (LOAD, 12, 4, false),
    (STORE, 12, 4, false),
    (LOAD, 16, 4, false),
    (ATOMIC, 0, 4, false),
];
const GLIBC_READ_LOCK: &[Use] = &[
    (LOAD, 24, 4, true),
    (LOAD, 48, 4, true),
    (ATOMIC, 0, 4, false),
    (LOAD, 24, 4, true),
    (LOAD, 28, 4, true),
    (LOAD, 0, 4, true),
    (ATOMIC, 0, 4, false),
];
const MUSL_MUTEX: &[Use] = &[
    (LOAD, 0, 4, true),
    (LOAD, 4, 4, true),
    (STORE, 4, 4, true),
    (LOAD, 8, 4, true),
    (LOAD, 0, 4, true),
    (LOAD, 4, 4, true),
    (STORE, 4, 4, true),
];
const RUST_MUTEX: &[Use] = &[(ATOMIC, 0, 4, false), (LOAD, 4, 1, false), (ATOMIC, 0, 4, false)];
const RUST_READ_LOCK: &[Use] =
    &[(LOAD, 0, 4, false), (ATOMIC, 0, 4, false), (LOAD, 8, 1, false), (ATOMIC, 0, 4, false)];

pub const NIL_CHECK: Use = (LOAD, 0, 0, false);
const GO_READ_LOCK: &[Use] = &[NIL_CHECK, (ATOMIC, 16, 4, true), NIL_CHECK, (ATOMIC, 16, 4, true)];

fn line(threads: &[&[Use]], has_binary: bool) -> Line {
    detector(threads, has_binary).lines().next().unwrap().summary()
}

/// Has seen one line, which each thread uses in its own way.
pub fn detector(threads: &[&[Use]], has_binary: bool) -> Detector {
    const LINE: u64 = 0x1000;
    let (mut rng, all) = (Rng::with_seed(1), threads.concat());
    let sample = |n: u64| {
        let thread = rng.usize(..threads.len());
        let (subclass, offset, bytes, is_locking) = pick(&mut rng, threads[thread]);
        let (va, contended) = (LINE + u64::from(offset), subclass != STORE && rng.u8(..4) == 0);
        let mut taken = taken(1 + thread as u32, SECOND + n * 1_000_000, va, subclass, contended);
        // Code that works on a second mutex, 40 bytes on, is the same code.
        let is_same =
            |it: &Use| (it.0, it.1 % 40, it.2, it.3) == (subclass, offset % 40, bytes, is_locking);
        taken.sample.record.pc = 4 * all.iter().position(is_same).unwrap() as u64;
        taken
    };
    let mut detector = Detector::new(LineSize::default(), Span::WholeInput);
    feed(&mut detector, &(0..2000).map(sample).collect::<Vec<_>>());
    let measured = detector.unmeasured().into_iter().map(|code| {
        let (.., bytes, is_locking) = all[code.va as usize / 4];
        let width = Some(Width::Bytes(bytes.max(1)));
        (code, Instruction { width, is_locking, is_probe: bytes == 0 })
    });
    detector.learn(measured.filter(|_| has_binary).collect());
    detector.review();
    detector
}

/// The verdict on such a line, and the offsets that travel with its lock.
pub fn judge(threads: &[&[Use]]) -> (Verdict, Vec<u8>) {
    let judgement = line(threads, true).judgement;
    (judgement.verdict, judgement.passengers.iter().collect())
}

fn judge_without_binary(threads: &[&[Use]]) -> Verdict {
    line(threads, false).judgement.verdict
}

pub fn a_shared_lock_and_a_private_one() -> Line {
    let mut own = moved(GLIBC_MUTEX, 40);
    own.iter_mut().for_each(|(.., is_locking)| *is_locking = false);
    line(&[GLIBC_MUTEX, GLIBC_MUTEX, &own], true)
}

/// Two threads take the mutexes at these offsets.
pub fn shared_locks(offsets: &[i8]) -> Line {
    let uses: Vec<_> = offsets.iter().flat_map(|&by| moved(GLIBC_MUTEX, by)).collect();
    line(&[&uses, &uses], true)
}

/// A line whose threads each read the words at some offsets, and write those at others.
pub fn line_of_words(threads: &[(Vec<u8>, Vec<u8>)]) -> Line {
    let uses = |(reads, writes): &(Vec<u8>, Vec<u8>)| {
        let loads = reads.iter().map(|&offset| (LOAD, offset, 8, false));
        loads.chain(writes.iter().map(|&offset| (STORE, offset, 8, false))).collect()
    };
    let threads: Vec<Vec<Use>> = threads.iter().map(uses).collect();
    line(&threads.iter().map(Vec::as_slice).collect::<Vec<_>>(), true)
}

/// What is left in the line of a lock that begins `by` bytes into it, or before it.
pub fn moved(lock: &[Use], by: i8) -> Vec<Use> {
    let moved = |&(subclass, offset, bytes, is_locking): &Use| {
        Some((subclass, offset.checked_add_signed(by)?, bytes, is_locking))
    };
    lock.iter().filter_map(moved).collect()
}

fn update(offset: u8) -> [Use; 2] {
    [(LOAD, offset, 8, false), (STORE, offset, 8, false)]
}

#[test]
fn a_contended_lock_is_truly_shared_whatever_constants_it_reads() {
    for (lock, constants) in [
        (GLIBC_MUTEX, &[16][..]),
        (GLIBC_READ_LOCK, &[24, 28, 48]),
        (MUSL_MUTEX, &[0, 8]),
        (RUST_MUTEX, &[4]),
        (RUST_READ_LOCK, &[8]),
        (&[GO_READ_LOCK, &[(LOAD, 24, 8, false)]].concat(), &[24]),
    ] {
        for threads in [2, 8, 64, 250] {
            assert_eq!(judge(&vec![lock; threads]), (TrueSharing, constants.into()), "{lock:?}");
        }
    }
}

#[test]
fn a_channel_is_truly_shared_though_each_end_has_an_index_of_its_own() {
    let end = |index| {
        [(LOAD, 0), (STORE, 0), (LOAD, 8), (LOAD, index), (STORE, index)]
            .map(|(subclass, offset)| (subclass, offset, 8, true))
    };
    assert_eq!(judge(&[&end(48), &end(56)]), (TrueSharing, vec![8, 48, 56]));
}

#[test]
fn what_lies_beside_a_lock_is_still_falsely_shared() {
    let constant = [GLIBC_MUTEX, &[(LOAD, 48, 8, false); 6]].concat();
    assert_eq!(judge(&[&constant, &constant]), (Mixed, vec![16]));
    assert_eq!(judge(&[GLIBC_MUTEX, GLIBC_MUTEX, &update(48)]), (Mixed, vec![16]));
    let next = moved(GLIBC_MUTEX, 40);
    assert_eq!(judge(&[GLIBC_MUTEX, &next]), (FalseSharing, vec![]));
    assert_eq!(judge(&[GLIBC_MUTEX, GLIBC_MUTEX, &next]).0, Mixed);
    assert_eq!(judge(&[GLIBC_MUTEX, GLIBC_MUTEX, &next, &next]), (Mixed, vec![16, 56]));
}

#[test]
fn a_threads_own_lock_is_falsely_shared_with_one_that_it_shares() {
    let both = |lock, by| [lock, &moved(lock, by)[..]].concat();
    for lock in [GLIBC_MUTEX, MUSL_MUTEX] {
        assert_eq!(judge(&[lock, &both(lock, 40)]).0, Mixed, "{lock:?}");
    }
    let [a, b, c] = [8, 16, 24].map(|by| both(RUST_MUTEX, by));
    assert_eq!(judge(&[&a, &b, &c]).0, Mixed);
}

#[test]
fn constants_that_are_read_once_under_the_lock_travel_with_it() {
    let push = [&update(24)[..], &[(LOAD, 8, 8, false), (LOAD, 16, 8, false)]].concat();
    let vector = [RUST_MUTEX, &push].concat();
    assert_eq!(judge(&[&vector, &vector]), (TrueSharing, vec![4, 8, 16]));
}

#[test]
fn data_that_changes_now_and_then_under_an_unknown_lock_is_shared() {
    let read =
        [(ATOMIC, 0, 4, false), (LOAD, 8, 8, false), (LOAD, 16, 8, false), (ATOMIC, 0, 4, false)];
    let uses = [read.repeat(10), vec![(STORE, 8, 8, false), (STORE, 16, 8, false)]].concat();
    assert_eq!(judge(&[&uses[..]; 4]).0, TrueSharing);
}

#[test]
fn a_constant_that_spills_into_the_next_line_is_like_any_other() {
    let (end, next) = (moved(GLIBC_MUTEX, -16), moved(GLIBC_MUTEX, 32));
    assert_eq!(judge(&[&end, &update(32)]), (FalseSharing, vec![]));
    assert_eq!(judge(&[&end, &next, &next]), (Mixed, vec![48]));
    assert_eq!(judge(&[[&end[..]; 32], [&next[..]; 32]].concat()), (Mixed, vec![48]));
}

#[test]
fn a_constant_whose_loads_never_fetch_the_line_needs_no_padding() {
    // A vector's end, and two constants. Under a lock in another line, only the first load misses.
    for (missing, verdict) in [(&[8][..], TrueSharing), (&[8, 16], Mixed), (&[8, 16, 24], Mixed)] {
        let mut rng = Rng::with_seed(1);
        let sample = |n: u64| {
            let (subclass, offset) =
                pick(&mut rng, &[(LOAD, 8), (STORE, 8), (LOAD, 16), (LOAD, 24)]);
            let contended = subclass == LOAD && missing.contains(&offset) && rng.bool();
            let mut taken = taken(rng.u32(1..5), n * SECOND, 0x1000 + offset, subclass, contended);
            taken.sample.record.pc += 16 * offset;
            taken
        };
        let mut detector = Detector::new(LineSize::default(), Span::WholeInput);
        feed(&mut detector, &Vec::from_iter((0..2000).map(sample)));
        detector.review();
        let judgement = detector.lines().next().unwrap().judgement;
        assert_eq!(
            (judgement.verdict, judgement.passengers.is_empty()),
            (verdict, verdict == Mixed)
        );
    }
}

#[test]
fn a_flag_beside_a_counter_is_not_taken_for_a_poison_flag() {
    let (count, poll) = ((ATOMIC, 0, 4, false), (LOAD, 4, 1, false));
    // Other threads poll it; it is read more often than a lock would; it is no byte; it is too far.
    assert_eq!(judge(&[&[count], &[count], &[poll]]), (Mixed, vec![]));
    assert_eq!(judge(&[vec![&[count][..]; 100], vec![&[poll]; 66]].concat()), (Mixed, vec![]));
    for both in [
        &[count, poll, poll][..],
        &[count, count, (LOAD, 4, 4, false)],
        &[count, count, (LOAD, 12, 1, false)],
    ] {
        assert_eq!(judge(&[both, both]), (Mixed, vec![]), "{both:?}");
    }
}

#[test]
fn glibcs_mutex_is_known_without_the_binary_wherever_it_lies() {
    for (by, threads) in [(0, 2), (8, 8), (24, 64), (40, 250)] {
        let mutex = moved(GLIBC_MUTEX, by);
        assert_eq!(judge_without_binary(&vec![&mutex[..]; threads]), TrueSharing, "at {by}");
    }
}

#[test]
fn a_mutexs_layout_excuses_nothing_beside_it() {
    let (next, polled) = (moved(GLIBC_MUTEX, 40), [(LOAD, 16, 4, false)]);
    let constant = [GLIBC_MUTEX, &[(LOAD, 48, 8, false); 6]].concat();
    for threads in [
        &[GLIBC_MUTEX, GLIBC_MUTEX, &update(48)][..],
        &[GLIBC_MUTEX, GLIBC_MUTEX, &next],
        &[GLIBC_MUTEX, GLIBC_MUTEX, &next, &next],
        &[GLIBC_MUTEX, GLIBC_MUTEX, &polled],
        &[&constant, &constant],
    ] {
        assert_eq!(judge_without_binary(threads), Mixed, "{threads:?}");
    }
}

#[test]
fn counts_beside_constants_are_not_taken_for_a_mutex() {
    let all = |subclass, offsets: &[u8]| {
        Vec::from_iter(offsets.iter().map(|&at| (subclass, at, 4, false)))
    };
    let struct_of = |atomics, stores, loads| -> Vec<Use> {
        [all(ATOMIC, atomics), all(STORE, stores), all(LOAD, stores), all(LOAD, loads)].concat()
    };
    let every_mark = struct_of(&[0, 0], &[8, 12], &[16, 16]);
    assert_eq!(judge_without_binary(&[&every_mark, &every_mark]), TrueSharing);
    for uses in [
        // What `make_shared` gives for a struct of integers that nobody changes.
        struct_of(&[8, 8], &[], &[16, 20, 24]),
        struct_of(&[0, 0], &[], &[24, 28, 48]),
        // Each lacks one of those marks.
        struct_of(&[0, 0], &[8], &[12, 16, 16]),
        struct_of(&[0, 0], &[12], &[8, 16, 16]),
        struct_of(&[0, 0, 8, 12], &[], &[16, 16]),
        struct_of(&[], &[0, 8, 12], &[16, 16]),
        struct_of(&[4, 4], &[12, 16], &[20, 20]),
    ] {
        assert_eq!(judge_without_binary(&[&uses, &uses]), Mixed, "{uses:?}");
        assert_eq!(judge(&[&uses, &uses]).0, Mixed, "{uses:?}");
    }
}

#[test]
fn threads_that_seldom_take_a_lock_and_work_long_under_it_stay_in_its_circle() {
    let batch = [GLIBC_MUTEX, &update(40).repeat(50)].concat();
    let threads = [GLIBC_MUTEX, GLIBC_MUTEX, GLIBC_MUTEX, GLIBC_MUTEX, GLIBC_MUTEX, &batch, &batch];
    assert_eq!(judge(&threads).0, TrueSharing);
}

#[test]
fn a_locks_user_that_visits_other_threads_data_does_not_join_them() {
    let producer = [(STORE, 48, 8, false)];
    for (lock, times) in [(GLIBC_MUTEX, 17), (RUST_MUTEX, 70)] {
        for visit in [(LOAD, 48, 8, false), (ATOMIC, 48, 8, false)] {
            let visitor = [lock.repeat(times), vec![visit]].concat();
            let threads = [lock, &visitor, &producer, &[(LOAD, 48, 8, false)]];
            assert_eq!(judge(&threads).0, Mixed, "{lock:?} {visit:?}");
        }
    }
}
