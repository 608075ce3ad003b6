//! What the detector keeps of one sample.

use crate::model::{Cpu, Fields, Marks, Op, Operation, PerfTime, Sample, Tid};

use super::LineSize;

/// One sampled access to a line.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable, bytemuck::Pod)]
#[repr(C)]
pub struct Touch {
    time: u64,
    /// As in [`crate::model::Record::pc`], undecoded.
    pc: u64,
    /// The rest is put together in a register. As separate fields it would be stored in pieces
    /// and then copied whole, which stalls the CPU on every sample.
    ///
    /// ```text
    /// 63     61  60   48  47      40  39    32  31    0
    /// | marks |  | CPU |  |subclass|  |offset|  | tid |
    /// ```
    bits: u64,
}

/// Who took a run of samples, packed once for all of them.
#[derive(Clone, Copy)]
pub struct Taker(u64);

impl Taker {
    pub fn new(tid: Option<Tid>, cpu: Option<Cpu>) -> Self {
        let tid = tid.map_or(Touch::NO_THREAD, |tid| tid.0);
        let cpu = cpu.map_or(Touch::NO_CPU, |cpu| u64::from(cpu.0 % Cpu::LIMIT) << Touch::CPU);
        Self(u64::from(tid) | cpu)
    }
}

impl Touch {
    const OFFSET: u32 = 32;
    const SUBCLASS: u32 = 40;
    const CPU: u32 = 48;
    const NO_THREAD: u32 = u32::MAX;
    const NO_CPU: u64 = (Cpu::LIMIT as u64) << Self::CPU;
    const MARKS: u32 = 61;

    #[inline]
    pub fn new(sample: &Sample, taker: Taker, size: LineSize) -> Self {
        const KEPT: Marks = Marks::CONTENDED.union(Marks::TIMED).union(Marks::PARTIAL);
        const { assert!(KEPT.bits() as u64 == u64::MAX >> Self::MARKS) };
        let record = &sample.record;
        let bits = taker.0
            | u64::from(size.offset(record.va)) << Self::OFFSET
            | u64::from(record.operation.subclass) << Self::SUBCLASS
            | u64::from(sample.class.marks.bits()) << Self::MARKS;
        Self { time: sample.time.0, pc: record.pc, bits }
    }

    pub fn time(&self) -> PerfTime {
        PerfTime(self.time)
    }

    pub fn pc(&self) -> u64 {
        let record = crate::model::Record { pc: self.pc, present: Fields::PC, ..<_>::default() };
        record.pc().unwrap_or_default()
    }

    pub fn offset(&self) -> u8 {
        (self.bits >> Self::OFFSET) as u8
    }

    pub fn tid(&self) -> Option<Tid> {
        Some(Tid(self.bits as u32)).filter(|tid| tid.0 != Self::NO_THREAD)
    }

    pub fn cpu(&self) -> Option<Cpu> {
        (self.bits & Self::NO_CPU == 0).then_some(Cpu((self.bits >> Self::CPU) as u32 % Cpu::LIMIT))
    }

    fn is(&self, mark: Marks) -> bool {
        (self.bits >> Self::MARKS) as u16 & mark.bits() != 0
    }

    pub fn is_contended(&self) -> bool {
        self.is(Marks::CONTENDED)
    }

    pub fn is_timed(&self) -> bool {
        self.is(Marks::TIMED)
    }

    /// Whether a predicate switched off part of an SVE access.
    pub fn is_partial(&self) -> bool {
        self.is(Marks::PARTIAL)
    }

    #[inline]
    pub fn form(&self) -> Form {
        Form((self.bits >> Self::SUBCLASS) as u8)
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

    pub(super) fn subclass(self) -> u8 {
        self.0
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
