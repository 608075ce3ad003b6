//! Counts by cgroup id, until they can be booked to a series by name. From then on they go straight
//! to that series.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::roster::{LINGER, Roster, Seat, Series};
use super::shortcuts::Shortcuts;
use super::tally::Tally;
use crate::model::{CgroupId, Recent, Workload};
use crate::naming::{Namespaces, Place};

/// How long a pod's container waits for the kubelet to name it.
const NAME_PATIENCE: Duration = Duration::from_secs(30);
/// How long a cgroup waits for its path.
const PATH_PATIENCE: Duration = Duration::from_secs(5);

/// Cgroups that can have counts waiting. Beyond this they stop waiting.
const MAX_UNBOOKED: usize = 4096;
/// Removed cgroups whose names are kept, for late samples and for reports.
const MAX_REMOVED: usize = 2048;
/// Cgroups whose paths are kept, and the bytes of those paths. Any more are `unknown`.
pub const MAX_CGROUPS: usize = 100_000;
pub const MAX_PATH_BYTES: usize = 32 << 20;

pub struct Ledger {
    accounts: HashMap<CgroupId, Account>,
    /// Only for cgroups that exist, since their series cannot retire.
    shortcuts: Shortcuts,
    /// Counts under stand-in ids, which wait for as long as their intervals stay open.
    provisional: HashMap<CgroupId, Box<Tally>>,
    resolved: Recent<CgroupId, Option<CgroupId>, 16_384>,
    unbooked: HashMap<CgroupId, Unbooked>,
    roster: Roster,
    namespaces: Namespaces,
    path_bytes: usize,
    now: Duration,
}

struct Account {
    place: Place,
    /// Fixed by the first booking.
    workload: Option<Arc<Workload>>,
    opened: Duration,
    removed: Option<Duration>,
}

struct Unbooked {
    tally: Box<Tally>,
    since: Duration,
}

/// Whether cgroups may go on waiting for their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Allowed,
    Over,
}

impl Ledger {
    pub fn new(max_series: usize, namespaces: Namespaces) -> Self {
        Self {
            accounts: HashMap::default(),
            shortcuts: Shortcuts::default(),
            provisional: HashMap::default(),
            resolved: Recent::default(),
            unbooked: HashMap::default(),
            roster: Roster::new(max_series),
            namespaces,
            path_bytes: 0,
            now: Duration::ZERO,
        }
    }

    #[inline(always)]
    pub fn tally(&mut self, cgroup: Option<CgroupId>) -> &mut Tally {
        match cgroup.and_then(|id| self.shortcuts.get(id)) {
            Some(seat) => &mut self.roster[seat].tally,
            None => self.waiting_tally(cgroup),
        }
    }

    #[inline(never)]
    fn waiting_tally(&mut self, cgroup: Option<CgroupId>) -> &mut Tally {
        match cgroup {
            None => &mut self.roster[Seat::UNKNOWN].tally,
            Some(id) if id.is_stand_in() => self.provisional.entry(id).or_default(),
            Some(id) => {
                let new = || Unbooked { tally: Box::default(), since: self.now };
                &mut self.unbooked.entry(id).or_insert_with(new).tally
            }
        }
    }

    pub fn resolve(&mut self, stand_in: CgroupId, cgroup: Option<CgroupId>) {
        *self.resolved.entry(stand_in) = cgroup;
        if let Some(tally) = self.provisional.remove(&stand_in) {
            *self.tally(cgroup) += &tally;
        }
    }

    pub fn name(&mut self, id: CgroupId, path: &[u8]) {
        let is_full = self.accounts.len() >= MAX_CGROUPS || self.path_bytes >= MAX_PATH_BYTES;
        match self.accounts.get_mut(&id) {
            Some(account) => account.removed = None,
            None if is_full => {}
            None => {
                let place = Place::parse(path);
                self.path_bytes += place.path().len();
                let account = Account { place, workload: None, opened: self.now, removed: None };
                self.accounts.insert(id, account);
            }
        }
    }

    pub fn remove(&mut self, id: CgroupId) {
        if let Some(account) = self.accounts.get_mut(&id) {
            account.removed.get_or_insert(self.now);
            self.shortcuts.remove(id);
        }
    }

    /// Whether [`Ledger::settle`] is needed now, to keep memory bounded.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.unbooked.len() >= MAX_UNBOOKED
    }

    /// Books every count whose cgroup has its name, or has waited long enough for it.
    pub fn settle(
        &mut self,
        now: Duration,
        wait: Wait,
        mut lookup: impl FnMut(&Place) -> Option<Workload>,
    ) {
        self.now = now;
        for (id, account) in self.accounts.iter().filter(|(_, account)| account.removed.is_none()) {
            let by_path = || self.roster.find(account.place.path());
            if let Some(seat) = self.shortcuts.get(*id).or_else(by_path) {
                self.roster.keep_alive(seat, now);
            }
        }
        // Where places are short, they go to the busiest.
        let mut queue: Vec<_> = self.unbooked.drain().collect();
        queue.sort_by_cached_key(|(id, unbooked)| (Reverse(unbooked.tally.samples()), *id));
        for (id, unbooked) in queue {
            let may_wait = wait == Wait::Allowed && self.unbooked.len() < MAX_UNBOOKED / 2;
            let waited = if may_wait { now.saturating_sub(unbooked.since) } else { Duration::MAX };
            if !self.book(id, &unbooked.tally, waited, &mut lookup) {
                self.unbooked.insert(id, unbooked);
            }
        }
        self.roster.tidy(now);
        self.forget_removed();
    }

    fn book(
        &mut self,
        id: CgroupId,
        tally: &Tally,
        waited: Duration,
        lookup: impl FnOnce(&Place) -> Option<Workload>,
    ) -> bool {
        let Some(Account { place, workload, opened, removed }) = self.accounts.get_mut(&id) else {
            if waited >= PATH_PATIENCE {
                self.roster[Seat::UNKNOWN].tally += tally;
            }
            return waited >= PATH_PATIENCE;
        };
        if workload.is_none() {
            let unnamed = || Workload { cgroup: place.path().into(), ..Workload::default() };
            let is_final = !place.in_pod() || waited >= NAME_PATIENCE;
            let new = || lookup(place).or_else(|| is_final.then(unnamed)).map(Arc::new);
            let known = self.roster.find(place.path());
            *workload = known.map(|seat| self.roster[seat].workload.clone()).or_else(new);
        }
        let Some(workload) = workload else { return false };
        let seat = match self.namespaces.admit(workload) {
            true => self.roster.admit(workload, removed.is_none().then_some(*opened), self.now),
            false => Some(Seat::OTHER),
        };
        // One that found no place asks again with its next counts.
        self.roster[seat.unwrap_or(Seat::OTHER)].tally += tally;
        if let Some(seat) = seat {
            self.roster.keep_alive(seat, self.now);
            if removed.is_none() {
                self.shortcuts.offer(id, seat);
            }
        }
        true
    }

    fn forget_removed(&mut self) {
        let settled = self.accounts.iter().filter(|(id, _)| !self.unbooked.contains_key(id));
        let mut removed: Vec<_> =
            settled.filter_map(|(&id, account)| Some((account.removed?, id))).collect();
        removed.sort_unstable();
        let expired = removed.partition_point(|&(when, _)| when + LINGER < self.now);
        for (_, id) in &removed[..expired.max(removed.len().saturating_sub(MAX_REMOVED))] {
            self.path_bytes -=
                self.accounts.remove(id).map_or(0, |account| account.place.path().len());
        }
    }

    /// The workload that a cgroup's samples belong to, once that is settled.
    pub fn workload(&self, cgroup: Option<CgroupId>) -> Option<Arc<Workload>> {
        let cgroup = match cgroup {
            Some(id) if id.is_stand_in() => *self.resolved.get(id)?,
            real => real,
        };
        match cgroup.and_then(|id| self.accounts.get(&id)).map(|account| &account.workload) {
            Some(Some(workload)) if self.namespaces.admit(workload) => Some(workload.clone()),
            Some(Some(_)) => Some(self.roster[Seat::OTHER].workload.clone()),
            _ if cgroup.is_some() => None,
            _ => Some(self.roster[Seat::UNKNOWN].workload.clone()),
        }
    }

    pub fn series<'a>(
        &self,
        false_sharing_lines: impl IntoIterator<Item = (&'a [Arc<Workload>], u64)>,
    ) -> Vec<Series> {
        self.roster.series(false_sharing_lines)
    }

    pub fn retired(&self) -> u64 {
        self.roster.retired
    }

    #[cfg(test)]
    pub fn size(&self) -> usize {
        self.accounts.len() + self.unbooked.len()
    }
}
