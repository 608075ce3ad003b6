//! Keeps the sink's list of cgroups true.
//!
//! perf announces new cgroups in the rings of switches. Walks of cgroupfs find the older ones,
//! those whose announcement was lost, and removals.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::host::Cgroups;
use crate::model::{CgroupId, Input, Loss, Sink};

const WALK_INTERVAL: Duration = Duration::from_secs(10);
/// This many announcements bring the next walk forward, so that churn cannot pile up.
const MAX_UNCHECKED: usize = 256;

pub struct Directory {
    pub cgroups: Cgroups,
    known: HashMap<CgroupId, Known>,
    walks: u64,
    /// Absent when a walk is overdue.
    last_walk: Option<Instant>,
    unchecked: usize,
}

struct Known {
    path: Box<[u8]>,
    /// The last walk that found it.
    walk: u64,
}

impl Directory {
    pub fn new(cgroups: Cgroups) -> Self {
        Self { cgroups, known: HashMap::default(), walks: 0, last_walk: None, unchecked: 0 }
    }

    /// Wraps a sink, to take note of the announcements and losses that pass.
    pub fn overhear(&mut self, sink: &mut dyn Sink) -> impl Sink {
        |input: Input<'_>| {
            match input {
                Input::Cgroup(id, path) => {
                    self.known.insert(id, Known { path: path.into(), walk: self.walks });
                    self.unchecked += 1;
                }
                Input::Loss(Loss::SideBand, _) => self.distrust(),
                _ => {}
            }
            sink.accept(input);
        }
    }

    /// Notes that announcements may have been missed.
    pub fn distrust(&mut self) {
        self.last_walk = None;
    }

    /// If a walk is due, yields the cgroups that are new, and returns those that are gone.
    pub fn refresh(&mut self, sink: &mut dyn Sink) -> Vec<CgroupId> {
        let is_recent = self.last_walk.is_some_and(|walk| walk.elapsed() < WALK_INTERVAL);
        if is_recent && self.cgroups.is_announced && self.unchecked < MAX_UNCHECKED {
            return Vec::new();
        }
        (self.last_walk, self.unchecked) = (Some(Instant::now()), 0);
        self.walks += 1;
        self.cgroups.walk(|id, path| {
            let known = self.known.entry(id).or_insert_with(|| {
                sink.accept(Input::Cgroup(id, path));
                Known { path: path.into(), walk: 0 }
            });
            known.walk = self.walks;
        });

        // A walk also misses what it may not list, or lacked a descriptor for.
        let is_gone = |id: CgroupId, path| match self.cgroups.id_of(path) {
            Ok(found) => found != id,
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied),
        };
        let missed = self.known.iter().filter(|(_, known)| known.walk != self.walks);
        let gone = missed.filter(|&(&id, known)| is_gone(id, &known.path));
        let gone: Vec<_> = gone.map(|(&id, _)| id).collect();
        gone.iter().for_each(|id| drop(self.known.remove(id)));
        gone
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Fixture;

    fn refresh(directory: &mut Directory) -> (Vec<String>, Vec<CgroupId>) {
        let mut new = Vec::new();
        let gone = directory.refresh(&mut |input: Input<'_>| {
            let Input::Cgroup(_, path) = input else { panic!("{input:?}") };
            new.push(path.escape_ascii().to_string());
        });
        (new, gone)
    }

    fn host() -> (Fixture, Directory) {
        let host = Fixture::new(&[("cgroup/perf_event/tasks", "")]);
        let mut directory = Directory::new(host.paths.cgroups().unwrap());
        assert_eq!(refresh(&mut directory), (vec!["/".into()], vec![]));
        (host, directory)
    }

    #[test]
    fn a_loss_brings_a_walk_that_finds_what_was_missed() {
        let (host, mut directory) = host();
        host.write("cgroup/perf_event/missed/tasks", "");
        directory.overhear(&mut |_: Input<'_>| {}).accept(Input::Loss(Loss::SideBand, 1));
        assert_eq!(refresh(&mut directory), (vec!["/missed".into()], vec![]));
    }

    #[test]
    fn cgroups_that_came_and_went_are_forgotten() {
        let (_host, mut directory) = host();
        for id in (u64::MAX - 10_000..u64::MAX).map(CgroupId) {
            directory.overhear(&mut |_: Input<'_>| {}).accept(Input::Cgroup(id, b"/brief"));
        }
        assert_eq!(refresh(&mut directory).1.len(), 10_000);
        assert_eq!(directory.known.len(), 1);
    }
}
