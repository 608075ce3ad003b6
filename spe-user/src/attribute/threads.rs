//! The last that a recording said about each thread.

use crate::model::{CgroupId, Comm, Owner, PerfTime, Pid, Recent, Task, ThreadEvent, Tid};

/// Threads that are sure to be remembered.
const CAPACITY: usize = 100_000;

pub struct Threads {
    known: Recent<Tid, Thread, CAPACITY>,
    /// This round's forks: when, the parent and the child.
    forks: Vec<(PerfTime, Tid, Tid)>,
}

#[derive(Clone, Copy, Default)]
struct Thread {
    pid: Option<Pid>,
    comm: Latest<Comm>,
    cgroup: Latest<CgroupId>,
}

impl Thread {
    #[inline]
    fn complete(&self, task: Task, cgroup: Option<CgroupId>) -> Owner {
        let task = Task { pid: task.pid.or(self.pid), comm: task.comm.or(self.comm.1), ..task };
        Owner::new(Some(task), cgroup.or(self.cgroup.1))
    }
}

/// A value with its time, since one CPU's records may come after another's later ones.
#[derive(Clone, Copy)]
struct Latest<T>(PerfTime, Option<T>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(PerfTime(0), None)
    }
}

impl<T> Latest<T> {
    fn set(&mut self, time: PerfTime, value: Option<T>) {
        if time >= self.0 {
            *self = Self(time, value);
        }
    }
}

impl Default for Threads {
    fn default() -> Self {
        let mut threads = Self { known: Recent::default(), forks: Vec::new() };
        let idle = Task { tid: Tid(0), pid: Some(Pid(0)), comm: Some(Comm::new(b"swapper")) };
        threads.note(PerfTime(0), ThreadEvent::Seen(Owner::new(Some(idle), None)));
        threads
    }
}

impl Threads {
    pub fn note(&mut self, time: PerfTime, event: ThreadEvent) {
        match event {
            ThreadEvent::Fork { parent, child } => {
                let comm = self.known.get(parent).and_then(|parent| parent.comm.1);
                let thread = self.known.entry(child.tid);
                thread.pid = child.pid;
                thread.comm.set(time, comm);
                // The id may have been another thread's.
                thread.cgroup.set(time, None);
                if self.forks.len() < CAPACITY {
                    self.forks.push((time, parent, child.tid));
                }
            }
            ThreadEvent::Seen(owner) => _ = self.see(time, owner),
        }
    }

    /// Hands names down again, since a parent's own may have come later, with another CPU's records.
    pub fn end_round(&mut self) {
        // Threads from before the recording are told with no time, and keep their own names.
        self.forks.sort_by_key(|&(time, ..)| time);
        for (time, parent, child) in self.forks.drain(..) {
            if let Some(Latest(since, comm)) = self.known.get(parent).map(|parent| parent.comm)
                && since < time
            {
                self.known.entry(child).comm.set(time, comm);
            }
        }
    }

    /// Notes what `owner` tells, and fills in what it lacks.
    #[inline]
    pub fn see(&mut self, time: PerfTime, owner: Owner) -> Owner {
        let Some(task) = owner.task() else { return owner };
        let thread = self.known.entry(task.tid);
        thread.pid = task.pid.or(thread.pid);
        if task.comm.is_some() {
            thread.comm.set(time, task.comm);
        }
        if owner.cgroup().is_some() {
            thread.cgroup.set(time, owner.cgroup());
        }
        thread.complete(task, owner.cgroup())
    }

    /// Fills in what `owner` lacks.
    pub fn complete(&self, owner: Owner) -> Owner {
        let Some(task) = owner.task() else { return owner };
        self.known.get(task.tid).map_or(owner, |known| known.complete(task, owner.cgroup()))
    }
}
