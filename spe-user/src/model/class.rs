//! What a sample means, in the words that metrics and reports use.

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(align(8))]
pub struct Class {
    pub op: Op,
    /// [`Level::Unknown`] unless this is a load.
    pub level: Level,
    /// A load that hit a line which another core had modified.
    pub hitm: bool,
    /// A HITM load or, on a CPU that cannot report HITM, a load from a peer's cache.
    pub contended: bool,
    /// A load or store that walked the page table.
    pub walks: bool,
    /// A load or store whose data address is known.
    pub located: bool,
    /// One of those that is a store or an atomic.
    pub writes: bool,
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
