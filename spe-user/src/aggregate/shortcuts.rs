//! The way from a cgroup's id straight to its series.

use super::roster::Seat;
use crate::model::{CgroupId, hash};

/// A busy host asks this for every sample, so it is a direct-mapped cache. Of two cgroups with one
/// slot the first keeps it, and the other's counts take the long way.
pub struct Shortcuts(Box<[Option<(CgroupId, Seat)>; Self::SLOTS]>);

impl Default for Shortcuts {
    fn default() -> Self {
        Self(vec![None; Self::SLOTS].try_into().expect("the length is right"))
    }
}

impl Shortcuts {
    const SLOTS: usize = 4096;

    #[inline]
    pub fn get(&self, id: CgroupId) -> Option<Seat> {
        self.0[Self::slot(id)].filter(|&(holder, _)| holder == id).map(|(_, seat)| seat)
    }

    pub fn offer(&mut self, id: CgroupId, seat: Seat) {
        self.0[Self::slot(id)].get_or_insert((id, seat));
    }

    pub fn remove(&mut self, id: CgroupId) {
        self.0[Self::slot(id)].take_if(|(holder, _)| *holder == id);
    }

    #[inline]
    fn slot(id: CgroupId) -> usize {
        hash::slot(id.0, Self::SLOTS)
    }
}
