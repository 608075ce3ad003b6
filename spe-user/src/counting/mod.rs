//! Sets of counting events: which to open on this host, and what their counts mean.

mod prefetch;
#[cfg(test)]
mod tests;
mod topdown;

pub use self::prefetch::{L2_PREFETCH, l2_prefetch};
use self::topdown::Slots;
pub use self::topdown::{TOPDOWN, topdown};
use crate::host::{self, EventCode};
use crate::model::{CgroupId, Input};

/// Events that are counted together, as one pinned group on each CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSet {
    pub collector: &'static str,
    pub events: Vec<EventCode>,
    /// What will be counted, for people.
    pub description: String,
    formula: Formula,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Formula {
    Topdown(Slots),
    Prefetches,
}

impl EventSet {
    /// Takes how much each event has grown, in the order of [`EventSet::events`].
    pub fn input(&self, cgroup: Option<CgroupId>, counts: &[u64]) -> Input<'static> {
        let count = |index| counts[index];
        match self.formula {
            Formula::Topdown(slots) => {
                Input::Topdown(cgroup, slots.split(std::array::from_fn(count)))
            }
            Formula::Prefetches => Input::Prefetches(cgroup, std::array::from_fn(count)),
        }
    }
}

/// Why a set cannot be counted on this host.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error(transparent)]
    Host(#[from] host::Error),
    #[error("sysfs lists no {0} core PMU")]
    NoPmu(&'static str),
    #[error("no one core PMU covers every CPU, so issue widths and event numbers may differ")]
    MixedCores,
    #[error("{0} does not state its issue width: caps/slots is 0 or absent")]
    NoWidth(String),
    #[error("{pmu}, of width {width}, does not list {}", missing.join(", "))]
    MissingEvents { pmu: String, width: u64, missing: Vec<&'static str> },
    #[error("this CPU is not an AMD Zen 1 to 4 (family 0x17 or 0x19)")]
    NotZen,
}

impl Unavailable {
    /// One word, for a label.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Host(_) => "unreadable_host",
            Self::NoPmu(_) => "no_pmu",
            Self::MixedCores => "mixed_cores",
            Self::NoWidth(_) => "no_width",
            Self::MissingEvents { .. } => "missing_events",
            Self::NotZen => "unsupported_cpu",
        }
    }
}
