//! The workloads of a finding. Those of the kernel, or of shared memory, come and go while it lasts.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

use crate::model::Workload;

/// In order, each with the time at which it was last seen.
#[derive(Clone)]
pub struct Users(Vec<(Arc<Workload>, SystemTime)>);

impl Users {
    const LIMIT: usize = 1024;

    pub fn new(workloads: Vec<Arc<Workload>>, now: SystemTime) -> Self {
        Self(workloads.into_iter().take(Self::LIMIT).map(|workload| (workload, now)).collect())
    }

    /// Whether the others are all of these, or the ones that were seen last.
    pub fn are(&self, others: &Self) -> bool {
        let latest = self.0.iter().map(|&(_, seen)| seen).max();
        let present = self.seen(|seen| Some(seen) == latest).filter(is_known);
        self.known().eq(others.known()) || present.eq(others.known())
    }

    pub fn overlap(&self, other: &Self) -> bool {
        other.known().any(|user| self.0.binary_search_by(|(own, _)| own.cmp(user)).is_ok())
    }

    pub fn known(&self) -> impl Iterator<Item = &Arc<Workload>> {
        self.seen(|_| true).filter(is_known)
    }

    /// Takes in some that were seen later. Those seen longest ago give way to them.
    pub fn renew(&mut self, Self(mut all): Self) {
        all.append(&mut self.0);
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.dedup_by(|a, b| a.0 == b.0);
        if all.len() > Self::LIMIT {
            all.sort_by_key(|&(_, seen)| Reverse(seen));
            all.truncate(Self::LIMIT);
            all.sort_unstable();
        }
        all.shrink_to_fit();
        self.0 = all;
    }

    pub fn seen(&self, when: impl Fn(SystemTime) -> bool) -> impl Iterator<Item = &Arc<Workload>> {
        self.0.iter().filter(move |&&(_, seen)| when(seen)).map(|(workload, _)| workload)
    }
}

fn is_known(workload: &&Arc<Workload>) -> bool {
    workload.cgroup != Workload::UNKNOWN
}
