//! The always-on detector: how soon a verdict comes, and what makes it go.

use std::ops::Range;

use fastrand::Rng;

use crate::model::{Comm, Fields, Owner, PerfTime, Pid, Task, Verdict};
use crate::sharing::{Address, Detector, Line, LineSize, Newcomer, Span};

use super::scenarios::{LOAD, STORE};
use super::trace::{SECOND, Taken, by, deliver, feed, taken};

pub const HOT: u64 = 0x1000;

/// Takes one second at a time, as the agent does.
pub struct Agent {
    pub detector: Detector,
    rng: Rng,
    seconds: u64,
}

impl Agent {
    pub fn new() -> Self {
        let detector = Detector::new(LineSize::default(), Span::Recent);
        Self { detector, rng: Rng::with_seed(1), seconds: 0 }
    }

    /// Runs a second in which `sample` is called `count` times, each with a random time.
    pub fn second(&mut self, count: u32, mut sample: impl FnMut(&mut Rng, u32, u64) -> Taken) {
        let (rng, began) = (&mut self.rng, self.seconds * SECOND);
        let sample = |n| {
            let time = began + rng.u64(..SECOND);
            sample(rng, n, time)
        };
        let mut trace: Vec<_> = (0..count).map(sample).collect();
        deliver(&mut self.rng, &mut trace, SECOND);
        feed(&mut self.detector, &trace);
        self.seconds += 1;
        self.detector.advance(PerfTime(self.seconds * SECOND));
        self.detector.review();
    }

    pub fn hot_line(&self) -> Option<&Line> {
        self.detector.lines().find(|line| line.address.va == HOT)
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.hot_line().map(|line| line.judgement.verdict)
    }
}

/// One of two threads updates its field, the fields being `apart` bytes apart.
pub fn update(rng: &mut Rng, time: u64, apart: u64) -> Taken {
    let (thread, subclass) = (rng.u32(..2), if rng.bool() { LOAD } else { STORE });
    let contended = subclass == LOAD && rng.u8(..3) == 0;
    taken(thread + 1, time, HOT + apart * u64::from(thread), subclass, contended)
}

pub fn falsely_shared_line() -> Line {
    let mut agent = Agent::new();
    agent.second(200, |rng, _, time| update(rng, time, 8));
    agent.hot_line().unwrap().summary()
}

/// Gives each of these lines enough samples of two threads for a verdict, from a version of the code.
pub fn share_falsely(detector: &mut Detector, lines: Range<u64>, version: impl Fn(u64) -> u64) {
    for line in lines {
        let sample = |n: u64| {
            let (va, subclass) = (HOT + 64 * line + 8 * (n % 2), [LOAD, STORE][n as usize / 2 % 2]);
            let taken = taken(1 + n as u32 % 2, n * SECOND / 100, va, subclass, subclass == LOAD);
            by(version(line), taken)
        };
        feed(detector, &Vec::from_iter((0..64).map(sample)));
    }
}

#[test]
fn two_stalled_cpus_among_384_get_their_verdict_within_ten_seconds() {
    let mut agent = Agent::new();
    while agent.verdict() != Some(Verdict::FalseSharing) {
        assert!(agent.seconds < 10);
        // The default budget gives each CPU 520 samples a second. These two have 10 on the line.
        agent.second(200_000, |rng, n, time| match n {
            ..20 => update(rng, time, 8),
            _ => {
                let thread = rng.u32(3..=384);
                let va = u64::from(thread) << 24 | rng.u64(..1 << 15);
                taken(thread, time, va, rng.u8(..2), false)
            }
        });
    }
}

#[test]
fn a_busy_second_keeps_every_write_and_leaves_the_next_its_reads() {
    let mut agent = Agent::new();
    feed(&mut agent.detector, &vec![taken(3, 0, 1 << 30, LOAD, false); 20_000]);
    // Two threads take turns on one CPU. The read of the first comes too late to be remembered.
    let mut trace = vec![taken(1, 0, HOT, LOAD, false)];
    trace.extend((0..200).map(|n| taken(1 + n % 2 * 384, n.into(), HOT, STORE, false)));
    feed(&mut agent.detector, &trace);
    agent.detector.advance(PerfTime(1));

    let reads = (0..12).map(|n| taken(2, 200 + n, HOT + 8, LOAD, n >= 10));
    feed(&mut agent.detector, &Vec::from_iter(reads));
    let accesses = agent.hot_line().unwrap().accesses();
    let samples = accesses.map(|(party, access)| (party.task.tid.0, access.tally.total().samples));
    assert_eq!(Vec::from_iter(samples), [(1, 100), (2, 12), (385, 100)]);
}

#[test]
fn a_line_is_announced_once_even_if_it_was_judged_with_one_thread() {
    let mut agent = Agent::new();
    agent.second(100, |_, _, time| taken(1, time, HOT, LOAD, true));
    assert!(!agent.detector.has_newcomers());
    for is_new in [true, false] {
        agent.second(20, |rng, _, time| update(rng, time, 8));
        let line = Newcomer::Data(agent.hot_line().unwrap().address);
        assert_eq!(agent.detector.take_newcomers().any(|it| it == line), is_new);
    }
}

#[test]
fn a_verdict_follows_its_evidence_within_half_a_minute() {
    let mut agent = Agent::new();
    (0..150).for_each(|_| agent.second(20, |rng, _, time| update(rng, time, 8)));
    assert_eq!(agent.verdict(), Some(Verdict::FalseSharing));
    // Too few to double the line's samples.
    (0..31).for_each(|_| agent.second(40, |rng, _, time| update(rng, time, 0)));
    assert_eq!(agent.verdict(), Some(Verdict::Mixed));
}

#[test]
fn samples_that_are_seconds_apart_give_a_verdict_that_stays() {
    let mut agent = Agent::new();
    for second in 0..3600 {
        agent.second(u32::from(second % 2 == 0), |rng, _, time| update(rng, time, 8));
        assert!(second < 300 || agent.verdict() == Some(Verdict::FalseSharing), "at {second} s");
    }
}

#[test]
fn a_busy_line_is_forgotten_soon_after_it_falls_silent() {
    let mut agent = Agent::new();
    (0..5).for_each(|_| agent.second(100, |rng, _, time| update(rng, time, 8)));
    (0..25).for_each(|_| agent.second(0, |_, _, _| unreachable!()));
    assert_eq!(agent.verdict(), Some(Verdict::FalseSharing));
    (0..15).for_each(|_| agent.second(0, |_, _, _| unreachable!()));
    assert_eq!(agent.verdict(), None);
}

#[test]
fn a_line_that_changes_its_ways_has_only_the_new_verdict_after_ten_minutes() {
    let mut agent = Agent::new();
    for (apart, verdict) in [(8, Verdict::FalseSharing), (0, Verdict::TrueSharing)] {
        (0..610).for_each(|_| agent.second(20, |rng, _, time| update(rng, time, apart)));
        assert_eq!(agent.verdict(), Some(verdict));
    }
    assert_eq!(agent.hot_line().unwrap().starts().iter().collect::<Vec<_>>(), [0]);
}

#[test]
fn a_physical_line_goes_by_an_address_that_is_still_in_use() {
    let mut agent = Agent::new();
    // Shared memory outlives its first processes, is mapped anew, and ends up with the kernel.
    for (pid, va) in [(10, 0x7000), (20, 0x8000), (20, 0x9000), (30, u64::MAX << 12)] {
        let mapped = |rng: &mut Rng, _, time| {
            let mut taken = update(rng, time, 8);
            let record = &mut taken.sample.record;
            (record.pa, record.va) = (record.va, va + (record.va - HOT));
            record.present = { record.present } | Fields::PA;
            let task = taken.owner.task().map(|task| Task { pid: Some(Pid(pid)), ..task });
            Taken { owner: Owner::new(task, taken.owner.cgroup()), ..taken }
        };
        (0..610).for_each(|_| agent.second(20, mapped));
        let addresses = Vec::from_iter(agent.detector.lines().map(|line| line.address));
        assert_eq!(addresses, [Address::new(Some(Pid(pid)), va)]);
    }
}

#[test]
fn a_thread_goes_by_its_latest_name() {
    let mut agent = Agent::new();
    for comm in [None, Some(Comm::new(b"java")), Some(Comm::new(b"pool-1")), None] {
        agent.second(200, |rng, _, time| {
            let taken = update(rng, time, 8);
            let task = taken.owner.task().map(|task| Task { comm, ..task });
            Taken { owner: Owner::new(task, taken.owner.cgroup()), ..taken }
        });
    }
    let names = agent.hot_line().unwrap().parties.iter().map(|party| party.task.comm);
    assert_eq!(Vec::from_iter(names), [Some(Comm::new(b"pool-1")); 2]);
}
