//! The exported series. Their number is bounded, their labels never change, and no count moves
//! from one to another.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::tally::Tally;
use crate::model::Workload;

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

pub struct Roster {
    /// Paths are long and begin alike, so they are quicker to hash than to compare.
    by_path: IndexMap<String, Series, foldhash::fast::RandomState>,
    is_sorted: bool,
    max: usize,
    pub unknown: Series,
    pub other: Series,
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
        let [unknown, other] = ["unknown", "other"].map(|cgroup| {
            Series::new(Arc::new(Workload { cgroup: cgroup.into(), ..Workload::default() }))
        });
        Self { by_path: IndexMap::default(), is_sorted: true, max, unknown, other, retired: 0 }
    }

    pub fn workload(&self, path: &str) -> Option<&Arc<Workload>> {
        self.by_path.get(path).map(|series| &series.workload)
    }

    pub fn keep_alive(&mut self, path: &str, now: Duration) {
        if let Some(series) = self.by_path.get_mut(path) {
            series.alive = now;
        }
    }

    /// Adds `tally` to the workload's series, or to `other` if there is no place for one.
    pub fn book(&mut self, workload: &Arc<Workload>, tally: &Tally, removed: bool, now: Duration) {
        let series = match self.by_path.get_mut(&workload.cgroup) {
            Some(series) => series,
            None => self.admit(workload, removed, now),
        };
        series.tally += tally;
        series.alive = now;
    }

    fn admit(&mut self, workload: &Arc<Workload>, removed: bool, now: Duration) -> &mut Series {
        // One short-lived cgroup does not push out another before a scrape has seen it.
        let before = now.saturating_sub(if removed { SCRAPED } else { Duration::ZERO });
        if self.by_path.len() >= self.max && !self.evict(before) {
            return &mut self.other;
        }
        self.is_sorted = false;
        self.by_path.entry(workload.cgroup.clone()).or_insert(Series::new(workload.clone()))
    }

    /// Retires the series whose cgroup has been gone longest, if that went `before` this time.
    fn evict(&mut self, before: Duration) -> bool {
        let oldest = self
            .by_path
            .values()
            .filter(|series| series.alive < before)
            .min_by_key(|series| (series.alive, &series.workload.cgroup));
        let Some(oldest) = oldest.map(|series| series.workload.clone()) else { return false };
        self.retired +=
            self.by_path.swap_remove(&oldest.cgroup).map_or(0, |series| series.tally.samples());
        true
    }

    /// Retires the series that have lingered long enough, and sorts the rest by path.
    pub fn tidy(&mut self, now: Duration) {
        let expired = self.by_path.extract_if(.., |_, series| series.alive + LINGER < now);
        self.retired += expired.map(|(_, series)| series.tally.samples()).sum::<u64>();
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.by_path.sort_by_cached_key(|path, _| path.clone());
        }
    }

    /// Every series that has a count, with these numbers of falsely shared lines.
    pub fn series(&self, lines: impl IntoIterator<Item = (Arc<Workload>, u64)>) -> Vec<Series> {
        let mut series: Vec<_> =
            self.by_path.values().chain([&self.other, &self.unknown]).cloned().collect();
        let other = self.by_path.len();
        for (workload, count) in lines {
            let found = self.by_path.get_index_of(&workload.cgroup);
            let index = found.unwrap_or(other + usize::from(workload == self.unknown.workload));
            series[index].false_sharing_lines += count;
        }
        series.retain(|series| series.tally != Tally::default());
        series
    }
}
