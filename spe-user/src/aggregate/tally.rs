//! The counters of one workload, and the latency histogram of the node.

use std::mem::take;
use std::ops::AddAssign;

use crate::model::{Class, Cost, Level, Marks, Op, PerVerdict, Sample, Weight};

/// A sum for each pair of cells, since walks are counted only in all.
const PAIRS: usize = Class::CELLS / 2;

fn pair(op: Op, level: Level, marks: Marks) -> usize {
    Class::new(op, level, marks).pair()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    costs: [Cost; PAIRS],
    /// Estimated loads and stores that walked the page table.
    pub tlb_walks: u64,
    pub contended: PerVerdict<Cost>,
    /// Hundreds of cores have 2^64 issue slots within weeks.
    pub topdown: Option<[u128; 4]>,
    pub prefetches: Option<[u128; 3]>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, weight: Weight, samples: &[Sample], latencies: &mut Latencies) {
        let [Sample { record, class, .. }] = samples else {
            return self.add_many(weight, samples, latencies);
        };
        latencies.cells[class.cell()].note(record.latency, weight);
        self.book(
            class.cell(),
            Sum { samples: 1, latency: record.latency.into() },
            weight,
            latencies,
        );
    }

    /// Sums the samples by cell first, so that each cell is weighted once.
    #[inline(never)]
    fn add_many(&mut self, weight: Weight, samples: &[Sample], latencies: &mut Latencies) {
        let mut touched = 0u64;
        for Sample { record, class, .. } in samples {
            let cell = &mut latencies.cells[class.cell()];
            touched |= 1 << class.cell();
            cell.sum.samples += 1;
            cell.sum.latency += u64::from(record.latency);
            cell.note(record.latency, weight);
        }
        while touched != 0 {
            let cell = touched.trailing_zeros() as usize;
            touched &= touched - 1;
            self.book(cell, take(&mut latencies.cells[cell].sum), weight, latencies);
        }
    }

    #[inline]
    fn book(&mut self, cell: usize, sum: Sum, Weight(weight): Weight, latencies: &mut Latencies) {
        let (pair, walks) = Class::split(cell);
        let operations = u64::from(weight) * sum.samples;
        let cycles = u128::from(weight) * u128::from(sum.latency);
        self.costs[pair] += Cost { samples: sum.samples, operations, cycles };
        if walks {
            self.tlb_walks += operations;
        }
        latencies.cycles[pair] += cycles;
    }

    /// The loads that `level` served, HITM included.
    pub fn loads(&self, level: Level) -> Cost {
        let mut loads = self.costs[pair(Op::Load, level, Marks::empty())];
        loads += self.hitm(level);
        loads
    }

    pub fn hitm(&self, level: Level) -> Cost {
        self.costs[pair(Op::Load, level, Marks::HITM)]
    }

    pub fn stores(&self) -> Cost {
        self.of(Op::Store)
    }

    /// Samples that are neither a load nor a store.
    pub fn others(&self) -> Cost {
        let mut others = self.of(Op::Other);
        others += self.of(Op::Branch);
        others
    }

    fn of(&self, op: Op) -> Cost {
        self.costs[pair(op, Level::Unknown, Marks::empty())]
    }

    pub fn samples(&self) -> u64 {
        self.costs.iter().map(|cost| cost.samples).sum()
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        add_each(&mut self.costs, other.costs);
        add_each(&mut self.contended, other.contended);
        self.tlb_walks += other.tlb_walks;
        add_counts(&mut self.topdown, other.topdown);
        add_counts(&mut self.prefetches, other.prefetches);
    }
}

fn add_each<T: AddAssign, const N: usize>(sums: &mut [T; N], more: [T; N]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

pub fn add_counts<const N: usize>(
    sums: &mut Option<[u128; N]>,
    more: Option<[impl Into<u128>; N]>,
) {
    if let Some(more) = more {
        add_each(sums.get_or_insert([0; N]), more.map(Into::into));
    }
}

/// The node's load latencies by level, in estimated loads.
#[derive(Clone, Debug)]
pub struct Latencies {
    cells: [Cell; Class::CELLS],
    cycles: [u128; PAIRS],
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(128))]
struct Cell {
    /// Of the run that is being added. It is kept here so that no run has to clear all cells.
    sum: Sum,
    buckets: [u64; Histogram::LAST + 1],
}

#[derive(Clone, Copy, Debug, Default)]
struct Sum {
    samples: u64,
    latency: u64,
}

impl Cell {
    #[inline]
    fn note(&mut self, latency: u16, weight: Weight) {
        self.buckets[Histogram::bucket(latency)] += u64::from(weight.0);
    }
}

impl Default for Latencies {
    fn default() -> Self {
        Self { cells: [Cell::default(); _], cycles: [0; _] }
    }
}

impl Latencies {
    pub fn of(&self, level: Level) -> Histogram {
        let mut all = Histogram::default();
        for hitm in [Marks::empty(), Marks::HITM] {
            let classes = [hitm, hitm | Marks::WALKS].map(|it| Class::new(Op::Load, level, it));
            classes.iter().for_each(|it| add_each(&mut all.buckets, self.cells[it.cell()].buckets));
            all.cycles += self.cycles[pair(Op::Load, level, hitm)];
        }
        all
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// Bucket `n` holds the latencies above `2^(n-1)` and up to `2^n` cycles, and the last one all
    /// above that. Bucket 2 starts at one cycle, and bucket 0 holds the loads that were not timed.
    buckets: [u64; Self::LAST + 1],
    pub cycles: u128,
}

impl Histogram {
    /// Many CPUs' counters stop at 4,095 cycles.
    const LAST: usize = 13;

    /// Looking the bucket up beats x86's bit scan.
    #[inline]
    fn bucket(latency: u16) -> usize {
        static BUCKETS: [u8; 1 << 16] = {
            let (mut buckets, mut latency) = ([Histogram::LAST as u8; _], 1usize);
            buckets[0] = 0;
            while latency < 1 << Histogram::LAST {
                buckets[latency] = latency.next_multiple_of(4).next_power_of_two().ilog2() as u8;
                latency += 1;
            }
            buckets
        };
        BUCKETS[usize::from(latency)].into()
    }

    /// Each upper bound but the last, with the loads that took no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        (2..Self::LAST).map(|last| (f64::from(1 << last), self.buckets[2..=last].iter().sum()))
    }

    pub fn count(&self) -> u64 {
        self.buckets[2..].iter().sum()
    }
}
