//! Contended loads that no party of a tracked line lists, summed by instruction.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::model::{CgroupId, Owner, Sample};

use super::line::{Address, Line};
use super::party::{Access, Party};
use super::tally::{Aging, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stray {
    pub code: Address,
    pub cgroup: Option<CgroupId>,
}

impl Stray {
    pub(super) fn of(sample: &Sample, owner: &Owner) -> Self {
        let code = Address::new(owner.pid(), sample.record.pc().unwrap_or_default());
        Self { code, cgroup: owner.cgroup() }
    }

    /// An instruction of a party, if it had contended loads.
    pub(super) fn at(party: &Party, access: &Access) -> Option<(Self, Aging)> {
        let stray = Self { code: party.code(access), cgroup: party.cgroup };
        (access.tally.total().contended > 0).then_some((stray, access.tally))
    }

    /// The loads in its lumps are [`Missing`] already.
    pub(super) fn all_of(party: &Party) -> impl Iterator<Item = (Self, Aging)> {
        party.listed().filter_map(|access| Self::at(party, access))
    }
}

/// It lists up to `LIMIT` instructions, which is what a hash table of 2^12 slots holds by default.
#[derive(Clone, Debug, Default)]
pub struct Strays<const LIMIT: usize = 3584> {
    by_code: HashMap<Stray, Aging, FixedState>,
    /// The loads of instructions that gave way to costlier ones.
    unlisted: Aging,
}

/// Those of one line's lumps, and of its threads that are unknown, have no seat or have left. The
/// line's site counts them if it has a verdict. It can gain or lose that, so they stay with it.
pub(super) type Missing = Strays<896>;

impl<const LIMIT: usize> Strays<LIMIT> {
    pub(super) fn add(&mut self, stray: Stray, tally: Aging) {
        if self.by_code.len() >= LIMIT && !self.by_code.contains_key(&stray) {
            self.drop_cheapest_half();
        }
        *self.by_code.entry(stray).or_default() += tally;
    }

    pub(super) fn add_missing(&mut self, line: &Line) {
        if let Some(missing) = &line.missing {
            missing.by_code.iter().for_each(|(&stray, &tally)| self.add(stray, tally));
            self.unlisted += missing.unlisted;
        }
    }

    /// Takes over the contended loads of a line that is no longer tracked.
    pub(super) fn add_line(&mut self, line: &Line) {
        line.parties.iter().flat_map(Stray::all_of).for_each(|(stray, it)| self.add(stray, it));
        self.add_missing(line);
    }

    /// The memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let slots = self.by_code.capacity().next_power_of_two();
        size_of::<Self>() + slots * (size_of::<(Stray, Aging)>() + 1)
    }

    fn drop_cheapest_half(&mut self) {
        let mut all: Vec<_> = self.by_code.drain().collect();
        let half = all.len() / 2;
        all.select_nth_unstable_by_key(half, |(stray, tally)| (tally.total().cycles, *stray));
        all.drain(..half).for_each(|(_, tally)| self.unlisted += tally);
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
