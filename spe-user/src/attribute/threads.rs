//! The last that a recording said about each thread.

use crate::model::{CgroupId, Comm, Owner, PerfTime, Pid, Recent, Task, ThreadEvent, Tid};

/// Threads that are sure to be remembered.
const CAPACITY: usize = 100_000;

pub struct Threads {
    known: Recent<Tid, Thread, CAPACITY>,
    /// The forks and names that came since [`Threads::settle`].
    unsettled: Vec<(PerfTime, Tid, Naming)>,
}

enum Naming {
    Inherited { parent: Tid },
    Given(Comm),
}

#[derive(Clone, Copy, Default)]
struct Thread {
    pid: Option<Pid>,
    comm: Latest<Comm>,
    /// Its name as of the last event that has settled.
    settled: Latest<Comm>,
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
        let mut threads = Self { known: Recent::default(), unsettled: Vec::new() };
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
                self.unsettled.push((time, child.tid, Naming::Inherited { parent }));
            }
            ThreadEvent::Seen(owner) => {
                self.see(time, owner);
                let named = owner.tid().zip(owner.comm());
                self.unsettled.extend(named.map(|(tid, comm)| (time, tid, Naming::Given(comm))));
            }
        }
        if self.unsettled.len() >= CAPACITY {
            self.settle();
        }
    }

    /// Hands names down again, in time order. A fork may have come before its parent's name, or
    /// behind a later one, since perf writes one CPU's records after another's.
    pub fn settle(&mut self) {
        self.unsettled.sort_by_key(|&(time, ..)| time);
        for (time, tid, naming) in self.unsettled.drain(..) {
            let comm = match naming {
                Naming::Inherited { parent } => self.known.get(parent).and_then(|it| it.settled.1),
                Naming::Given(comm) => Some(comm),
            };
            let thread = self.known.entry(tid);
            thread.settled.set(time, comm);
            thread.comm.set(time, comm);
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
