//! Contended loads on lines that are not tracked, summed by instruction.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::model::{CgroupId, Owner, Sample};

use super::line::Address;
use super::party::Party;
use super::tally::{Aging, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stray {
    pub code: Address,
    pub cgroup: Option<CgroupId>,
}

#[derive(Clone, Default)]
pub struct Strays {
    by_code: HashMap<Stray, Aging, FixedState>,
    /// The loads of instructions that gave way to costlier ones.
    unlisted: Aging,
}

impl Strays {
    const LIMIT: usize = 3584;

    pub(super) fn add_sample(&mut self, sample: &Sample, owner: &Owner, tally: Tally) {
        let code = Address::new(owner.pid(), sample.record.pc().unwrap_or_default());
        self.add(Stray { code, cgroup: owner.cgroup() }, tally);
    }

    /// Takes over the contended loads of parties that are no longer tracked.
    pub(super) fn add_parties(&mut self, parties: &[Party]) {
        for party in parties {
            for access in party.accesses.iter().filter(|it| it.tally.total().contended > 0) {
                let stray = Stray { code: party.code(access), cgroup: party.cgroup };
                self.add(stray, access.tally.total());
            }
        }
    }

    fn add(&mut self, stray: Stray, tally: Tally) {
        if self.by_code.len() >= Self::LIMIT && !self.by_code.contains_key(&stray) {
            self.drop_cheapest_half();
        }
        self.by_code.entry(stray).or_default().current += tally;
    }

    fn drop_cheapest_half(&mut self) {
        let mut all: Vec<_> = self.by_code.drain().collect();
        let half = all.len() / 2;
        all.select_nth_unstable_by_key(half, |(stray, tally)| (tally.total().cycles, *stray));
        self.unlisted.current += all.drain(..half).map(|(_, tally)| tally.total()).sum();
        self.by_code.extend(all);
    }

    pub(super) fn age(&mut self) {
        self.by_code.retain(|_, tally| tally.age());
        self.unlisted.age();
    }

    pub fn iter(&self) -> impl Iterator<Item = (Stray, Tally)> {
        self.by_code.iter().map(|(&stray, tally)| (stray, tally.total()))
    }

    pub fn unlisted(&self) -> Tally {
        self.unlisted.total()
    }
}
