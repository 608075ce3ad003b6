//! The exported series. Their number is bounded, their labels never change, and no count moves
//! from one to another.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use slab::Slab;

use super::tally::Tally;
use crate::model::Workload;

/// The `cgroup` of the series for workloads that have none of their own.
pub const OTHER: &str = "other";

/// How long a removed cgroup's series stays, so that its last counts are scraped and a restarted
/// service carries on from them.
pub const LINGER: Duration = Duration::from_secs(300);

/// A series that has been still for this long has most likely been scraped.
const SCRAPED: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Series {
    pub workload: Arc<Workload>,
    pub tally: Tally,
    /// The lines that are now judged false sharing.
    pub false_sharing_lines: u64,
    /// When a cgroup with this path last existed.
    alive: Duration,
}

/// Where a series is, until it retires. One that is kept alive does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat(usize);

impl Seat {
    pub const OTHER: Self = Self(0);
    pub const UNKNOWN: Self = Self(1);
}

pub struct Roster {
    seats: Slab<Series>,
    /// Paths are long and begin alike, so they are quicker to hash than to compare.
    by_path: IndexMap<String, Seat, foldhash::fast::RandomState>,
    is_sorted: bool,
    max: usize,
    /// The samples of series that are no longer exported.
    pub retired: u64,
}

impl Series {
    fn new(workload: Arc<Workload>) -> Self {
        Self { workload, tally: Tally::default(), false_sharing_lines: 0, alive: Duration::ZERO }
    }
}

impl Roster {
    pub fn new(max: usize) -> Self {
        let fixed =
            [(Seat::OTHER, OTHER), (Seat::UNKNOWN, Workload::UNKNOWN)].map(|(seat, cgroup)| {
                let workload = Workload { cgroup: cgroup.into(), ..Workload::default() };
                (seat.0, Series::new(Arc::new(workload)))
            });
        let (seats, by_path) = (Slab::from_iter(fixed), IndexMap::default());
        Self { seats, by_path, is_sorted: true, max, retired: 0 }
    }

    pub fn find(&self, path: &str) -> Option<Seat> {
        self.by_path.get(path).copied()
    }

    pub fn keep_alive(&mut self, seat: Seat, now: Duration) {
        self[seat].alive = now;
    }

    /// The workload's series, unless there is no place for one. `known_since` is when its cgroup
    /// was first heard of, unless that has been removed.
    pub fn admit(
        &mut self,
        workload: &Arc<Workload>,
        known_since: Option<Duration>,
        now: Duration,
    ) -> Option<Seat> {
        if let Some(seat) = self.find(&workload.cgroup) {
            return Some(seat);
        }
        if self.by_path.len() >= self.max {
            // One short-lived cgroup does not push out another before a scrape has seen it.
            // Removals are heard of late, so only age tells that a cgroup is not one of them.
            let is_lasting = known_since.is_some_and(|since| since + SCRAPED <= now);
            self.evict(if is_lasting { now } else { now.saturating_sub(SCRAPED) })?;
        }
        let seat = Seat(self.seats.insert(Series::new(workload.clone())));
        self.by_path.insert(workload.cgroup.clone(), seat);
        self.is_sorted = false;
        Some(seat)
    }

    /// Retires the series whose cgroup has been gone longest, if that went `before` this time.
    fn evict(&mut self, before: Duration) -> Option<()> {
        let by_age = self.by_path.iter().map(|(path, &seat)| (self[seat].alive, path)).zip(0..);
        let (_, oldest) = by_age.filter(|&((alive, _), _)| alive < before).min()?;
        let (_, seat) = self.by_path.swap_remove_index(oldest)?;
        self.retired += self.seats.remove(seat.0).tally.samples();
        Some(())
    }

    /// Retires the series that have lingered long enough, and sorts the rest by path.
    pub fn tidy(&mut self, now: Duration) {
        self.by_path.retain(|_, seat| {
            let has_expired = self.seats[seat.0].alive + LINGER < now;
            if has_expired {
                self.retired += self.seats.remove(seat.0).tally.samples();
            }
            !has_expired
        });
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.by_path.sort_by_cached_key(|path, _| path.clone());
        }
    }

    /// Every series that has a count, with the falsely shared `lines` of these sets of users.
    pub fn series<'a>(
        &self,
        lines: impl IntoIterator<Item = (&'a [Arc<Workload>], u64)>,
    ) -> Vec<Series> {
        let seats = self.by_path.values().chain([&Seat::OTHER, &Seat::UNKNOWN]);
        let mut series: Vec<_> = seats.map(|&seat| self[seat].clone()).collect();
        let (other, unknown) = (self.by_path.len(), &self[Seat::UNKNOWN].workload);
        let index_of = |user: &Arc<Workload>| {
            self.by_path.get_index_of(&user.cgroup).unwrap_or(other + usize::from(user == unknown))
        };
        for (users, count) in lines {
            for index in BTreeSet::from_iter(users.iter().map(index_of)) {
                series[index].false_sharing_lines += count;
            }
        }
        series.retain(|series| series.tally != Tally::default());
        series
    }
}

impl Index<Seat> for Roster {
    type Output = Series;

    #[inline]
    fn index(&self, seat: Seat) -> &Series {
        &self.seats[seat.0]
    }
}

impl IndexMut<Seat> for Roster {
    #[inline]
    fn index_mut(&mut self, seat: Seat) -> &mut Series {
        &mut self.seats[seat.0]
    }
}
