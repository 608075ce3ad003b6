//! Which lines give way in a full table.
//!
//! A line that every CPU uses takes the room of fifty others. By contended loads alone, some dozens
//! of those would push out the lines of every container. So a line's loads are set against all the
//! memory that its holder takes for it and for hotter lines.

use std::cmp::Reverse;

use crate::model::{CgroupId, PerfTime};

use super::geometry::LineKey;
use super::line::Line;

const VERDICT_BONUS: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Kernel,
    Cgroup(Option<CgroupId>),
}

struct Claim {
    key: LineKey,
    holder: Holder,
    loads: u64,
    latest: PerfTime,
    bytes: usize,
    has_verdict: bool,
}

impl Claim {
    fn of(key: LineKey, line: &Line) -> Self {
        let holder = match line.address.is_kernel() {
            true => Holder::Kernel,
            false => Holder::Cgroup(line.users().next().flatten()),
        };
        let (loads, has_verdict) = (line.tally.total().contended, line.has_verdict());
        Self { key, holder, loads, latest: line.last_contended, bytes: line.bytes(), has_verdict }
    }

    fn worth(&self) -> u64 {
        if self.has_verdict { VERDICT_BONUS * self.loads } else { self.loads }
    }

    /// Its worth for each byte, if its holder takes `held` of the table's `budget` up to here.
    fn bid(&self, held: usize, budget: usize) -> f64 {
        // Every container has a few cold lines, which must not outbid a hotter one with a verdict.
        let handicap = if self.has_verdict { 0 } else { budget / VERDICT_BONUS as usize };
        self.worth() as f64 / (held + handicap) as f64
    }
}

/// The keys of the lines, the first to go first.
pub fn weakest_first<'a>(
    lines: impl Iterator<Item = (LineKey, &'a Line)>,
    budget: usize,
) -> Vec<LineKey> {
    let mut claims: Vec<_> = lines.map(|(key, line)| Claim::of(key, line)).collect();
    claims.sort_unstable_by_key(|it| (it.holder, Reverse((it.worth(), it.latest, it.key))));
    let mut bids = Vec::with_capacity(claims.len());
    for claims in claims.chunk_by(|a, b| a.holder == b.holder) {
        let mut held = 0;
        for claim in claims {
            held += claim.bytes;
            bids.push((claim.bid(held, budget), claim.key));
        }
    }
    bids.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    bids.into_iter().map(|(_, key)| key).collect()
}
