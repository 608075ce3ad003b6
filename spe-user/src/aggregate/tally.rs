//! The counters of one workload, and the latency histogram of the node.

use std::ops::AddAssign;

use strum::EnumCount;

use crate::model::{Class, Cost, Level, Op, PerVerdict, Sample};

/// Each sample lands in one cell: two for each level of load, then one for each other operation.
const CELLS: usize = 2 * Level::COUNT + 2 * Op::Other as usize;

/// Loads and stores come in random order, so the cell is computed, not branched to. It relies on
/// anything but a load having the last level, [`Level::Unknown`], and no HITM.
#[inline]
fn cell(class: Class) -> usize {
    const { assert!(Op::Load as usize == 0 && Level::Unknown as usize == Level::COUNT - 1) };
    2 * (class.level as usize + class.op as usize) + usize::from(class.hitm)
}

fn load_cell(level: Level, hitm: bool) -> usize {
    cell(Class { op: Op::Load, level, hitm, ..Class::default() })
}

/// [`Default`] is not implemented for arrays this long.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Cells<T>([T; CELLS]);

impl<T: Copy + Default> Default for Cells<T> {
    fn default() -> Self {
        Self([T::default(); CELLS])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    cells: Cells<Cost>,
    /// Estimated loads and stores that walked the page table.
    pub tlb_walks: u64,
    pub contended: PerVerdict<Cost>,
    pub topdown: Option<[u64; 4]>,
    pub prefetches: Option<[u64; 3]>,
}

impl Tally {
    /// Adds samples that all have one weight.
    pub fn add(&mut self, samples: &[Sample], latencies: &mut Latencies) {
        let weight = samples.first().map_or(0, |sample| u64::from(sample.weight.0));
        for samples in samples.chunks(Subtotal::ROOM) {
            let mut touched = 0u64;
            for sample in samples {
                let cell = cell(sample.class);
                touched |= 1 << cell;
                latencies.subtotals.0[cell].add(sample);
                latencies.cells.0[cell].add(sample.record.latency, weight);
            }
            while touched != 0 {
                let cell = touched.trailing_zeros() as usize;
                touched &= touched - 1;
                let (samples, walks, latency) = latencies.subtotals.0[cell].take();
                let cycles = (weight * latency).into();
                self.cells.0[cell] += Cost { samples, operations: weight * samples, cycles };
                self.tlb_walks += weight * walks;
                latencies.cells.0[cell].cycles += cycles;
            }
        }
    }

    /// The loads that `level` served, HITM included.
    pub fn loads(&self, level: Level) -> Cost {
        let mut loads = self.cells.0[load_cell(level, false)];
        loads += self.hitm(level);
        loads
    }

    pub fn hitm(&self, level: Level) -> Cost {
        self.cells.0[load_cell(level, true)]
    }

    pub fn stores(&self) -> Cost {
        self.cells.0[cell(Class { op: Op::Store, ..Class::default() })]
    }

    /// Samples that are neither a load nor a store.
    pub fn others(&self) -> Cost {
        let mut others = self.cells.0[cell(Class { op: Op::Other, ..Class::default() })];
        others += self.cells.0[cell(Class { op: Op::Branch, ..Class::default() })];
        others
    }

    pub fn samples(&self) -> u64 {
        self.cells.0.iter().map(|cell| cell.samples).sum()
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Tally) {
        add_each(&mut self.cells.0, other.cells.0);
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

/// A cell's samples, walks and latency in one word, so that a sample costs one addition.
#[derive(Clone, Copy, Debug, Default)]
struct Subtotal(u64);

impl Subtotal {
    /// The samples that it can hold.
    const ROOM: usize = u16::MAX as usize;

    #[inline]
    fn add(&mut self, sample: &Sample) {
        self.0 += 1 << 48 | u64::from(sample.class.walks) << 32 | u64::from(sample.record.latency);
    }

    fn take(&mut self) -> (u64, u64, u64) {
        let all = std::mem::take(&mut self.0);
        (all >> 48, all >> 32 & 0xffff, all & 0xffff_ffff)
    }
}

/// The node's load latencies by level, in estimated loads.
#[derive(Clone, Debug, Default)]
pub struct Latencies {
    cells: Cells<Histogram>,
    /// All zero between runs. They are kept so that a short run need not clear them.
    subtotals: Cells<Subtotal>,
}

impl Latencies {
    pub fn of(&self, level: Level) -> Histogram {
        let [mut all, hitm] = [false, true].map(|hitm| self.cells.0[load_cell(level, hitm)]);
        add_each(&mut all.buckets, hitm.buckets);
        all.cycles += hitm.cycles;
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

    /// The bucket of each latency. Looking it up beats x86's bit scan.
    const BUCKETS: [u8; 4098] = {
        let (mut buckets, mut latency) = ([0; _], 1usize);
        while latency < buckets.len() {
            buckets[latency] = latency.next_multiple_of(4).next_power_of_two().ilog2() as u8;
            latency += 1;
        }
        buckets
    };

    #[inline]
    fn add(&mut self, latency: u16, weight: u64) {
        let bucket = Self::BUCKETS[usize::from(latency).min(Self::BUCKETS.len() - 1)];
        self.buckets[usize::from(bucket)] += weight;
    }

    /// Each upper bound but the last, with the loads that took no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        (2..Self::LAST).map(|last| (f64::from(1 << last), self.buckets[2..=last].iter().sum()))
    }

    pub fn count(&self) -> u64 {
        self.buckets[2..].iter().sum()
    }
}
