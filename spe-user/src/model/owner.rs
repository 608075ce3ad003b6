//! Whose samples these are, and for how long.

use std::fmt;

use super::{CgroupId, Comm, PerfTime, Pid, Task, Tid};

/// A task and its cgroup, as far as they are known.
///
/// A busy host has more of these than samples. So it is laid out as the switch hook sends it, and
/// the byte that would end the name says what is known. All that is not known is zero.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Owner {
    cgroup: u64,
    tid: u32,
    pid: u32,
    comm: [u64; 2],
}

impl Owner {
    const CGROUP: u64 = 1 << 56;
    const TID: u64 = 1 << 57;
    const PID: u64 = 1 << 58;
    const COMM: u64 = 1 << 59;
    /// The rest of the word that those are in.
    const TEXT: u64 = (1 << 56) - 1;

    #[inline]
    pub fn new(task: Option<Task>, cgroup: Option<CgroupId>) -> Self {
        let (tid, pid, comm) = task.map_or_else(Default::default, |t| (Some(t.tid), t.pid, t.comm));
        let known = Self::CGROUP * u64::from(cgroup.is_some())
            + Self::TID * u64::from(tid.is_some())
            + Self::PID * u64::from(pid.is_some())
            + Self::COMM * u64::from(comm.is_some());
        let [start, end]: [u64; 2] = bytemuck::cast(comm.unwrap_or_default().0);
        Self {
            cgroup: cgroup.map_or(0, |cgroup| cgroup.0),
            tid: tid.map_or(0, |tid| tid.0),
            pid: pid.map_or(0, |pid| pid.0),
            comm: [start, u64::from_le(end) & Self::TEXT | known],
        }
    }

    /// A thread that is known by its id alone.
    pub fn thread(tid: Tid) -> Self {
        Self::new(Some(Task { tid, pid: None, comm: None }), None)
    }

    pub fn with_cgroup(self, cgroup: Option<CgroupId>) -> Self {
        Self::new(self.task(), cgroup)
    }

    #[inline]
    pub fn task(&self) -> Option<Task> {
        Some(Task { tid: self.tid()?, pid: self.pid(), comm: self.comm() })
    }

    #[inline]
    pub fn cgroup(&self) -> Option<CgroupId> {
        self.knows(Self::CGROUP).then_some(CgroupId(self.cgroup))
    }

    #[inline]
    pub fn tid(&self) -> Option<Tid> {
        self.knows(Self::TID).then_some(Tid(self.tid))
    }

    #[inline]
    pub fn pid(&self) -> Option<Pid> {
        self.knows(Self::PID).then_some(Pid(self.pid))
    }

    #[inline]
    pub fn comm(&self) -> Option<Comm> {
        let [start, end] = self.comm;
        self.knows(Self::COMM).then_some(Comm(bytemuck::cast([start, (end & Self::TEXT).to_le()])))
    }

    #[inline]
    fn knows(&self, part: u64) -> bool {
        self.comm[1] & part != 0
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Owner").field(&self.task()).field(&self.cgroup()).finish()
    }
}

/// A stretch of one CPU's time. It began where that CPU's previous interval ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub end: PerfTime,
    pub owner: Owner,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn id() -> impl Strategy<Value = u32> {
        prop_oneof![Just(0), Just(u32::MAX), any::<u32>()]
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn an_owner_gives_back_what_it_was_told(
            tid in prop::option::of(id()),
            pid in prop::option::of(id()),
            comm: Option<Vec<u8>>,
            cgroup in prop::option::of(prop_oneof![Just(0), any::<u64>()]),
        ) {
            let (pid, comm) = (pid.map(Pid), comm.as_deref().map(Comm::new));
            let (task, cgroup) = (tid.map(|tid| Task { tid: Tid(tid), pid, comm }), cgroup.map(CgroupId));
            let owner = Owner::new(task, cgroup);
            prop_assert_eq!((owner.task(), owner.cgroup()), (task, cgroup));
        }
    }

    #[test]
    fn a_name_without_its_end_is_cut_and_claims_nothing() {
        let task = |comm| Some(Task { tid: Tid(1), pid: None, comm: Some(comm) });
        let owner = Owner::new(task(Comm([0xff; 16])), None);
        assert_eq!((owner.task(), owner.cgroup()), (task(Comm::new(&[0xff; 15])), None));
    }
}
