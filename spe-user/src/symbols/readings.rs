//! When a running process is read, and which ones are kept.
//!
//! To list a process's mappings takes the kernel a hundred times as long as to confirm one of them.
//! So a reading is believed for as long as the code that is asked about is still where it says.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::model::Pid;
use crate::sharing::Address;

use super::Fault;
use super::process::{Process, Processes};
use super::refusals::Refusals;

pub struct Readings {
    pub procfs: PathBuf,
    times: HashMap<Pid, Instant>,
    refusals: Refusals,
    /// For so many processes.
    room: usize,
}

impl Readings {
    /// A reading is believed unchecked until the first of these ages, and never after the second.
    const FRESH: Duration = Duration::from_secs(2);
    const STALE: Duration = Duration::from_mins(5);
    const MAX_MAPPINGS: usize = 65_536;

    pub fn new(procfs: PathBuf, room: usize) -> Self {
        Self { procfs, times: HashMap::new(), refusals: Refusals::default(), room }
    }

    /// Reads a process, unless what is known of it will do for `code`, which is in ascending order.
    /// One that has gone stays as it was.
    pub fn refresh(
        &mut self,
        pid: Pid,
        code: &[Address],
        now: Instant,
        processes: &mut Processes,
    ) -> Result<(), Fault> {
        if let Some((&then, process)) = self.times.get(&pid).zip(processes.get(&pid))
            && (now < then + Self::FRESH || (now < then + Self::STALE && process.still_maps(code)))
        {
            return Ok(());
        }
        let reading = self.refusals.attempt(pid, now, || Process::live(pid, &self.procfs));
        match (reading, processes.get_mut(&pid)) {
            (Ok(newer), Some(known)) => known.update(newer),
            (Ok(new), None) => drop(processes.insert(pid, new)),
            (Err(fault), None) => return Err(fault),
            (Err(_), Some(_)) => {}
        }
        self.times.remove(&pid);
        self.make_room(processes);
        self.times.insert(pid, now);
        Ok(())
    }

    /// Every review goes over the same processes. If the oldest gave way, each would be gone by the
    /// time that it was wanted again. So the latest does.
    fn make_room(&mut self, processes: &mut Processes) {
        let mappings = |all: &Processes| all.values().map(Process::mappings).sum::<usize>();
        while (processes.len() > self.room || mappings(processes) > Self::MAX_MAPPINGS)
            && let Some((&latest, _)) = self.times.iter().max_by_key(|&(_, then)| then)
        {
            self.times.remove(&latest);
            processes.remove(&latest);
        }
    }

    /// `pids` are in ascending order.
    pub fn keep_only(&mut self, pids: &[Pid], processes: &mut Processes) {
        self.times.retain(|pid, _| pids.binary_search(pid).is_ok());
        processes.retain(|pid, _| self.times.contains_key(pid));
    }
}
