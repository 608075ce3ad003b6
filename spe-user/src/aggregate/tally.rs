//! The counters of one workload, and the latency histogram of the node.

use std::ops::AddAssign;

use strum::EnumCount;

use crate::model::{Class, Cost, Events, Fields, Level, Op, PerVerdict, Sample};

/// Each sample lands in one cell: two for each level of load, then stores, then the rest.
const CELLS: usize = 32;

/// Loads and stores come in random order, so the cell is computed, not branched to. It relies on
/// anything but a load having the last level, [`Level::Unknown`], and no HITM.
#[inline]
fn cell(class: Class) -> usize {
    const { assert!(2 * Level::COUNT + 4 <= CELLS && Level::Unknown as usize == Level::COUNT - 1) };
    (2 * class.level as usize + usize::from(class.hitm) + 2 * (class.op as usize).min(2)) % CELLS
}

fn load_cell(level: Level, hitm: bool) -> usize {
    cell(Class { op: Op::Load, level, hitm, ..Class::default() })
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    cells: [Cost; CELLS],
    /// Estimated loads and stores that walked the page table.
    pub tlb_walks: u64,
    pub contended: PerVerdict<Cost>,
    pub topdown: Option<[u64; 4]>,
    pub prefetches: Option<[u64; 3]>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, samples: &[Sample], latencies: &mut Latencies) {
        let mut tlb_walks = 0;
        for sample in samples {
            let (cell, cost) = (cell(sample.class), sample.cost());
            self.cells[cell] += cost;
            let is_memory = matches!(sample.class.op, Op::Load | Op::Store);
            tlb_walks += cost.operations
                * u64::from(is_memory & sample.record.events.contains(Events::TLB_WALK));
            latencies.0[cell].add(sample, cost);
        }
        self.tlb_walks += tlb_walks;
    }

    /// The loads that `level` served, HITM included.
    pub fn loads(&self, level: Level) -> Cost {
        let mut loads = self.cells[load_cell(level, false)];
        loads += self.hitm(level);
        loads
    }

    pub fn hitm(&self, level: Level) -> Cost {
        self.cells[load_cell(level, true)]
    }

    pub fn stores(&self) -> Cost {
        self.cells[cell(Class { op: Op::Store, ..Class::default() })]
    }

    /// Samples that are neither a load nor a store.
    pub fn others(&self) -> Cost {
        self.cells[cell(Class::default())]
    }

    pub fn samples(&self) -> u64 {
        self.cells.iter().map(|cell| cell.samples).sum()
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        add_each(&mut self.cells, other.cells);
        add_each(&mut self.contended, other.contended);
        self.tlb_walks += other.tlb_walks;
        add_counts(&mut self.topdown, other.topdown);
        add_counts(&mut self.prefetches, other.prefetches);
    }
}

fn add_each<T: AddAssign, const N: usize>(sums: &mut [T; N], more: [T; N]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

pub fn add_counts<const N: usize>(sums: &mut Option<[u64; N]>, more: Option<[u64; N]>) {
    if let Some(more) = more {
        add_each(sums.get_or_insert([0; N]), more);
    }
}

/// The node's load latencies by level, in estimated loads.
#[derive(Clone, Debug, Default)]
pub struct Latencies([Histogram; CELLS]);

impl Latencies {
    pub fn of(&self, level: Level) -> Histogram {
        let [mut all, hitm] = [false, true].map(|hitm| self.0[load_cell(level, hitm)]);
        add_each(&mut all.buckets, hitm.buckets);
        all.cycles += hitm.cycles;
        all
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// Bucket `n` holds the latencies above `2^(n-1)` and up to `2^n` cycles.
    pub buckets: [u64; u16::BITS as usize + 1],
    pub cycles: u128,
}

impl Histogram {
    #[inline]
    fn add(&mut self, sample: &Sample, cost: Cost) {
        let bucket = u16::BITS - sample.record.latency.saturating_sub(1).leading_zeros();
        // A load with no latency packet did not take 0 cycles.
        let timed = sample.record.present.contains(Fields::LATENCY);
        self.buckets[bucket as usize] += cost.operations * u64::from(timed);
        self.cycles += cost.cycles;
    }
}
