//! perf's description of a memory access: `union perf_mem_data_src`.

use bitflags::bitflags;

bitflags! {
    /// `mem_lvl`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Lvl: u16 {
        const NA = 0x1;
        const HIT = 0x2;
        const MISS = 0x4;
        const L1 = 0x8;
        const LFB = 0x10;
        const L2 = 0x20;
        const L3 = 0x40;
        const LOC_RAM = 0x80;
        const REM_RAM1 = 0x100;
        const REM_CCE1 = 0x400;
        const REM_CCE2 = 0x800;
        const IO = 0x1000;
    }
}

/// `mem_lvl_num`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LvlNum {
    L1 = 1,
    L2 = 2,
    L3 = 3,
    Io = 10,
    AnyCache = 11,
    Lfb = 12,
    Ram = 13,
    Na = 15,
}

/// `mem_snoop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snoop {
    Na = 0x1,
    None = 0x2,
    Hit = 0x4,
    Hitm = 0x10,
}

/// `mem_dtlb`. perf sets the walker's bit, 0x20, for hits too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tlb {
    Unknown = 0,
    Hit = 0x22,
    Miss = 0x24,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataSrc {
    pub store: bool,
    pub lvl: Lvl,
    pub lvl_num: LvlNum,
    pub snoop: Snoop,
    pub peer: bool,
    pub remote: bool,
    pub tlb: Tlb,
}

impl DataSrc {
    pub fn bits(self) -> u64 {
        let op = if self.store { 4 } else { 2 };
        op | u64::from(self.lvl.bits()) << 5
            | (self.snoop as u64) << 19
            | (self.tlb as u64) << 26
            | (self.lvl_num as u64) << 33
            | u64::from(self.remote) << 37
            | u64::from(self.peer) << 39
    }
}
