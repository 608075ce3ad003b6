//! Threads that use a line through more instructions than it lists.

use fastrand::Rng;

use crate::model::Verdict::{FalseSharing, Mixed, TrueSharing};
use crate::sharing::{Address, Detector, Instruction, Line, LineSize, Span, Width};

use super::lifetime::{Agent, HOT, update};
use super::scenarios::{ATOMIC, LOAD, STORE, pick};
use super::strays::contended_in_sites;
use super::trace::{Taken, taken};

/// The same sample, from the `n`th statement of its kind.
fn by(n: u64, mut taken: Taken) -> Taken {
    taken.sample.record.pc += 64 * n;
    taken
}

/// One of a hundred statements, of which the `n`th has about one run in `n * n`.
fn mostly_early(rng: &mut Rng) -> u64 {
    (rng.f64().recip() as u64 - 1) % 100
}

fn samples_by(line: &Line, n: u64) -> u64 {
    let of_statement = line.accesses().filter(|(_, access)| access.pc as u16 == 64 * n as u16);
    of_statement.map(|(_, access)| access.tally.total().samples).sum()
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
            let loads = samples_by(agent.hot_line().unwrap(), 100);
            assert!((14_500..15_500).contains(&loads), "{loads} of its 15,000 loads are listed");
        }
    }
}

#[test]
fn a_field_counts_in_full_though_each_of_its_instructions_is_rare() {
    let mut agent = Agent::new();
    for _ in 0..20 {
        agent.second(1000, |rng, n, time| match n % 2 {
            0 => by(rng.u64(..40), update(rng, time, 8)),
            _ => by(rng.u64(..5000), taken(rng.u32(1..3), time, HOT + 32, ATOMIC, true)),
        });
        assert_eq!(agent.verdict(), Some(Mixed));
    }
}

#[test]
fn one_busy_read_does_not_make_reads_of_a_thousand_nil_checks() {
    const READ: u64 = 1000;
    let mut agent = Agent::new();
    for second in 0..20 {
        agent.second(2000, |rng, n, time| match rng.u32(..300) {
            ..100 => taken(1 + n % 2, time, HOT + u64::from(n % 2) * 8, ATOMIC, true),
            100..104 => by(READ, taken(2, time, HOT, LOAD, true)),
            _ => by(rng.u64(1..READ), taken(2, time, HOT, LOAD, true)),
        });
        let measure = |at: Address| {
            let is_probe = (64..64 * READ).contains(&(at.va & 0xffff));
            (at, Instruction { width: Some(Width::Bytes(8)), is_probe, ..<_>::default() })
        };
        agent.detector.learn(agent.detector.unmeasured().into_iter().map(measure).collect());
        agent.detector.review();
        assert_eq!(agent.verdict(), Some(FalseSharing), "at {second} s");
    }
}

#[test]
fn lines_with_many_rare_instructions_give_those_up_and_keep_their_verdicts() {
    let mut agent = Agent::new();
    for second in 0..100 {
        agent.second(16_000, |rng, n, time| {
            let (slot, subclass) = (rng.u32(..4), pick(rng, &[LOAD, STORE]));
            let va = u64::from(n % 250) << 6 | u64::from(8 * slot);
            by(mostly_early(rng), taken(1 + slot, time, va, subclass, subclass == LOAD))
        });
        let judged = agent.detector.judged().filter(|it| it.judgement.verdict == FalseSharing);
        assert!(second < 10 || judged.count() == 250, "at {second} s");
    }
    for line in agent.detector.lines() {
        let loads = line.tally.total().contended;
        assert!(samples_by(line, 0) > loads * 45 / 100, "the first statement has half of them");
    }
}

#[test]
fn each_contended_load_counts_once_as_instructions_come_and_go() {
    for lines in [1, 400] {
        let mut agent = Agent::new();
        for second in 1..=30 {
            agent.second(8000, |rng, n, time| {
                let va = u64::from(n % lines) << 6 | pick(rng, &[0, 8]);
                by(20 * second + rng.u64(..200), taken(rng.u32(1..5), time, va, LOAD, true))
            });
            assert_eq!(contended_in_sites(&agent), 8000 * second, "{lines} lines");
        }
    }
}
