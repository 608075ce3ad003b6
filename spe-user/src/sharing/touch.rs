//! What the detector keeps of one sample.

use crate::model::{Cpu, Events, Fields, Op, Operation, PerfTime, Sample, Tid};

use super::LineSize;

/// One sampled access to a line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Touch {
    pub time: PerfTime,
    /// As in [`crate::model::Record::pc`], undecoded.
    pc: u64,
    tid: u32,
    pub offset: u8,
    subclass: u8,
    /// The CPU's number, below the flags.
    bits: u16,
}

/// Who took a run of samples, packed once for all of them.
#[derive(Clone, Copy)]
pub struct Taker {
    tid: u32,
    cpu: u16,
}

impl Taker {
    pub fn new(tid: Option<Tid>, cpu: Option<Cpu>) -> Self {
        Self {
            tid: tid.map_or(Touch::NO_THREAD, |tid| tid.0),
            cpu: cpu.map_or(Touch::NO_CPU, |cpu| (cpu.0 % Cpu::LIMIT) as u16),
        }
    }
}

impl Touch {
    const NO_THREAD: u32 = u32::MAX;
    const NO_CPU: u16 = Cpu::LIMIT as u16;
    const CONTENDED: u16 = 1 << 13;
    const TIMED: u16 = 1 << 14;
    const PARTIAL: u16 = 1 << 15;

    #[inline]
    pub fn new(sample: &Sample, taker: Taker, size: LineSize) -> Self {
        let record = &sample.record;
        let flag = |set: bool, bit: u16| u16::from(set) * bit;
        Self {
            time: sample.time,
            pc: record.pc,
            tid: taker.tid,
            offset: size.offset(record.va),
            subclass: record.operation.subclass,
            bits: taker.cpu
                | flag(sample.class.contended, Self::CONTENDED)
                | flag(record.present.contains(Fields::TIMESTAMP), Self::TIMED)
                | flag(record.events.contains(Events::PARTIAL_PREDICATE), Self::PARTIAL),
        }
    }

    pub fn pc(&self) -> u64 {
        let record = crate::model::Record { pc: self.pc, present: Fields::PC, ..<_>::default() };
        record.pc().unwrap_or_default()
    }

    pub fn tid(&self) -> Option<Tid> {
        (self.tid != Self::NO_THREAD).then_some(Tid(self.tid))
    }

    pub fn cpu(&self) -> Option<Cpu> {
        (self.bits & Self::NO_CPU == 0).then(|| Cpu(u32::from(self.bits) % Cpu::LIMIT))
    }

    pub fn is_contended(&self) -> bool {
        self.bits & Self::CONTENDED != 0
    }

    pub fn is_timed(&self) -> bool {
        self.bits & Self::TIMED != 0
    }

    /// Whether a predicate switched off part of an SVE access.
    pub fn is_partial(&self) -> bool {
        self.bits & Self::PARTIAL != 0
    }

    #[inline]
    pub fn form(&self) -> Form {
        Form(self.subclass)
    }
}

/// The kind of a load or store: the subclass of its Operation Type packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form(u8);

impl Form {
    #[inline]
    fn operation(self) -> Operation {
        Operation { class: 1, subclass: self.0 }
    }

    pub fn is_load(self) -> bool {
        self.operation().op() == Op::Load
    }

    #[inline]
    pub fn is_atomic(self) -> bool {
        self.operation().is_atomic()
    }

    /// Atomics write, even those that SPE reports as loads.
    #[inline]
    pub fn writes(self) -> bool {
        (self.operation().op() == Op::Store) | self.is_atomic()
    }

    /// Whether the data is in a floating-point or Advanced SIMD register.
    pub fn is_simd(self) -> bool {
        self.0 & !1 == 0x04
    }

    /// The vector length of an SVE access to consecutive bytes.
    pub fn vector_bytes(self) -> Option<u16> {
        let gathers = self.0 & 0x80 != 0;
        self.operation().vector_bytes().filter(|_| !gathers)
    }
}
