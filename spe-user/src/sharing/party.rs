//! What one user of a line did to it.
//!
//! Tallies count every sample. Events keep the times of a bounded random subset, chosen by a hash
//! of the time, so that the same samples leave the same subset in whatever order they arrive.

use crate::model::{CgroupId, Cpu, PerfTime, Task, Tid};

use super::geometry::{Bytes, lot};
use super::line::{Address, heap};
use super::listing::{Contest, Title};
use super::tally::Aging;
use super::touch::Form;

/// What one instruction of one thread did to the line, or a [lump](super::listing) of them.
#[derive(Clone, Debug)]
pub struct Access {
    pub pc: u64,
    pub form: Form,
    /// Whether a predicate ever switched off part of it.
    pub partial: bool,
    /// The offsets at which it began.
    pub starts: Bytes,
    pub tally: Aging,
    pub title: Title,
}

impl Access {
    pub(super) fn new(pc: u64, form: Form, title: Title) -> Self {
        let (partial, starts, tally) = Default::default();
        Self { pc, form, partial, starts, tally, title }
    }

    pub fn is_lump(&self) -> bool {
        self.title == Title::Lump
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.partial |= other.partial;
        self.starts |= other.starts;
        self.tally += other.tally;
    }
}

/// One sample whose time is kept.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub struct Event {
    pub time: u64,
    /// An index into its party's accesses.
    pub access: u8,
    pub offset: u8,
    pub contended: bool,
}

impl Event {
    /// Events whose lots are below their party's ceiling are kept.
    pub(super) fn is_below(&self, ceiling: u32) -> bool {
        lot(self.time) < ceiling
    }
}

/// What tells one party from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    Thread(Tid),
    /// The kernel divides its data among CPUs, whichever thread runs there.
    Cpu(Cpu),
}

/// A user of a line.
#[derive(Clone, Debug)]
pub struct Party {
    pub actor: Actor,
    pub task: Task,
    /// A CPU has one only while all its samples are of that.
    pub cgroup: Option<CgroupId>,
    pub accesses: Vec<Access>,
    pub events: Vec<Event>,
    pub(super) first_seen: PerfTime,
    pub(super) last_seen: PerfTime,
    /// At least its line's.
    pub(super) ceiling: u32,
    /// For a place among the listed instructions.
    pub(super) contest: Option<Box<Contest>>,
}

/// Ceilings fall by these steps, so where they stop does not depend on the order of samples.
pub fn lowered(ceiling: u32) -> u32 {
    ceiling / 4 * 3
}

impl Party {
    pub(super) fn new(actor: Actor, task: Task, cgroup: Option<CgroupId>, now: PerfTime) -> Self {
        let (accesses, events, contest) = Default::default();
        let (first_seen, last_seen, ceiling) = (now, now, u32::MAX);
        Self { actor, task, cgroup, accesses, events, first_seen, last_seen, ceiling, contest }
    }

    /// The accesses that are each of one instruction.
    pub fn listed(&self) -> impl Iterator<Item = &Access> + Clone {
        self.accesses.iter().filter(|access| !access.is_lump())
    }

    pub(super) fn listing_bytes(&self) -> usize {
        heap(&self.accesses) + self.contest.as_deref().map_or(0, size_of_val)
    }

    pub fn code(&self, access: &Access) -> Address {
        Address::new(self.task.pid, access.pc)
    }

    /// Whether it is a CPU that may have run any of its line's cgroups.
    pub fn is_pooled(&self) -> bool {
        matches!(self.actor, Actor::Cpu(_)) && self.cgroup.is_none()
    }

    pub(super) fn writes(&self) -> bool {
        self.accesses.iter().any(|access| access.form.writes())
    }

    pub(super) fn samples(&self) -> u64 {
        self.accesses.iter().map(|access| access.tally.total().samples).sum()
    }

    /// The mean time between its samples.
    pub(super) fn usual_gap(&self) -> Option<u64> {
        let stay = self.last_seen.0.saturating_sub(self.first_seen.0);
        stay.checked_div(self.samples().saturating_sub(1))
    }

    #[inline]
    pub(super) fn has_spare(&self, quota: impl Fn() -> usize, lowest: u32) -> bool {
        self.ceiling > lowest && self.events.len() > quota()
    }

    pub(super) fn thin(&mut self, quota: usize, lowest: u32) {
        while self.has_spare(|| quota, lowest) {
            self.ceiling = lowered(self.ceiling);
            self.events.retain(|event| event.is_below(self.ceiling));
        }
    }

    pub(super) fn age(&mut self, oldest: PerfTime) {
        let mut moved_to = [None; Self::MAX_ACCESSES];
        let (mut from, mut to) = (0, 0);
        self.accesses.retain_mut(|access| {
            let kept = access.tally.age();
            moved_to[from] = kept.then_some(to);
            from += 1;
            to += u8::from(kept);
            kept
        });
        self.events.retain_mut(|event| {
            let access = moved_to[usize::from(event.access)];
            event.access = access.unwrap_or_default();
            access.is_some() && event.time >= oldest.0
        });
        let mut starts = [Bytes::default(); Self::MAX_ACCESSES];
        self.events.iter().for_each(|e| starts[usize::from(e.access)] |= Bytes::at(e.offset));
        for (access, starts) in self.accesses.iter_mut().zip(starts).filter(|(_, s)| !s.is_empty())
        {
            access.starts = starts;
        }
        (self.first_seen, self.ceiling) = (self.first_seen.max(oldest), u32::MAX);
        self.contest.take_if(|_| !self.accesses.iter().any(Access::is_lump));
        self.contest.iter_mut().for_each(|contest| contest.age());
    }
}
