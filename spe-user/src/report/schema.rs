//! The report, as its JSON shows it. docs/reports.md describes every field.

use std::sync::Arc;
use std::{fmt, time::SystemTime};

use serde::{Deserialize, Serialize};

use crate::classify::C2c;
use crate::model::{Cpu, Level, Pid, Tid, Verdict, Workload};
use crate::sharing::{Address, Doubt, Tally};
use crate::symbols::Code;

use super::BlindSpot;

/// Changes when a field goes away or changes its meaning.
pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    /// Every record so far, whatever the query. So is `c2c`.
    pub samples: u64,
    pub c2c: C2c,
    pub line_size: u8,
    /// What matches the query, before `top` cuts the lists short.
    pub matched: Matched,
    pub containers: Vec<Container>,
    pub sites: Vec<Site>,
    pub lines: Vec<Line>,
    /// What the report lacks, and why.
    pub notes: Vec<String>,
    /// With any of these, a lack of verdicts proves nothing. Each has a note too.
    pub blind_spots: Vec<BlindSpot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matched {
    pub containers: usize,
    pub lines: VerdictCounts,
    pub sites: VerdictCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerdictCounts {
    pub false_sharing: usize,
    pub true_sharing: usize,
    pub mixed: usize,
    pub undetermined: usize,
}

impl VerdictCounts {
    pub fn total(self) -> usize {
        self.false_sharing + self.true_sharing + self.mixed + self.undetermined
    }
}

impl FromIterator<Verdict> for VerdictCounts {
    fn from_iter<I: IntoIterator<Item = Verdict>>(verdicts: I) -> Self {
        let mut counts = Self::default();
        for verdict in verdicts {
            *match verdict {
                Verdict::FalseSharing => &mut counts.false_sharing,
                Verdict::TrueSharing => &mut counts.true_sharing,
                Verdict::Mixed => &mut counts.mixed,
                Verdict::Undetermined => &mut counts.undetermined,
            } += 1;
        }
        counts
    }
}

/// A workload's counters, from the start of the recording or of the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    #[serde(flatten)]
    pub workload: Arc<Workload>,
    pub samples: u64,
    pub load_cycles: u128,
    pub contended_cycles: u128,
    pub false_sharing_lines: u64,
    /// Nearest first.
    pub levels: Vec<LevelMix>,
}

/// The estimated loads that one level served, and their total latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LevelMix {
    pub level: Level,
    pub loads: u64,
    pub cycles: u128,
}

/// Sample counts, unscaled, and the cycles that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The estimated total latency of the contended loads.
    pub cycles: u64,
    pub samples: u64,
    pub contended: u64,
    /// The contended loads that were served by the other socket.
    pub cross_socket: u64,
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, more| Self {
            cycles: sum.cycles.saturating_add(more.cycles),
            samples: sum.samples + more.samples,
            contended: sum.contended + more.contended,
            cross_socket: sum.cross_socket + more.cross_socket,
        })
    }
}

impl From<Tally> for Counts {
    fn from(Tally { samples, contended, remote, cycles }: Tally) -> Self {
        Self { cycles, samples, contended, cross_socket: remote }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Virtual, in the first of `pids` that contends for it.
    pub address: Hex,
    pub physical_address: Option<Hex>,
    pub variable: Option<Arc<str>>,
    pub pids: Vec<Pid>,
    pub cgroups: Vec<String>,
    pub workloads: Vec<Arc<Workload>>,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub counts: Counts,
    pub loads: u64,
    pub stores: u64,
    pub atomics: u64,
    pub evidence: Grounds,
    pub advice: Option<String>,
    /// The id of its site, if it has a verdict.
    pub site: Option<String>,
    pub accesses: Vec<Access>,
}

impl Line {
    pub fn is_kernel(&self) -> bool {
        Address::new(None, self.address.0).is_kernel()
    }
}

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grounds {
    pub doubt: Option<Doubt>,
    pub threads: usize,
    pub examined: u32,
    pub handovers: u32,
    pub shared_writes: u32,
    pub unshared_samples: u32,
    pub widths_inferred: bool,
    pub timestamps: bool,
}

/// What one instruction of one thread did to a line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub pid: Option<Pid>,
    /// Absent on kernel lines, whose users are CPUs.
    pub tid: Option<Tid>,
    pub cpu: Option<Cpu>,
    pub comm: Option<String>,
    pub op: Action,
    pub pc: Hex,
    #[serde(flatten)]
    pub code: Code,
    pub fields: Vec<Field>,
    pub width_inferred: bool,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Load,
    Store,
    /// A read-modify-write.
    Atomic,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Field {
    pub offset: u8,
    pub width: u8,
    /// The variable and its member.
    pub name: Option<String>,
}

/// Lines with one verdict that the same code uses, or one instruction's loads with no verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub id: String,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub counts: Counts,
    /// How many tracked lines it has.
    pub lines: usize,
    pub variable: Option<Arc<str>>,
    pub cgroups: Vec<String>,
    pub workloads: Vec<Arc<Workload>>,
    pub readers: Vec<Use>,
    /// Atomics are here, whether or not they return a value.
    pub writers: Vec<Use>,
    pub advice: Option<String>,
    /// Only in an agent's findings.
    pub first_seen: Option<Moment>,
    pub last_seen: Option<Moment>,
}

impl Site {
    /// Its writers, then its readers, each with the name of its side.
    pub fn uses(&self) -> impl Iterator<Item = (&'static str, &Use)> {
        let writers = self.writers.iter().map(|at| ("writes", at));
        writers.chain(self.readers.iter().map(|at| ("reads", at)))
    }
}

/// One place in the code, within a site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Use {
    /// Its address in one of the processes.
    pub pc: Hex,
    #[serde(flatten)]
    pub code: Code,
    #[serde(flatten)]
    pub counts: Counts,
}

/// An address, which JSON numbers cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hex(pub u64);

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl From<Hex> for String {
    fn from(hex: Hex) -> Self {
        hex.to_string()
    }
}

impl TryFrom<String> for Hex {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(text.trim_start_matches("0x"), 16).map(Self)
    }
}

/// A wall-clock time, written as RFC 3339 in whole seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Moment(pub SystemTime);

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(self.0).fmt(f)
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        moment.to_string()
    }
}

impl TryFrom<String> for Moment {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self)
    }
}
