//! When a running process is read, and which ones are kept.
//!
//! Listing a process's mappings takes the kernel ten times as long as telling their total size, and a
//! hundred times as long as confirming one. So a reading is believed while those two bear it out.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::model::Pid;
use crate::sharing::Address;

use super::Fault;
use super::process::{Process, Processes};
use super::refusals::Refusals;

/// How long a reading, or a check of one, is believed without question.
const FRESH: Duration = Duration::from_secs(2);
/// No check makes up for this age.
const STALE: Duration = Duration::from_mins(5);

pub struct Readings {
    pub procfs: PathBuf,
    all: HashMap<Pid, Reading>,
    refusals: Refusals,
    /// For so many processes.
    room: usize,
}

struct Reading {
    made: Instant,
    /// Whether it found the process, and so could be made again.
    is_repeatable: bool,
    checked: Instant,
    /// The starts of the regions that have been confirmed since then.
    confirmed: HashSet<u64>,
}

impl Reading {
    fn holds(&mut self, process: &Process, code: &[Address], now: Instant) -> bool {
        if now < self.made + FRESH {
            return true;
        }
        if now >= self.checked + FRESH {
            if now >= self.made + STALE || !process.has_as_much_code() {
                return false;
            }
            (self.checked, self.confirmed) = (now, HashSet::default());
        }
        code.iter().all(|at| match process.region_of_code(at.va) {
            Some(region) => !self.confirmed.insert(region.start) || process.still_maps(region),
            None => process.is_anonymous_code(at.va),
        })
    }
}

impl Readings {
    const MAX_MAPPINGS: usize = 65_536;

    pub fn new(procfs: PathBuf, room: usize) -> Self {
        Self { procfs, all: HashMap::default(), refusals: Refusals::default(), room }
    }

    /// Reads a process, unless what is known of it holds for `code`. One that has gone stays as it was.
    pub fn refresh(
        &mut self,
        pid: Pid,
        code: &[Address],
        now: Instant,
        processes: &mut Processes,
    ) -> Result<(), Fault> {
        let known = self.all.get_mut(&pid).zip(processes.get(&pid));
        if known.is_some_and(|(reading, process)| reading.holds(process, code, now)) {
            return Ok(());
        }
        let found = self.refusals.attempt(pid, now, || Process::live(pid, &self.procfs));
        let is_repeatable = found.is_ok();
        match (found, processes.get_mut(&pid)) {
            (Ok(newer), Some(known)) => known.update(newer),
            (Ok(new), None) => drop(processes.insert(pid, new)),
            (Err(fault), None) => return Err(fault),
            (Err(_), Some(_)) => {}
        }
        self.all.remove(&pid);
        self.make_room(processes);
        let reading =
            Reading { made: now, is_repeatable, checked: now, confirmed: HashSet::default() };
        self.all.insert(pid, reading);
        Ok(())
    }

    /// Every review goes over the same processes. If the oldest gave way, each would be gone by the
    /// time that it was wanted again. So the latest does.
    fn make_room(&mut self, processes: &mut Processes) {
        let mappings = |all: &Processes| all.values().map(Process::mappings).sum::<usize>();
        while (processes.len() > self.room || mappings(processes) > Self::MAX_MAPPINGS)
            && let Some((&latest, _)) =
                self.all.iter().max_by_key(|(_, it)| (it.is_repeatable, it.made))
        {
            self.all.remove(&latest);
            processes.remove(&latest);
        }
    }

    /// `pids` are in ascending order.
    pub fn keep_only(&mut self, pids: &[Pid], processes: &mut Processes) {
        self.all.retain(|pid, _| pids.binary_search(pid).is_ok());
        processes.retain(|pid, _| self.all.contains_key(pid));
    }
}
