//! Data source codes, by CPU model. The architecture leaves them to each implementation.

use strum::IntoStaticStr;

use super::data_src::{Lvl, LvlNum, Snoop};
use crate::model::{Level, Midr};

/// A set of data source codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Encoding {
    Hip12,
    /// Arm's own cores, and those that follow them.
    Common,
    AmpereOne,
}

/// Implementer, part number, name and encoding. Variant and revision make no difference.
#[rustfmt::skip]
const MODELS: &[(u8, u16, &str, Option<Encoding>)] = {
    use Encoding::*;
    &[
        (0x48, 0xd06, "HiSilicon HIP12",       Some(Hip12)),
        (0x41, 0xd0c, "Neoverse N1",           Some(Common)),
        (0x41, 0xd49, "Neoverse N2",           Some(Common)),
        (0x41, 0xd40, "Neoverse V1",           Some(Common)),
        (0x41, 0xd4f, "Neoverse V2",           Some(Common)),
        (0x41, 0xd84, "Neoverse V3",           Some(Common)),
        (0x41, 0xd4b, "Cortex-A78C",           Some(Common)),
        (0x41, 0xd4d, "Cortex-A715",           Some(Common)),
        (0x41, 0xd81, "Cortex-A720",           Some(Common)),
        (0x41, 0xd89, "Cortex-A720AE",         Some(Common)),
        (0x41, 0xd87, "Cortex-A725",           Some(Common)),
        (0x41, 0xd44, "Cortex-X1",             Some(Common)),
        (0x41, 0xd4c, "Cortex-X1C",            Some(Common)),
        (0x41, 0xd4e, "Cortex-X3",             Some(Common)),
        (0x41, 0xd82, "Cortex-X4",             Some(Common)),
        (0x41, 0xd85, "Cortex-X925",           Some(Common)),
        (0x4e, 0x010, "NVIDIA Olympus",        Some(Common)),
        (0xc0, 0xac4, "AmpereOne",             Some(AmpereOne)),
        // These have SPE, but no published codes.
        (0x48, 0xd01, "HiSilicon Kunpeng 920", None),
        (0x48, 0xd02, "HiSilicon HIP09",       None),
        (0x41, 0xd8e, "Neoverse N3",           None),
        (0x41, 0xd83, "Neoverse V3AE",         None),
        (0x6d, 0xd49, "Azure Cobalt 100",      None),
        (0xc0, 0xac3, "AmpereOne (AC03)",      None),
    ]
};

/// What one code means: our level, then the fields of perf's `data_src`.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub code: u16,
    pub level: Level,
    pub lvl: Lvl,
    pub lvl_num: LvlNum,
    /// Where the code does not say, event bits do.
    pub snoop: Option<Snoop>,
    /// The data came from another core's cache.
    pub peer: bool,
    pub remote: bool,
}

macro_rules! table {
    ($($code:literal $level:ident $($lvl:ident)|+, $num:ident, $snoop:tt, $peer:tt, $remote:tt;)*) => {
        &[$(Row {
            code: $code,
            level: Level::$level,
            lvl: Lvl::empty()$(.union(Lvl::$lvl))+,
            lvl_num: LvlNum::$num,
            snoop: table!(@snoop $snoop),
            peer: table!(@flag $peer),
            remote: table!(@flag $remote),
        }),*]
    };
    (@snoop -) => { None };
    (@snoop $snoop:ident) => { Some(Snoop::$snoop) };
    (@flag -) => { false };
    (@flag yes) => { true };
}

/// perf books codes 4 and 5 as remote (`REM_CCE1`), though they never leave the socket.
const HIP12: &[Row] = table! {
//  code level         mem_lvl          lvl_num   snoop  peer remote
    0    PeerCpu       L2 | HIT,        L2,       -,     yes, -;
    1    PeerCpu       L2 | HIT,        L2,       Hitm,  yes, -;
    2    L3            L3 | HIT,        L3,       Hit,   -,   -;
    3    L3            L3 | HIT,        L3,       Hitm,  -,   -;
    4    PeerCluster   REM_CCE1 | HIT,  L3,       -,     yes, -;
    5    PeerCluster   REM_CCE1 | HIT,  L3,       Hitm,  yes, -;
    6    RemoteSocket  REM_CCE2,        AnyCache, -,     yes, yes;
    7    RemoteSocket  REM_CCE2,        AnyCache, Hitm,  yes, yes;
    8    LocalDram     LOC_RAM | HIT,   Ram,      None,  -,   -;
    9    RemoteDram    REM_RAM1 | HIT,  Ram,      -,     -,   yes;
    13   Io            IO | HIT,        Io,       None,  -,   -;
    16   L2            L2 | HIT,        L2,       None,  -,   -;
    17   L2            L2 | HIT,        L2,       Hitm,  -,   -;
    18   L1            L1 | HIT,        L1,       None,  -,   -;
};

/// Code 13 names the other socket, and does not say whether a cache or DRAM answered there.
const COMMON: &[Row] = table! {
//  code level         mem_lvl          lvl_num   snoop  peer remote
    0    L1            L1 | HIT,        L1,       None,  -,   -;
    8    L2            L2 | HIT,        L2,       None,  -,   -;
    9    PeerCpu       L2 | HIT,        L2,       -,     yes, -;
    10   PeerCpu       L3 | HIT,        L3,       -,     yes, -;
    11   L3            L3 | HIT,        L3,       Hit,   -,   -;
    12   PeerCluster   L3 | HIT,        L3,       -,     yes, -;
    13   RemoteSocket  NA,              Na,       -,     yes, yes;
    14   LocalDram     LOC_RAM | HIT,   Ram,      None,  -,   -;
};

const AMPERE_ONE: &[Row] = table! {
//  code level         mem_lvl          lvl_num   snoop  peer remote
    0    PeerCpu       L2 | HIT,        L2,       -,     yes, -;
    3    L3            L3 | HIT,        L3,       Hit,   -,   -;
    5    RemoteSocket  NA,              Na,       -,     yes, yes;
    7    LocalDram     LOC_RAM | HIT,   Ram,      None,  -,   -;
    8    L1            L1 | HIT,        L1,       None,  -,   -;
    9    L2            L2 | HIT,        L2,       None,  -,   -;
};

fn model(midr: Midr) -> Option<(&'static str, Option<Encoding>)> {
    let row = MODELS.iter().find(|row| (row.0, row.1) == (midr.implementer(), midr.part()));
    row.map(|&(.., name, encoding)| (name, encoding))
}

/// The name of a CPU that is known to have SPE.
pub fn model_name(midr: Midr) -> Option<&'static str> {
    model(midr).map(|(name, _)| name)
}

impl Encoding {
    pub fn of(midr: Midr) -> Option<Self> {
        model(midr)?.1
    }

    pub fn rows(self) -> &'static [Row] {
        match self {
            Self::Hip12 => HIP12,
            Self::Common => COMMON,
            Self::AmpereOne => AMPERE_ONE,
        }
    }

    pub fn row(self, code: u16) -> Option<&'static Row> {
        self.rows().iter().find(|row| row.code == code)
    }

    /// The rows that tell of contention: HITM where there is such a code, or else a peer's cache.
    pub fn contended_rows(self) -> impl Iterator<Item = &'static Row> {
        let has_hitm = self.hitm_levels().next().is_some();
        let is_contended =
            move |row: &&Row| if has_hitm { row.snoop == Some(Snoop::Hitm) } else { row.peer };
        self.rows().iter().filter(is_contended)
    }

    /// The levels at which a code of this encoding says HITM.
    pub fn hitm_levels(self) -> impl Iterator<Item = Level> {
        self.rows().iter().filter(|row| row.snoop == Some(Snoop::Hitm)).map(|row| row.level)
    }
}
