//! Builds a recording's processes from its forks, execs and mappings.
//!
//! perf writes one CPU's records after another's, so a child's mappings often come before its fork.
//! Events therefore wait here, and take effect in the order of their times.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::model::{PerfTime, Pid, ProcessEvent};

use super::process::{Process, Processes};
use super::root::Root;

pub struct History {
    pub root: Arc<Root>,
    /// By time, and then by place in the recording, which may have no times.
    waiting: BTreeMap<(PerfTime, u64), ProcessEvent>,
    serial: u64,
    /// The processes that still run their parents' programs.
    forked: HashSet<Pid>,
    regions: usize,
}

impl History {
    /// An event finds its place unless it comes behind this many later ones.
    const MAX_WAITING: usize = 16_384;
    pub const MAX_PROCESSES: usize = 32_768;
    pub const MAX_REGIONS: usize = 131_072;

    pub fn new(root: Root) -> Self {
        let (waiting, serial, forked, regions) = Default::default();
        Self { root: root.into(), waiting, serial, forked, regions }
    }

    pub fn note(&mut self, time: PerfTime, event: ProcessEvent, processes: &mut Processes) {
        self.serial += 1;
        self.waiting.insert((time, self.serial), event);
        self.apply_all_but(Self::MAX_WAITING, processes);
    }

    pub fn catch_up(&mut self, processes: &mut Processes) {
        self.apply_all_but(0, processes);
    }

    /// Whether there were more processes or mappings than are kept.
    pub fn overflowed(&self, processes: &Processes) -> bool {
        self.regions >= Self::MAX_REGIONS || processes.len() >= Self::MAX_PROCESSES
    }

    fn apply_all_but(&mut self, latest: usize, processes: &mut Processes) {
        while self.waiting.len() > latest
            && let Some((_, event)) = self.waiting.pop_first()
        {
            if !self.overflowed(processes) {
                self.apply(event, processes);
            }
        }
    }

    fn apply(&mut self, event: ProcessEvent, processes: &mut Processes) {
        let blank = |pid| Process::recorded(pid, self.root.clone());
        match event {
            // A reused pid is its last process's.
            ProcessEvent::Fork { parent, child } => {
                if let Some(inherited) = processes.get(&parent).map(|it| it.regions.clone()) {
                    processes.entry(child).insert_entry(blank(child)).get_mut().regions = inherited;
                    self.forked.insert(child);
                }
            }
            // Names are looked up once the recording has ended, so the old program keeps its own.
            // Inherited ones go, or every command of a shell would hold a copy of the shell's.
            ProcessEvent::Exec(pid) => {
                if self.forked.remove(&pid) {
                    processes.insert(pid, blank(pid));
                }
            }
            ProcessEvent::Map(mapping) => {
                let Some(pid) = mapping.pid else { return };
                let process = processes.entry(pid).or_insert_with(|| blank(pid));
                let (shared, before) = (Arc::as_ptr(&process.regions), process.regions.len());
                process.map(mapping);
                let copied = if Arc::as_ptr(&process.regions) == shared { 0 } else { before };
                self.regions += copied + process.regions.len().saturating_sub(before);
            }
        }
    }
}
