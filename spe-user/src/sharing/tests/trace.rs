//! Samples a [`Plan`] as SPE would, and delivers the samples as a source would.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::model::*;
use crate::sharing::Detector;

use super::scenarios::{ATOMIC, Habit, Host, LOAD, Plan, between, pick};

pub const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Taken {
    pub cpu: u32,
    pub owner: Owner,
    pub sample: Sample,
}

/// A sample of thread `tid` of process 1, on a CPU of its own.
pub fn taken(tid: u32, time: u64, va: u64, subclass: u8, contended: bool) -> Taken {
    let operation = Operation { class: 1, subclass };
    let record = Record {
        pc: 0x8000_0000_0040_0000 + 4 * u64::from(subclass),
        va,
        latency: if contended { 300 } else { 4 },
        operation,
        present: Fields::PC | Fields::VA | Fields::TIMESTAMP | Fields::LATENCY | Fields::OPERATION,
        ..Record::default()
    };
    let level = if contended { Level::PeerCluster } else { Level::L1 };
    let mut marks = Marks::LOCATED | Marks::TIMED;
    marks.set(Marks::HITM | Marks::CONTENDED, contended);
    marks.set(Marks::WRITES, operation.op() == Op::Store || operation.is_atomic());
    let class = Class::new(operation.op(), level, marks);
    let task = Task { tid: Tid(tid), pid: Some(Pid(1)), comm: Some(Comm::new(b"worker")) };
    Taken {
        cpu: tid % 384,
        owner: Owner::new(Some(task), Some(CgroupId(1))),
        sample: Sample { record, time: PerfTime(time), class },
    }
}

/// The same sample, from the `n`th statement of its kind.
pub fn by(n: u64, mut taken: Taken) -> Taken {
    taken.sample.record.pc += 64 * n;
    taken
}

pub fn feed(detector: &mut Detector, trace: &[Taken]) -> PerVerdict<Cost> {
    let mut contended = PerVerdict::<Cost>::default();
    for chunk in trace.chunk_by(|a, b| a.cpu == b.cpu) {
        let origin = &Origin { cpu: Some(Cpu(chunk[0].cpu)), ..Origin::default() };
        let runs = Vec::from_iter(chunk.iter().map(|Taken { owner, sample, .. }| Run {
            origin,
            owner,
            weight: Weight(4097),
            samples: std::slice::from_ref(sample),
        }));
        detector.observe(&runs, |_, verdict, cost| contended[verdict as usize] += cost);
    }
    contended
}

/// Orders a trace by round, then by CPU in a random order, then by time.
pub fn deliver(rng: &mut Rng, trace: &mut [Taken], round: u64) {
    let order = rng.u32(..) | 1;
    trace.sort_by_key(|t| (t.sample.time.0 / round, t.cpu.wrapping_mul(order), t.sample.time));
}

/// How a plan is sampled.
pub struct Conditions {
    pub samples: usize,
    pub duration: u64,
    /// The share of contended loads among those of a line that others are writing.
    pub hitm: f64,
    /// The share among other loads, for which there is no reason.
    pub spurious: f64,
    /// A thread's samples within one such period all get the same time.
    pub timer: u64,
    /// Whether a habit's instructions are all sampled together.
    pub in_bursts: bool,
}

impl Conditions {
    pub fn random(rng: &mut Rng, samples: usize) -> Self {
        Self {
            samples,
            duration: (between(rng, 0.1, 600.0) * SECOND as f64) as u64,
            hitm: between(rng, 0.05, 0.8),
            spurious: pick(rng, &[0.0, 0.0, 0.01]),
            timer: pick(rng, &[10, 10, 1_000_000]),
            in_bursts: rng.u8(..4) == 0,
        }
    }
}

fn writes(habit: &Habit) -> bool {
    habit.subclasses.iter().any(|&subclass| subclass & 1 == 1 || subclass == ATOMIC)
}

fn weighted<'a, T>(rng: &mut Rng, items: &'a [T], weight: impl Fn(&T) -> f64) -> (usize, &'a T) {
    let mut left = rng.f64() * items.iter().map(&weight).sum::<f64>();
    let found = items.iter().position(|item| {
        left -= weight(item);
        left <= 0.0
    });
    found.map_or((0, &items[0]), |index| (index, &items[index]))
}

/// Samples `plan` on the line at `base`, with threads numbered from `first_tid`.
pub fn sample(
    rng: &mut Rng,
    plan: &Plan,
    on: &Conditions,
    base: u64,
    first_tid: u32,
) -> Vec<Taken> {
    let length = |stage: &(f64, Vec<Habit>)| stage.0;
    let scale = on.duration as f64 / plan.stages.iter().map(length).sum::<f64>();
    let mut trace = Vec::new();
    while trace.len() < on.samples {
        let (index, (share, habits)) = weighted(rng, &plan.stages, length);
        let began: f64 = plan.stages[..index].iter().map(length).sum();
        let (_, habit) = weighted(rng, habits, |habit| habit.weight);
        let exact = ((began + rng.f64() * share) * scale) as u64;
        let (tick, tid) = (exact / on.timer * on.timer, first_tid + habit.thread);
        let jitter = Rng::with_seed(tick ^ u64::from(tid)).u64(..on.timer.min(10_000));
        let offset = u64::from(pick(rng, &habit.offsets));

        let fought = |other: &Habit| {
            other.thread != habit.thread && (writes(other) || plan.host == Host::Neoverse)
        };
        let fought = plan.host != Host::Processes && habits.iter().any(fought);
        let one = [pick(rng, habit.subclasses)];
        for &subclass in if on.in_bursts { habit.subclasses } else { &one } {
            let contended =
                subclass & 1 == 0 && rng.f64() < if fought { on.hitm } else { on.spurious };
            let mut taken = taken(tid, SECOND + tick + jitter, base + offset, subclass, contended);
            taken.cpu = (taken.cpu + index as u32) % 384;
            place(&mut taken, plan.host, habit.thread);
            trace.push((index, taken));
        }
    }
    trace.truncate(on.samples);
    trace.sort_by_key(|(_, taken)| taken.sample.time);

    // The worst case: the one load that fetches the line for a new stage is always sampled.
    let mut fetched = BTreeSet::new();
    for (stage, Taken { cpu, sample, .. }) in &mut trace {
        let first = *stage > 0 && fetched.insert((*stage, *cpu));
        if first && sample.class.op() == Op::Load {
            sample.class.marks |= Marks::CONTENDED;
        }
    }
    trace.into_iter().map(|(_, taken)| taken).collect()
}

fn place(taken: &mut Taken, host: Host, thread: u32) {
    let record = &mut taken.sample.record;
    if let (Host::Processes | Host::Containers, Some(task)) = (host, taken.owner.task()) {
        let task = Task { pid: Some(Pid(task.tid.0)), ..task };
        taken.owner = Owner::new(Some(task), taken.owner.cgroup());
    }
    if host == Host::Containers {
        (record.pa, record.present) = (record.va, { record.present } | Fields::PA);
        record.va += u64::from(thread) << 32;
        taken.owner = taken.owner.with_cgroup(Some(CgroupId(thread.into())));
    }
}

/// Loads and stores all over a large private heap.
pub fn noise(rng: &mut Rng, samples: usize, duration: u64) -> Vec<Taken> {
    let one = |_| {
        let (tid, time) = (rng.u32(4000..4016), SECOND + rng.u64(..duration));
        let subclass = rng.u8(..2);
        let contended = subclass == LOAD && rng.u8(..100) == 0;
        taken(tid, time, (1 << 40) + 8 * rng.u64(..1 << 27), subclass, contended)
    };
    (0..samples).map(one).collect()
}
