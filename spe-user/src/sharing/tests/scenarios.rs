//! Ways to use a line, each with the verdict that it deserves by construction.

use fastrand::Rng;

use crate::model::Verdict::{self, FalseSharing, Mixed, TrueSharing};

/// Operation Type subclasses.
pub const LOAD: u8 = 0x00;
pub const STORE: u8 = 0x01;
pub const FP_LOAD: u8 = 0x04;
pub const FP_STORE: u8 = 0x05;
pub const ATOMIC: u8 = 0x06;
/// SVE accesses of 16 bytes, whose width needs no binary.
pub const WIDE_LOAD: u8 = 0x28;
pub const WIDE_STORE: u8 = 0x29;

/// Instructions that a thread runs on one of some offsets, and how often.
#[derive(Clone)]
pub struct Habit {
    pub thread: u32,
    pub weight: f64,
    pub subclasses: &'static [u8],
    pub offsets: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Host {
    #[default]
    Hip12,
    /// Any load from a peer counts as contended, even of a clean line.
    Neoverse,
    /// Each thread is a process, and their memory is private.
    Processes,
    /// Each thread is a container, and they map one page at different addresses.
    Containers,
}

#[derive(Default)]
pub struct Plan {
    /// What happens at once, in stages that follow each other, with their share of the samples.
    pub stages: Vec<(f64, Vec<Habit>)>,
    pub host: Host,
}

pub struct Scenario {
    pub name: &'static str,
    pub verdict: Option<Verdict>,
    pub plan: fn(&mut Rng) -> Plan,
}

const fn scenario(
    name: &'static str,
    verdict: Option<Verdict>,
    plan: fn(&mut Rng) -> Plan,
) -> Scenario {
    Scenario { name, verdict, plan }
}

pub const SCENARIOS: &[Scenario] = &[
    scenario("adjacent 1-byte slots", Some(FalseSharing), |rng| steady(slots(rng, 1))),
    scenario("adjacent 4-byte slots", Some(FalseSharing), |rng| steady(slots(rng, 4))),
    scenario("adjacent 8-byte slots", Some(FalseSharing), |rng| steady(slots(rng, 8))),
    scenario("adjacent doubles", Some(FalseSharing), |rng| {
        steady(
            slots(rng, 8)
                .into_iter()
                .map(|h| Habit { subclasses: &[FP_LOAD, FP_STORE], ..h })
                .collect(),
        )
    }),
    scenario("two threads with half of an array each", Some(FalseSharing), |rng| {
        let all = offsets(pick(rng, &[1, 4, 8]));
        let (low, high) = all.split_at(all.len() / 2);
        steady(vec![habit(0, 1.0, UPDATE, low), habit(1, pace(rng), UPDATE, high)])
    }),
    scenario("a read-mostly field beside a hot one", Some(FalseSharing), read_mostly),
    scenario("slots that one thread sets up and sums now and then", Some(FalseSharing), |rng| {
        let mut habits = slots(rng, 8);
        let all: Vec<_> = habits.iter().map(|habit| habit.offsets[0]).collect();
        habits.push(habit(99, total(&habits) * 0.015 * rng.f64(), &[LOAD], &all));
        let stages = vec![(0.03, vec![habit(99, 1.0, &[STORE], &all)]), (0.97, habits)];
        Plan { stages, ..Plan::default() }
    }),
    scenario("slots whose threads are replaced", Some(FalseSharing), |rng| {
        let habits: Vec<_> = slots(rng, 8).into_iter().take(4).collect();
        let generation =
            |n| habits.iter().map(|h| Habit { thread: h.thread + 4 * n, ..h.clone() }).collect();
        Plan {
            stages: (0..rng.u32(2..6)).map(|n| (1.0, generation(n))).collect(),
            ..Plan::default()
        }
    }),
    scenario("slots that one thread outlives", Some(FalseSharing), |rng| {
        let habits = slots(rng, 8);
        let alone = habits[..1].to_vec();
        Plan { stages: vec![(0.4, habits), (0.6, alone)], ..Plan::default() }
    }),
    scenario("slots in memory that containers share", Some(FalseSharing), |rng| Plan {
        host: Host::Containers,
        ..steady(slots(rng, 8))
    }),
    scenario("slots on a Neoverse", Some(FalseSharing), |rng| Plan {
        host: Host::Neoverse,
        ..steady(slots(rng, 8))
    }),
    scenario("a shared counter", Some(TrueSharing), |rng| steady(counter(rng))),
    scenario("a counter in memory that containers share", Some(TrueSharing), |rng| Plan {
        host: Host::Containers,
        ..steady(counter(rng))
    }),
    scenario("a counter on a Neoverse", Some(TrueSharing), |rng| Plan {
        host: Host::Neoverse,
        ..steady(counter(rng))
    }),
    scenario("a counter beside a field that one thread seldom polls", Some(TrueSharing), |rng| {
        let update = update(rng);
        let mut habits: Vec<_> =
            (1..=threads(rng, 8)).map(|t| habit(t, pace(rng), update, &[0])).collect();
        habits.push(habit(0, total(&habits) * 0.03 * rng.f64(), &[LOAD], &[32]));
        steady(habits)
    }),
    scenario("an array that all update at random", Some(TrueSharing), |rng| {
        let (all, update) = (offsets(pick(rng, &[1, 2, 4, 8])), update(rng));
        steady((0..threads(rng, 32)).map(|t| habit(t, pace(rng), update, &all)).collect())
    }),
    scenario("a lock with its data", Some(TrueSharing), |rng| {
        let (data, held) = (&offsets(8)[1..rng.usize(2..=8)], 0.3 + 2.0 * rng.f64());
        let habits = |t| [habit(t, 1.0, &[ATOMIC, STORE], &[0]), habit(t, held, UPDATE, data)];
        steady((0..threads(rng, 32)).flat_map(habits).collect())
    }),
    scenario("a producer and a consumer", Some(TrueSharing), |rng| {
        let (data, pace) = (&offsets(8)[1..rng.usize(2..=8)], pace(rng));
        let mut habits = vec![habit(0, 1.0, &[STORE], data), habit(1, pace, &[LOAD], data)];
        if rng.bool() {
            habits.extend([habit(0, 0.5, &[LOAD], &[0]), habit(1, pace / 2.0, &[STORE], &[0])]);
        }
        steady(habits)
    }),
    scenario("one writer and many readers", Some(TrueSharing), |rng| {
        let fields = &offsets(8)[..rng.usize(1..=8)];
        let mut habits: Vec<_> =
            (1..threads(rng, 32)).map(|t| habit(t, pace(rng), &[LOAD], fields)).collect();
        habits.push(habit(0, total(&habits) * between(rng, 0.04, 1.0), &[STORE], fields));
        steady(habits)
    }),
    scenario("a 16-byte store over an 8-byte load", Some(TrueSharing), |rng| {
        let at = 16 * rng.u8(0..4);
        steady(vec![habit(0, 1.0, &[FP_STORE], &[at]), habit(1, pace(rng), &[LOAD], &[at + 8])])
    }),
    scenario("a shared counter among private slots", Some(Mixed), |rng| {
        let (width, ratio, update) = (pick(rng, &[4, 8]), between(rng, 0.4, 2.5), update(rng));
        let habits =
            |t| [habit(t, ratio, update, &[0]), habit(t, 1.0, UPDATE, &[8 + width * t as u8])];
        steady((0..threads(rng, 56 / u32::from(width))).flat_map(habits).collect())
    }),
    scenario("a shared counter beside another thread's slot", Some(Mixed), |rng| {
        let mut habits: Vec<_> =
            (1..=threads(rng, 8)).map(|t| habit(t, 1.0, UPDATE, &[0])).collect();
        habits.push(habit(
            0,
            total(&habits) * between(rng, 0.25, 1.0),
            UPDATE,
            &[8 * rng.u8(1..8)],
        ));
        steady(habits)
    }),
    scenario("a shared counter beside a constant", Some(Mixed), |rng| {
        let (n, update, reads) = (threads(rng, 8), update(rng), between(rng, 0.4, 2.5));
        let readers = pick(rng, &[0, n]);
        let habits = |t| [habit(t, 1.0, update, &[0]), habit(readers + t, reads, &[LOAD], &[32])];
        steady((0..n).flat_map(habits).collect())
    }),
    scenario("a shared counter beside a field that seldom changes", Some(Mixed), |rng| {
        let (n, update, reads) = (threads(rng, 8), update(rng), between(rng, 0.4, 2.5));
        let writes = f64::min(reads, 1.0) * between(rng, 0.001, 0.005);
        let habits = |t| {
            [
                habit(t, 1.0, update, &[0]),
                habit(t, reads, &[LOAD], &[32]),
                habit(t, writes, &[STORE], &[32]),
            ]
        };
        steady((0..n).flat_map(habits).collect())
    }),
    scenario("two counters, each with its own threads", Some(Mixed), |rng| {
        let update = update(rng);
        steady((0..rng.u32(4..=12)).map(|t| habit(t, 1.0, update, &[32 * (t % 2) as u8])).collect())
    }),
    scenario("a padded slot", None, |rng| steady(vec![habit(0, 1.0, update(rng), &[0])])),
    scenario("one thread, which migrates", None, |rng| {
        let stage = (1.0, vec![habit(0, 1.0, UPDATE, &offsets(8))]);
        Plan { stages: vec![stage; rng.usize(1..50)], ..Plan::default() }
    }),
    scenario("a read-only line", None, |rng| steady(readers(rng))),
    scenario("a read-only line on a Neoverse", None, |rng| Plan {
        host: Host::Neoverse,
        ..steady(readers(rng))
    }),
    scenario("two processes at one address", None, |rng| Plan {
        host: Host::Processes,
        ..steady(slots(rng, 8))
    }),
    scenario("a heap block that other threads reuse", None, |rng| {
        let (n, fields) = (threads(rng, 16), &offsets(8)[..rng.usize(1..=8)]);
        turns(rng, |turn| vec![habit(turn % n, 1.0, UPDATE, fields)])
    }),
    scenario("phases split by a barrier", None, |rng| {
        let n = threads(rng, 8);
        turns(rng, |turn| vec![habit(turn % n, 1.0, UPDATE, &[8 * (turn % n) as u8])])
    }),
    scenario("a phase of writing, then one of reading", None, |rng| {
        let readers = readers(rng);
        let writer = vec![habit(0, 1.0, &[STORE], &offsets(8))];
        turns(rng, |turn| if turn % 2 == 0 { writer.clone() } else { readers.clone() })
    }),
];

pub const UPDATE: &[u8] = &[LOAD, STORE];

pub fn habit(thread: u32, weight: f64, subclasses: &'static [u8], offsets: &[u8]) -> Habit {
    Habit { thread, weight, subclasses, offsets: offsets.to_vec() }
}

pub fn steady(habits: Vec<Habit>) -> Plan {
    Plan { stages: vec![(1.0, habits)], ..Plan::default() }
}

fn turns(rng: &mut Rng, stage: impl Fn(u32) -> Vec<Habit>) -> Plan {
    let count = between(rng, 2.0, 21.0) as u32;
    Plan { stages: (0..count).map(|turn| (pace(rng), stage(turn))).collect(), ..Plan::default() }
}

fn slots(rng: &mut Rng, width: u8) -> Vec<Habit> {
    let (mut offsets, update) = (offsets(width), update(rng));
    let n = threads(rng, offsets.len() as u32);
    if rng.bool() {
        rng.shuffle(&mut offsets);
    }
    (0..n).map(|t| habit(t, pace(rng), update, &[offsets[t as usize]])).collect()
}

fn read_mostly(rng: &mut Rng) -> Plan {
    let mut fields = offsets(8);
    rng.shuffle(&mut fields);
    let constants = &fields[1..rng.usize(2..=4)];
    let mut habits: Vec<_> =
        (1..threads(rng, 32)).map(|t| habit(t, pace(rng), &[LOAD], constants)).collect();
    let writes = total(&habits) * between(rng, 0.04, 3.0);
    habits.push(habit(0, writes, pick(rng, &[UPDATE, &[STORE], &[ATOMIC]]), &fields[..1]));
    habits.push(habit(0, writes * 0.02 * rng.f64(), &[STORE], constants));
    steady(habits)
}

fn counter(rng: &mut Rng) -> Vec<Habit> {
    let (at, update) = (4 * rng.u8(0..16), update(rng));
    (0..threads(rng, 96)).map(|t| habit(t, pace(rng), update, &[at])).collect()
}

fn readers(rng: &mut Rng) -> Vec<Habit> {
    (0..threads(rng, 16)).map(|t| habit(t, pace(rng), &[LOAD], &offsets(8))).collect()
}

fn offsets(width: u8) -> Vec<u8> {
    (0..64).step_by(width.into()).collect()
}

fn total(habits: &[Habit]) -> f64 {
    habits.iter().map(|habit| habit.weight).sum()
}

fn update(rng: &mut Rng) -> &'static [u8] {
    pick(rng, &[UPDATE, UPDATE, &[ATOMIC]])
}

fn threads(rng: &mut Rng, most: u32) -> u32 {
    between(rng, 2.0, f64::from(most) + 1.0) as u32
}

/// Threads differ in speed by up to four times.
fn pace(rng: &mut Rng) -> f64 {
    between(rng, 0.5, 2.0)
}

/// Uniform in its logarithm.
pub fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
