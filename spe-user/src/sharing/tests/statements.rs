//! Threads that use a line through more instructions than it lists.

use std::collections::BTreeSet;

use crate::model::Verdict::{self, FalseSharing, Mixed, TrueSharing};
use crate::sharing::party::Event;
use crate::sharing::width::Ruler;
use crate::sharing::{Address, Detector, Instruction, Line, LineSize, Span, Width};

use super::lifetime::{Agent, HOT, update};
use super::scenarios::{ATOMIC, FP_LOAD, FP_STORE, LOAD, STORE, pick};
use super::strays::contended_in_sites;
use super::trace::{SECOND, by, taken};

fn statement(pc: u64) -> u64 {
    (pc & 0x3f_ffff) / 64
}

fn samples_by(line: &Line, n: u64) -> u64 {
    let of_statement = line.listed().filter(|(_, access)| statement(access.pc) == n);
    of_statement.map(|(_, access)| access.tally.total().samples).sum()
}

/// So many statements of these threads, their weight, and what they do where: a form, an
/// offset and a width. Go's nil check has none.
type Code = (u64, &'static [u32], usize, u8, u64, u8);

/// The last part of the code joins in after a second.
fn verdict_on(code: &[Code]) -> Option<Verdict> {
    let parts = Vec::from_iter((0..code.len()).flat_map(|part| vec![part; code[part].2]));
    let measure = |at: Address| {
        let (.., bytes) = code[statement(at.va) as usize / 1000];
        let width = Some(Width::Bytes(bytes.max(1)));
        (at, Instruction { width, is_probe: bytes == 0, is_locking: false })
    };
    let mut agent = Agent::new();
    for second in 0..20 {
        let late = if second == 0 { code[code.len() - 1].2 } else { 0 };
        agent.second(if second == 0 { 500 } else { 2000 }, |rng, _, time| {
            let part = pick(rng, &parts[..parts.len() - late]);
            let (statements, threads, _, subclass, offset, _) = code[part];
            let taken = taken(pick(rng, threads), time, HOT + offset, subclass, rng.u8(..4) == 0);
            by(1000 * part as u64 + rng.u64(..statements), taken)
        });
        agent.detector.learn(agent.detector.unmeasured().into_iter().map(measure).collect());
    }
    agent.detector.review();
    agent.verdict()
}

#[test]
fn a_field_counts_in_full_though_each_of_its_instructions_is_rare() {
    let slots = [(80, &[1][..], 25, ATOMIC, 0, 8), (80, &[2], 25, ATOMIC, 8, 8)];
    assert_eq!(verdict_on(&[slots[0], slots[1], (999, &[1, 2], 50, ATOMIC, 32, 8)]), Some(Mixed));
}

#[test]
fn a_lock_and_its_constants_are_weighed_with_all_their_instructions() {
    for (places, reads, share, verdict) in [(60, 1, 25, TrueSharing), (1, 300, 150, Mixed)] {
        let futex = (2 * places, &[1, 2][..], 50, ATOMIC, 0, 4);
        let (poison, constant) =
            ((places, &[1, 2][..], 25, LOAD, 4, 1), (reads, &[1, 2][..], share, LOAD, 16, 8));
        assert_eq!(verdict_on(&[futex, poison, constant]), Some(verdict));
    }
}

#[test]
fn rare_loads_do_not_take_after_a_busier_one_that_uses_what_another_thread_writes() {
    for (written, busier, rare) in [(8, 16, 8), (0, 8, 0)] {
        let (writer, own) =
            ((1, &[1][..], 30, ATOMIC, written, 8), (70, &[2][..], 30, ATOMIC, 32, 8));
        let code = [writer, own, (1, &[2], 2, LOAD, 0, busier), (500, &[2], 58, LOAD, 0, rare)];
        assert_eq!(verdict_on(&code), Some(FalseSharing), "{rare} bytes");
    }
}

#[test]
fn a_lump_is_what_most_of_the_listed_instructions_like_it_are() {
    let (one, two) = (&[1][..], &[2][..]);
    let cases: [(&[Code], _); _] = [
        (&[(100, one, 50, FP_STORE, 0, 8), (1, two, 50, LOAD, 8, 8)], FalseSharing),
        (&[(900, one, 50, STORE, 0, 16), (1, two, 50, LOAD, 8, 8)], TrueSharing),
        (&[(1, one, 30, STORE, 8, 8), (900, two, 70, LOAD, 0, 16)], TrueSharing),
        (
            &[(1, one, 30, STORE, 0, 8), (900, two, 65, LOAD, 0, 8), (1, two, 5, LOAD, 0, 0)],
            TrueSharing,
        ),
        (
            &[
                (100, one, 49, ATOMIC, 32, 8),
                (5, one, 1, FP_STORE, 0, 8),
                (1, two, 50, FP_LOAD, 8, 8),
            ],
            FalseSharing,
        ),
    ];
    for (code, verdict) in cases {
        assert_eq!(verdict_on(code), Some(verdict), "{code:?}");
    }
}

#[test]
fn a_lump_at_an_odd_offset_does_not_narrow_another_whose_width_is_inferred() {
    let mut agent = Agent::new();
    agent.second(5000, |rng, n, time| {
        let offset = pick(rng, &[0, 17]);
        by(1000 * offset + rng.u64(..300), taken(1 + n % 2, time, HOT + offset, STORE, true))
    });
    let (line, unknown) = (agent.hot_line().unwrap(), Default::default());
    let ruler = Ruler::new(line, &unknown, LineSize::default());
    let width = |offset| {
        let mut lumps = line.accesses().filter(|(_, access)| access.is_lump());
        let (party, lump) = lumps.find(|(_, access)| access.starts.contains(offset)).unwrap();
        ruler.extent(party, lump, offset).bytes
    };
    assert_eq!([0, 17].map(width), [8, 1]);
}

#[test]
fn a_verdict_does_not_depend_on_how_many_statements_do_the_same() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut part = || -> Code {
        let (rng, threads) = (&mut rng, [&[1][..], &[2], &[1], &[2], &[1, 2]]);
        let form = pick(rng, &[LOAD, LOAD, STORE, STORE, ATOMIC, FP_LOAD, FP_STORE]);
        let (offset, bytes) = pick(rng, &[(0, 8), (0, 16), (8, 4), (8, 8), (16, 16), (24, 8)]);
        let bytes = if (form, offset) == (LOAD, 0) && rng.bool() { 0 } else { bytes };
        let (statements, share) = (pick(rng, &[1, 30, 100, 500]), pick(rng, &[2, 30, 60]));
        (statements, pick(rng, &threads), share, form, offset, bytes)
    };
    for _ in 0..30 {
        let many = [(); 4].map(|()| part());
        let few =
            many.map(|(_, threads, share, form, at, bytes)| (1, threads, share, form, at, bytes));
        assert_eq!(verdict_on(&many), verdict_on(&few), "{many:?}");
    }
}

#[test]
fn a_hot_instruction_that_comes_after_many_others_decides_the_verdict() {
    for span in [Span::Recent, Span::WholeInput] {
        for (before, after, verdict) in [(8, 0, TrueSharing), (0, 8, FalseSharing)] {
            let mut agent = Agent::new();
            agent.detector = Detector::new(LineSize::default(), span);
            agent.second(1000, |rng, _, time| by(rng.u64(..100), update(rng, time, before)));
            for _ in 0..30 {
                agent.second(1000, |rng, _, time| by(100, update(rng, time, after)));
            }
            assert_eq!(agent.verdict(), Some(verdict), "{span:?}");
        }
    }
}

#[test]
fn latecomers_are_listed_once_they_are_busier_than_the_rest() {
    for (hot, percent) in [(1, 25), (10, 100)] {
        let mut agent = Agent::new();
        agent.second(5000, |rng, _, time| by(rng.u64(..40), update(rng, time, 8)));
        agent.second(40_000, |rng, n, time| {
            let statements = if n % 100 < percent { 100..100 + hot } else { 200..700 };
            by(rng.u64(statements), update(rng, time, 8))
        });
        let line = agent.hot_line().unwrap();
        let listed: u64 = (100..100 + hot).map(|n| samples_by(line, n)).sum();
        assert!((360..400).contains(&(listed / u64::from(percent))), "{listed} of {percent}%");
    }
}

#[test]
fn the_only_writer_of_a_field_is_listed_however_rare_and_whenever_it_came() {
    for when in [0..1, 9..10] {
        let mut agent = Agent::new();
        for second in 0..10 {
            agent.second(4000, |rng, n, time| match n {
                ..2 if when.contains(&second) => by(999, taken(1, time, HOT, STORE, false)),
                _ => by(rng.u64(..50 + 5 * second), taken(1, time, HOT, LOAD, true)),
            });
        }
        assert_eq!(samples_by(agent.hot_line().unwrap(), 999), 2, "in {when:?} s");
    }
}

#[test]
fn a_rare_load_that_has_all_the_contention_is_among_the_strays_of_a_line_without_a_verdict() {
    let mut agent = Agent::new();
    agent.second(3000, |rng, n, time| by(rng.u64(..70), taken(1, time, HOT, LOAD, n % 100 == 0)));
    agent.second(5000, |rng, n, time| match n % 100 {
        0 => by(500, taken(1, time, HOT, LOAD, true)),
        _ => by(rng.u64(..70), taken(1, time, HOT, LOAD, false)),
    });
    let found = agent.detector.strays().iter().find(|(it, _)| statement(it.code.va) == 500);
    assert_eq!(found.map(|(_, tally)| tally.contended), Some(50));
}

#[test]
fn one_that_is_three_times_as_busy_is_listed_though_its_rivals_have_two_epochs_of_samples() {
    let mut agent = Agent::new();
    for second in 0..1100 {
        agent.second(70, |rng, n, time| {
            let is_newcomer = n >= 64 && second >= 600;
            by(if is_newcomer { 500 } else { rng.u64(..32) }, update(rng, time, 8))
        });
    }
    assert!(samples_by(agent.hot_line().unwrap(), 500) > 0);
}

#[test]
fn the_list_of_a_steady_line_stays_as_it_is() {
    for statements in [40, 100, 5000] {
        let (mut agent, mut lists) = (Agent::new(), BTreeSet::new());
        for _ in 0..700 {
            agent.second(200, |rng, _, time| by(rng.u64(..statements), update(rng, time, 8)));
            let code = Vec::from_iter(agent.hot_line().unwrap().code());
            lists.extend((code.len() >= 128).then_some(code));
        }
        assert!((1..=2).contains(&lists.len()), "{} lists of {statements} statements", lists.len());
    }
}

#[test]
fn each_contended_load_counts_once_and_each_byte_as_instructions_come_and_go() {
    for (lines, offsets, threads) in [(1, 2, 4), (1, 64, 4), (400, 2, 2), (1, 2, 300)] {
        let mut agent = Agent::new();
        for second in 1..=60 {
            agent.second(4000, |rng, n, time| {
                let va = u64::from(n % lines) << 6 | rng.u64(..offsets);
                let tid = 1 + rng.u32(..threads) / if second < 15 { 1 } else { 4 };
                let (subclass, last) = (pick(rng, &[LOAD, STORE]), pick(rng, &[1, 200]));
                let taken = taken(tid, time, va, subclass, n % 2 == 0);
                by(second / 10 * 200 + rng.u64(..last), taken)
            });
            assert_eq!(contended_in_sites(&agent), 2000 * second, "{lines} lines of {threads}");
            let bytes: usize = agent.detector.lines().map(Line::bytes).sum();
            assert_eq!(agent.detector.table.bytes, bytes);
            for party in agent.detector.lines().flat_map(|line| &line.parties) {
                let starts = |event: &Event| party.accesses[usize::from(event.access)].starts;
                assert!(party.events.iter().all(|event| starts(event).contains(event.offset)));
            }
        }
    }
}

#[test]
fn four_full_lists_take_the_room_that_the_manual_says() {
    let mut agent = Agent::new();
    agent.second(20_000, |rng, n, time| {
        let taken =
            taken(1 + n % 4, time, HOT + u64::from(n % 4) * 8, pick(rng, &[LOAD, STORE]), true);
        by(rng.u64(..33), taken)
    });
    agent.detector.table.make_room(|_| unreachable!());
    let bytes = agent.hot_line().unwrap().bytes();
    assert!((37_000..42_000).contains(&bytes), "{bytes}");
}

#[test]
fn a_thread_that_uses_every_byte_has_every_sample_counted() {
    let mut agent = Agent::new();
    agent.second(20_000, |rng, _, time| {
        let taken = taken(1, time, HOT + rng.u64(..64), pick(rng, &[LOAD, STORE]), true);
        by(if time < SECOND / 2 { rng.u64(..1000) } else { 1000 }, taken)
    });
    let party = &agent.hot_line().unwrap().parties[0];
    assert_eq!((party.accesses.len(), party.samples()), (144, 20_000));
}
