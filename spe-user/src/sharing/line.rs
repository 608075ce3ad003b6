//! The evidence about one tracked line.

use crate::model::{CgroupId, Cpu, Owner, PerfTime, Pid, Tid, Verdict};

use super::filter::Hint;
use super::geometry::{Bytes, lot, scramble};
use super::judge::Judgement;
use super::party::{Access, Actor, Event, Party, lowered};
use super::seats::{self, Unseated};
use super::strays::{Missing, Stray};
use super::tally::{Aging, Tally};
use super::tenants::Tenants;
use super::touch::Touch;

/// An instruction or a datum, in a process or (with no pid) in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub pid: Option<Pid>,
    pub va: u64,
}

impl Address {
    pub fn new(pid: Option<Pid>, va: u64) -> Self {
        let address = Self { pid, va };
        if address.is_kernel() { Self { pid: None, va } } else { address }
    }

    pub fn plus(self, offset: u8) -> Self {
        Self { va: self.va.wrapping_add(offset.into()), ..self }
    }

    pub fn is_kernel(self) -> bool {
        self.va >> 63 == 1
    }
}

#[derive(Clone, Debug)]
pub struct Line {
    /// Where the line begins. Of the processes that contend for it, the lowest pid is the one.
    pub address: Address,
    /// The same, from this epoch alone. A physical line can outlast a process or a mapping.
    next_address: Option<Address>,
    pub physical: Option<u64>,
    /// Ordered by actor, then cgroup.
    pub parties: Vec<Party>,
    pub(super) unseated: Unseated,
    tenants: Tenants,
    pub(super) missing: Option<Box<Missing>>,
    /// Every sample, including those with no thread and those beyond the limits.
    pub tally: Aging,
    pub first_contended: PerfTime,
    pub last_contended: PerfTime,
    /// Whether any sample lacked a timestamp.
    pub untimed: bool,
    /// Whether it was sampled on more than one CPU, or on an unknown one.
    pub(super) travels: bool,
    first_cpu: Option<Cpu>,
    pub judgement: Judgement,
    /// The samples that the line had when it was last judged.
    pub(super) judged_at: u64,
    /// Whether it should be judged again, however little it has grown.
    pub(super) stale: bool,
    /// Whether it has been among the detector's newcomers.
    pub(super) announced: bool,
    /// Set once it has taken over its samples from before it was tracked.
    pub(super) followed: Option<Hint>,
    /// The party of the last sample, which is most often that of the next.
    latest: usize,
    /// Every event below this is kept, whoever's it is, and there are so many.
    ceiling: u32,
    events: usize,
    /// When the previous epoch ended, and the ceiling then.
    last_epoch: (PerfTime, u32),
}

impl Line {
    const MIN_QUOTA: usize = 8;

    pub(super) fn new(address: Address, physical: Option<u64>, time: PerfTime) -> Self {
        Self {
            address,
            next_address: None,
            physical,
            parties: Vec::new(),
            unseated: Unseated::default(),
            tenants: Tenants::default(),
            missing: None,
            tally: Aging::default(),
            first_contended: time,
            last_contended: time,
            untimed: false,
            travels: false,
            first_cpu: None,
            judgement: Judgement::default(),
            judged_at: 0,
            stale: false,
            announced: false,
            followed: None,
            latest: 0,
            ceiling: u32::MAX,
            events: 0,
            last_epoch: (PerfTime(0), u32::MAX),
        }
    }

    /// Adds a sample, keeping about `depth` events, and adds to `bytes` what that allocates.
    /// Says whether it is listed under its instruction, which takes a known thread and room.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        touch: &Touch,
        tally: Tally,
        owner: &Owner,
        depth: usize,
        bytes: &mut usize,
    ) -> bool {
        self.tally.current += tally;
        self.travels |= touch.cpu().is_none_or(|cpu| *self.first_cpu.get_or_insert(cpu) != cpu);
        let Some(index) = self.party(owner, touch, bytes) else { return false };
        let party = &mut self.parties[index];
        party.last_seen = party.last_seen.max(touch.time());

        let (pc, form) = (touch.pc(), touch.form());
        let listed = party.accesses.iter().position(|a| (a.pc == pc) & (a.form == form));
        let Some(access) = listed.or_else(|| self.admit(index, touch, bytes)) else { return false };
        let (parties, party) = (self.parties.len(), &mut self.parties[index]);
        let known = &mut party.accesses[access];
        let is_listed = !known.is_lump();
        known.starts |= Bytes::at(touch.offset());
        known.partial |= touch.is_partial();
        known.tally.current += tally;

        // Samples without times are shuffled together, as if their threads ran side by side.
        self.untimed |= !touch.is_timed();
        let time =
            if touch.is_timed() { touch.time().0 } else { scramble(self.tally.current.samples) };
        let lot = lot(time);
        if lot < party.ceiling {
            let (access, contended) = (access as u8, touch.is_contended());
            *bytes +=
                push(&mut party.events, Event { time, access, offset: touch.offset(), contended });
            self.events += usize::from(lot < self.ceiling);
            if self.events > depth || party.has_spare(|| Self::quota(depth, parties), self.ceiling)
            {
                self.thin(depth);
            }
        }
        is_listed
    }

    /// As [`Party::admit`].
    #[inline(never)]
    fn admit(&mut self, index: usize, touch: &Touch, bytes: &mut usize) -> Option<usize> {
        let party = &mut self.parties[index];
        let before = party.listing_bytes();
        let (access, displaced) = party.admit(touch)?;
        *bytes += party.listing_bytes() - before;
        if let Some((stray, tally)) = displaced.and_then(|it| Stray::at(party, &it)) {
            *bytes += self.add_missing(stray, tally);
        }
        Some(access)
    }

    /// Takes over samples from before it was followed.
    #[cold]
    pub(super) fn recall<'a>(
        &mut self,
        earlier: impl Iterator<Item = (&'a Touch, Owner)>,
        depth: usize,
        bytes: &mut usize,
    ) {
        for (touch, owner) in earlier {
            // The cost of a contended load among these is with the strays already.
            self.add(touch, Tally { samples: 1, ..Tally::default() }, &owner, depth, bytes);
        }
    }

    #[inline]
    fn party(&mut self, owner: &Owner, touch: &Touch, bytes: &mut usize) -> Option<usize> {
        let (tid, cgroup) = (owner.tid()?, owner.cgroup());
        // A process may have mapped the page that the kernel was the first to contend for.
        let is_kernels = self.address.is_kernel() && Address::new(None, touch.pc()).is_kernel();
        let actor = match touch.cpu() {
            Some(cpu) if is_kernels || tid == Tid(0) => Actor::Cpu(cpu),
            _ => Actor::Thread(tid),
        };
        if self.parties.get(self.latest).is_none_or(|p| (p.actor, p.cgroup) != (actor, cgroup)) {
            self.latest = self.seat(actor, owner, touch, bytes)?;
        }
        Some(self.latest)
    }

    #[inline(never)]
    fn seat(
        &mut self,
        actor: Actor,
        owner: &Owner,
        touch: &Touch,
        bytes: &mut usize,
    ) -> Option<usize> {
        let cgroup = owner.cgroup();
        match seats::find(&self.parties, actor, cgroup) {
            Ok(index) => {
                let party = &mut self.parties[index];
                match actor {
                    Actor::Cpu(_) if party.cgroup != cgroup => {
                        self.tenants.note(party.cgroup.take(), bytes);
                        self.tenants.note(cgroup, bytes);
                    }
                    _ if party.cgroup.is_some_and(CgroupId::is_stand_in) => party.cgroup = cgroup,
                    _ => {}
                }
                // A thread may name itself after its first sample, or be told of late.
                if owner.tid() == Some(party.task.tid) {
                    party.task.comm = owner.comm().or(party.task.comm);
                }
                Some(index)
            }
            Err(index) if seats::has_room(&self.parties, touch.form().writes()) => {
                let party = Party::new(actor, owner.task()?, cgroup, touch.time());
                *bytes += push(&mut self.parties, party);
                self.parties[index..].rotate_right(1);
                Some(index)
            }
            Err(_) => {
                self.tenants.note(cgroup, bytes);
                // A seat under another cgroup would show what it does.
                if self.parties.binary_search_by_key(&actor, |p| p.actor).is_err() {
                    self.unseated.add(touch.offset(), bytes);
                }
                None
            }
        }
    }

    /// Notes when a contended load came, and where its process sees the line.
    pub(super) fn note_contention(&mut self, time: PerfTime, address: Address) {
        self.first_contended = self.first_contended.min(time);
        self.last_contended = self.last_contended.max(time);
        for known in [&mut self.address, self.next_address.get_or_insert(address)] {
            if address.pid.is_some() && (known.pid.is_none() || address < *known) {
                *known = address;
            }
        }
    }

    /// Whether to judge it now. At each doubling, or less often, that is constant time a sample.
    pub(super) fn is_due(&self) -> bool {
        let growth = if self.has_verdict() { 8 } else { 2 };
        self.tally.total().samples >= growth * self.judged_at && self.is_candidate()
    }

    /// Whether its samples have grown by more than one part in `parts` since it was judged.
    pub(super) fn has_grown(&self, parts: u64) -> bool {
        self.tally.total().samples > self.judged_at + self.judged_at / parts
    }

    /// What a party may keep whatever its share, so that a rare writer is not lost among busy readers.
    fn quota(depth: usize, parties: usize) -> usize {
        (depth / parties.max(1)).max(Self::MIN_QUOTA)
    }

    #[inline(never)]
    pub(super) fn thin(&mut self, depth: usize) {
        while self.events > depth {
            self.set_ceiling(lowered(self.ceiling));
        }
        let quota = Self::quota(depth, self.parties.len());
        self.parties.iter_mut().for_each(|party| party.thin(quota, self.ceiling));
    }

    fn set_ceiling(&mut self, ceiling: u32) {
        let events = self.parties.iter().flat_map(|party| &party.events);
        (self.ceiling, self.events) = (ceiling, events.filter(|it| it.is_below(ceiling)).count());
    }

    /// Picks the events of each epoch that are in proportion to their threads' samples, and as many
    /// `times` that as a thread has.
    pub(super) fn in_proportion(&self, times: u32) -> impl Fn(&Event) -> bool + use<> {
        let (ended, old) = self.last_epoch;
        let [old, new] =
            [old.min(self.ceiling), self.ceiling].map(|it| it.max(1).saturating_mul(times));
        move |event| event.is_below(if event.time < ended.0 { old } else { new })
    }

    /// Begins an epoch `now`, and forgets what happened before `oldest`.
    pub(super) fn age(&mut self, oldest: PerfTime, now: PerfTime) {
        self.tally.age();
        self.unseated.age();
        self.tenants.age();
        self.missing.iter_mut().for_each(|missing| missing.age());
        self.address = self.next_address.take().unwrap_or(self.address);
        self.first_contended = self.first_contended.max(oldest).min(self.last_contended);
        self.parties.iter_mut().for_each(|party| party.age(oldest));
        self.parties.retain(|party| !party.accesses.is_empty());
        // A line that has calmed down needs higher ceilings to fill up again.
        self.last_epoch = (now, self.ceiling);
        self.set_ceiling(u32::MAX);
        self.judged_at = 0;
    }

    /// As [`seats::free`].
    pub(super) fn free_seats(&mut self, now: PerfTime) {
        let gone = seats::free(&mut self.parties, now, self.tally.total().samples);
        if !gone.is_empty() {
            self.set_ceiling(self.ceiling);
        }
        for (stray, tally) in gone.iter().flat_map(Stray::all_of) {
            self.add_missing(stray, tally);
        }
    }

    /// Takes contended loads that no party lists, and returns the bytes that this allocated.
    pub(super) fn add_missing(&mut self, stray: Stray, tally: Aging) -> usize {
        let before = self.missing_bytes();
        self.missing.get_or_insert_default().add(stray, tally);
        self.missing_bytes() - before
    }

    fn missing_bytes(&self) -> usize {
        self.missing.as_deref().map_or(0, Missing::bytes)
    }

    pub(super) fn shrink(&mut self) {
        self.parties.iter_mut().for_each(|party| party.events.shrink_to_fit());
    }

    pub(super) fn event_bytes(&self) -> usize {
        self.parties.iter().map(|party| heap(&party.events)).sum()
    }

    /// The memory that the line takes.
    pub(super) fn bytes(&self) -> usize {
        let accesses: usize = self.parties.iter().map(Party::listing_bytes).sum();
        let lists = heap(&self.parties) + heap(&self.unseated.0) + heap(&self.tenants.0);
        size_of::<Self>() + lists + accesses + self.missing_bytes() + self.event_bytes()
    }

    pub fn accesses(&self) -> impl Iterator<Item = (&Party, &Access)> + Clone {
        self.parties.iter().flat_map(|party| party.accesses.iter().map(move |a| (party, a)))
    }

    /// Those that are each of one instruction.
    pub fn listed(&self) -> impl Iterator<Item = (&Party, &Access)> + Clone {
        self.parties.iter().flat_map(|party| party.listed().map(move |access| (party, access)))
    }

    /// The cgroups that use it, with repeats. There is at least one, and `None` is an unknown one.
    pub fn users(&self) -> impl Iterator<Item = Option<CgroupId>> {
        let own = self.parties.iter().filter(|it| !it.is_pooled()).map(|party| party.cgroup);
        let mut users = own.chain(self.tenants.iter().map(Some));
        std::iter::once(users.next().flatten()).chain(users)
    }

    /// The same, in order and each once.
    pub fn cgroups(&self) -> Vec<Option<CgroupId>> {
        let mut cgroups: Vec<_> = self.users().collect();
        cgroups.sort_unstable();
        cgroups.dedup();
        cgroups
    }

    /// The offsets at which any access begins.
    pub fn starts(&self) -> Bytes {
        self.accesses().fold(Bytes::default(), |starts, (_, access)| starts | access.starts)
    }

    /// The instruction of each listed access.
    pub fn code(&self) -> impl Iterator<Item = Address> {
        self.listed().map(|(party, access)| party.code(access))
    }

    /// The addresses at which any access begins.
    pub fn data(&self) -> impl Iterator<Item = Address> {
        self.starts().iter().map(|offset| self.address.plus(offset))
    }

    /// Whether there is enough contention for a verdict to be possible.
    pub fn is_candidate(&self) -> bool {
        self.parties.len() > 1 && self.tally.total().contended >= super::judge::MIN_CONTENDED
    }

    pub fn has_verdict(&self) -> bool {
        self.judgement.verdict != Verdict::Undetermined
    }

    /// A copy without the events, which only judging needs.
    pub fn summary(&self) -> Self {
        let summarise = |party: &Party| Party {
            accesses: party.accesses.clone(),
            events: Vec::new(),
            contest: None,
            ..*party
        };
        let parties = self.parties.iter().map(summarise).collect();
        let (unseated, tenants) = (Unseated::default(), self.tenants.clone());
        Self { parties, unseated, tenants, missing: None, events: 0, ..*self }
    }
}

pub(super) fn heap<T>(items: &Vec<T>) -> usize {
    const ALLOCATOR_OVERHEAD: usize = 16;
    if items.capacity() == 0 { 0 } else { items.capacity() * size_of::<T>() + ALLOCATOR_OVERHEAD }
}

/// Pushes, and returns the bytes that this allocated. Most lines stay tiny, so growth starts at 1.
/// It slows to a third, or the lists that were shrunk to make room would fill the table again at once.
#[inline]
pub(super) fn push<T>(items: &mut Vec<T>, item: T) -> usize {
    let before = heap(items);
    if items.len() == items.capacity() {
        items.reserve_exact(items.len().clamp(1, 4).max(items.len() / 3));
    }
    items.push(item);
    heap(items) - before
}
