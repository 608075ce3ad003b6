//! The pipeline's side: the detector, and the traffic to and from it.

use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use foldhash::HashMap;

use crate::aggregate::Snapshot;
use crate::model::{
    CgroupId, Comm, Cost, Owner, PerfTime, ProcessEvent, Run, Status, Task, Verdict, Workload,
};
use crate::report::{Evidence, Workloads};
use crate::sharing::{Detector, Line, Span};

use super::analyst::Analyst;
use super::courier::Courier;
use super::{Desk, Dossier, lock};

/// A cgroup's labels, once they are known.
pub type Namer<'a> = &'a dyn Fn(Option<CgroupId>) -> Option<Arc<Workload>>;

pub struct Observer {
    detector: Detector,
    link: Link,
    desk: Weak<Desk>,
    /// The names on lines with a verdict, which can outlast their cgroups.
    workloads: Workloads,
    /// How many falsely shared lines each set of workloads has.
    false_sharing: Vec<(Vec<Arc<Workload>>, u64)>,
    /// The ticks that are still to pass without a look at the lines.
    rest: usize,
    last_stopped: Option<Instant>,
}

enum Link {
    Direct(Arc<Mutex<Analyst>>),
    Thread(Courier),
}

impl Observer {
    /// A look reads every access of every line. Each time this many earns a tick of rest.
    const ACCESSES_PER_TICK: usize = 3072;
    const MAX_REST: usize = 4;

    pub(super) fn new(
        detector: Detector,
        span: Span,
        analyst: Arc<Mutex<Analyst>>,
        desk: Weak<Desk>,
    ) -> Self {
        let link = match span {
            Span::WholeInput => Link::Direct(analyst),
            Span::Recent => Link::Thread(Courier::new(Analyst::spawn(analyst))),
        };
        Self {
            detector,
            link,
            desk,
            workloads: HashMap::default(),
            false_sharing: Vec::new(),
            rest: 0,
            last_stopped: None,
        }
    }

    /// As [`Detector::observe`].
    #[inline]
    pub fn observe(&mut self, runs: &[Run<'_>], book: impl FnMut(&Owner, Verdict, Cost)) {
        self.detector.observe(runs, book);
        if self.detector.has_newcomers() {
            self.announce_newcomers();
        }
    }

    #[cold]
    fn announce_newcomers(&mut self) {
        if let Link::Thread(courier) = &mut self.link {
            courier.announce(self.detector.take_newcomers());
        }
    }

    pub fn process(&mut self, time: PerfTime, event: ProcessEvent) {
        if let Link::Direct(analyst) = &self.link {
            lock(analyst).symbolizer.record(time, event);
        }
    }

    pub fn name_threads(&mut self, name: impl Fn(Task) -> Option<Comm>) {
        self.detector.name_threads(name);
    }

    pub fn advance(&mut self, horizon: PerfTime) {
        self.detector.advance(horizon);
    }

    /// Brings verdicts up to date. Call it about once a second when live, and at the end of a file.
    pub fn tick(&mut self, name: Namer<'_>) {
        match &mut self.link {
            Link::Direct(analyst) => {
                let instructions = lock(analyst).symbolizer.measure(&self.detector.unmeasured());
                self.detector.learn(instructions);
            }
            Link::Thread(courier) => {
                if let Some(instructions) = courier.tick() {
                    self.detector.learn(instructions);
                }
                if self.rest > 0 {
                    self.rest -= 1;
                    return;
                }
                let parties = self.detector.followed().flat_map(|line| &line.parties);
                let accesses: usize = parties.map(|party| party.accesses.len()).sum();
                self.rest = (accesses / Self::ACCESSES_PER_TICK).min(Self::MAX_REST);
            }
        }
        self.detector.review();
        self.workloads = self.name_cgroups(cgroups_of(self.detector.judged()), name);
        self.count_false_sharing();
        if let Link::Thread(courier) = &mut self.link
            && courier.dispatch(&self.detector, &self.workloads)
        {
            self.rest = 0;
        }
    }

    /// The users of falsely shared lines, and how many such lines they have, as of the last look.
    pub fn false_sharing_lines(&self) -> impl Iterator<Item = (&[Arc<Workload>], u64)> {
        self.false_sharing.iter().map(|(users, lines)| (&users[..], *lines))
    }

    fn name_cgroups(
        &self,
        ids: impl Iterator<Item = Option<CgroupId>>,
        name: Namer<'_>,
    ) -> Workloads {
        let mut workloads = Workloads::default();
        for id in ids {
            if !workloads.contains_key(&id) {
                let known = name(id).or_else(|| self.workloads.get(&id).cloned());
                workloads.extend(known.map(|workload| (id, workload)));
            }
        }
        workloads
    }

    fn count_false_sharing(&mut self) {
        let mut counts = HashMap::<Vec<_>, u64>::default();
        for line in
            self.detector.judged().filter(|line| line.judgement.verdict == Verdict::FalseSharing)
        {
            *counts.entry(line.cgroups()).or_default() += 1;
        }
        let users =
            |ids: Vec<_>| ids.iter().filter_map(|id| self.workloads.get(id)).cloned().collect();
        self.false_sharing = counts.into_iter().map(|(ids, lines)| (users(ids), lines)).collect();
    }

    /// Notes a stop in sampling, and serves whoever is waiting for a report. Call it after each tick.
    pub fn serve(&mut self, name: Namer<'_>, snapshot: &Snapshot, status: &Status) {
        if status.is_stopped() {
            self.last_stopped = Some(Instant::now());
        }
        let Some(desk) = self.desk.upgrade() else { return };
        if matches!(self.link, Link::Thread(_)) && lock(&desk.tray).waiting == 0 {
            return;
        }
        let strays = self.detector.strays();
        let ids = cgroups_of(self.detector.lines()).chain(strays.iter().map(|(s, _)| s.cgroup));
        let evidence = Evidence {
            line_size: self.detector.line_size(),
            lines: self.detector.lines().map(Line::summary).collect(),
            strays: strays.iter().collect(),
            unlisted: strays.unlisted(),
            instructions: self.detector.instructions().clone(),
            workloads: self.name_cgroups(ids, name),
        };
        let dossier = Dossier {
            evidence,
            snapshot: snapshot.clone(),
            status: status.clone(),
            last_stopped: self.last_stopped,
        };
        let mut tray = lock(&desk.tray);
        if matches!(self.link, Link::Direct(_)) || tray.waiting > 0 {
            tray.dossier = Some(Arc::new(dossier));
            desk.filled.notify_all();
        }
    }
}

fn cgroups_of<'a>(lines: impl Iterator<Item = &'a Line>) -> impl Iterator<Item = Option<CgroupId>> {
    lines.flat_map(Line::users)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::inspect::analyst::Errand;
    use crate::inspect::{Options, start};
    use crate::sharing::Instructions;
    use crate::sharing::tests::share_falsely;
    use crate::symbols::Source;

    fn observer() -> Observer {
        let (line_size, evidence, symbols) = (Default::default(), Span::Recent, Source::None);
        start(Options { line_size, evidence, symbols }).0
    }

    #[test]
    fn many_lines_or_instructions_are_looked_at_less_often() {
        for (lines, versions, expected) in [
            (10, 1, [10, 11, 11]),
            (100, 1, [100, 101, 101]),
            (100, 11, [100, 100, 101]),
            (1100, 1, [1100, 1100, 1101]),
        ] {
            let mut observer = observer();
            (0..versions).for_each(|n| share_falsely(&mut observer.detector, 0..lines, |_| n));
            let counts = [(); 3].map(|()| {
                observer.tick(&|_| None);
                share_falsely(&mut observer.detector, lines..lines + 1, |_| 0);
                observer.false_sharing_lines().map(|(_, lines)| lines).sum::<u64>()
            });
            assert_eq!(counts, expected);
        }
    }

    #[test]
    fn there_is_no_rest_while_code_waits_to_be_measured() {
        let mut observer = observer();
        let ((errands, queue), (answer, answers)) = (mpsc::sync_channel(16), mpsc::channel());
        observer.link = Link::Thread(Courier::new((errands, answers)));
        share_falsely(&mut observer.detector, 0..1100, |line| line);
        let measured = [(); 3].map(|()| {
            observer.tick(&|_| None);
            let Ok(Errand::Measure(code)) = queue.try_recv() else { return 0 };
            answer.send(code.iter().map(|&at| (at, Default::default())).collect()).unwrap();
            code.len()
        });
        assert_eq!(measured, [1024, 1024, 152]);
    }

    #[test]
    fn reviews_recur_though_nothing_is_new_and_never_queue_up() {
        let mut observer = observer();
        let ((errands, queue), (answer, answers)) = (mpsc::sync_channel(16), mpsc::channel());
        observer.link = Link::Thread(Courier::new((errands, answers)));
        let mut reviews_in = |ticks| {
            (0..ticks).for_each(|_| observer.tick(&|_| None));
            queue.try_iter().filter(|errand| matches!(errand, Errand::Review(..))).count()
        };

        for _ in 0..3 {
            assert_eq!(reviews_in(Courier::REVIEW_TICKS), 0);
            assert_eq!(reviews_in(1), 1);
            assert_eq!(reviews_in(5 * Courier::REVIEW_TICKS), 0, "it is not yet answered");
            answer.send(Instructions::default()).unwrap();
        }
    }
}
