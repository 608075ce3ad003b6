//! What a sample means, in the words that metrics and reports use.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Load,
    Store,
    Branch,
    #[default]
    Other,
}

/// Where a load's data came from, nearest first. The `*Miss` levels say only where it was not.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    EnumCount,
    IntoStaticStr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    L1,
    /// A line that was already on its way.
    Lfb,
    L2,
    PeerCpu,
    L3,
    PeerCluster,
    /// The other socket, and never another cluster of this one.
    RemoteSocket,
    LocalDram,
    RemoteDram,
    Io,
    L1Miss,
    L2Miss,
    L3Miss,
    #[default]
    Unknown,
}

/// A record's meaning on the CPU model that wrote it.
///
/// It is worked out once for each kind of record, so it spells out all that later stages would
/// otherwise derive for every sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Class {
    pub marks: Marks,
    cell: u16,
}

bitflags! {
    /// What else is so of a sample.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
    #[repr(transparent)]
    pub struct Marks: u16 {
        /// A HITM load or, on a CPU that cannot report HITM, a load from a peer's cache.
        const CONTENDED = 1 << 0;
        /// It has a timestamp of its own.
        const TIMED = 1 << 1;
        /// An SVE access of which a predicate switched off a part.
        const PARTIAL = 1 << 2;
        /// A load or store whose data address is known.
        const LOCATED = 1 << 3;
        /// One of those that is a store or an atomic.
        const WRITES = 1 << 4;
        /// A load that hit a line which another core had modified.
        const HITM = 1 << 5;
        /// A load or store that walked the page table.
        const WALKS = 1 << 6;
    }
}

impl Class {
    /// Classes that are counted alike share a cell. Cells come in pairs, of which the second is
    /// for walks: one pair for each of [`Class::NOT_LOADS`], then two for each level of load.
    pub const CELLS: usize = 64;
    const NOT_LOADS: [Op; 3] = [Op::Other, Op::Branch, Op::Store];

    /// Only a load has a level, or can be HITM.
    pub fn new(op: Op, level: Level, marks: Marks) -> Self {
        const { assert!(2 * (Self::NOT_LOADS.len() + 2 * Level::COUNT) <= Self::CELLS) };
        let load = 2 * level as usize + usize::from(marks.contains(Marks::HITM));
        let pair = Self::NOT_LOADS.iter().position(|&other| other == op);
        let pair = pair.unwrap_or(Self::NOT_LOADS.len() + load);
        Self { marks, cell: 2 * pair as u16 + u16::from(marks.contains(Marks::WALKS)) }
    }

    /// The pair that a cell is in, and whether it is the one for walks.
    #[inline]
    pub fn split(cell: usize) -> (usize, bool) {
        (cell / 2, cell % 2 == 1)
    }

    #[inline]
    pub fn pair(self) -> usize {
        Self::split(self.cell()).0
    }

    pub fn op(self) -> Op {
        Self::NOT_LOADS.get(self.pair()).copied().unwrap_or(Op::Load)
    }

    /// [`Level::Unknown`] unless this is a load.
    #[inline]
    pub fn level(self) -> Level {
        let load = self.pair().checked_sub(Self::NOT_LOADS.len());
        load.map_or(Level::Unknown, |load| Level::VARIANTS[load / 2])
    }

    #[inline]
    pub fn is(self, marks: Marks) -> bool {
        self.marks.contains(marks)
    }

    #[inline]
    pub fn cell(self) -> usize {
        usize::from(self.cell) % Self::CELLS
    }
}

/// Why a line moves between cores.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    EnumCount,
    IntoStaticStr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// Threads use different bytes of it, so padding would help.
    FalseSharing,
    /// Threads use the same bytes.
    TrueSharing,
    /// Both.
    Mixed,
    /// The evidence is too thin to say.
    Undetermined,
}

/// One `T` for each [`Verdict`], indexed by `verdict as usize`.
pub type PerVerdict<T> = [T; Verdict::COUNT];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_sample_has_a_cell_of_its_own_that_tells_what_it_is() {
        let loads = Level::VARIANTS
            .iter()
            .flat_map(|&level| [Marks::empty(), Marks::HITM].map(|marks| (Op::Load, level, marks)));
        let others = Class::NOT_LOADS.map(|op| (op, Level::Unknown, Marks::empty()));
        let mut is_taken = [false; Class::CELLS];
        for (op, level, marks) in loads.chain(others) {
            for class in [marks, marks | Marks::WALKS].map(|marks| Class::new(op, level, marks)) {
                assert_eq!((class.op(), class.level()), (op, level));
                assert!(!std::mem::replace(&mut is_taken[class.cell()], true));
            }
        }
    }
}
