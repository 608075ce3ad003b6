//! What the pipeline sends to the symbols thread, and when. It keeps at most one large errand in
//! flight, so that a stuck thread holds no growing queue.

use std::sync::mpsc::{Receiver, SyncSender};

use foldhash::HashSet;

use crate::model::Pid;
use crate::report::{Evidence, Workloads};
use crate::sharing::{Detector, Instructions, Line, Newcomer};

use super::analyst::Errand;
use super::shortlist::shortlist;

pub struct Courier {
    errands: SyncSender<Errand>,
    answers: Receiver<Instructions>,
    awaiting: bool,
    /// The pages that have come up for capture since the last tick, and those not yet sent.
    announced: HashSet<(Option<Pid>, u64)>,
    unsent: Vec<Newcomer>,
    ticks_since_review: u32,
    /// The lines that were settled at the last review.
    reviewed: usize,
}

impl Courier {
    /// The ticks between reviews, while no line gains a verdict.
    pub const REVIEW_TICKS: u32 = 10;
    /// The lines that one review takes, and the instructions that one errand measures.
    const BATCH: usize = 1024;
    /// The captures between two ticks.
    const ANNOUNCEMENTS: usize = 256;
    /// Each errand wakes the thread, so any more than these wait for the tick and go together.
    const PROMPT_ANNOUNCEMENTS: usize = 16;

    pub fn new((errands, answers): (SyncSender<Errand>, Receiver<Instructions>)) -> Self {
        let (awaiting, announced, unsent, ticks_since_review, reviewed) = Default::default();
        Self { errands, answers, awaiting, announced, unsent, ticks_since_review, reviewed }
    }

    /// Has the files behind these captured. What is left out is opened when it is measured.
    pub fn announce(&mut self, newcomers: impl Iterator<Item = Newcomer>) {
        let is_prompt = self.announced.len() < Self::PROMPT_ANNOUNCEMENTS;
        self.unsent.extend(newcomers.filter(
            |(Newcomer::Code(address) | Newcomer::Data(address))| {
                self.announced.len() < Self::ANNOUNCEMENTS
                    && self.announced.insert((address.pid, address.va >> 12))
            },
        ));
        if is_prompt {
            self.send_announcements();
        }
    }

    fn send_announcements(&mut self) {
        if !self.unsent.is_empty() {
            self.errands.try_send(Errand::Capture(std::mem::take(&mut self.unsent))).ok();
        }
    }

    /// Returns the answer to the last errand, if that has just come.
    pub fn tick(&mut self) -> Option<Instructions> {
        self.send_announcements();
        self.announced.clear();
        let answer = self.answers.try_recv().ok();
        self.awaiting &= answer.is_none();
        self.ticks_since_review += u32::from(!self.awaiting);
        answer
    }

    /// Has new instructions measured, or else the findings reviewed. A review that is overdue
    /// goes first, so that a stream of new code cannot starve it. Returns whether some
    /// instructions had to be left for the next time.
    pub fn dispatch(&mut self, detector: &Detector, workloads: &Workloads) -> bool {
        if self.awaiting {
            return false;
        }
        let is_overdue = self.ticks_since_review > Self::REVIEW_TICKS;
        let mut code = if is_overdue { Vec::new() } else { detector.unmeasured() };
        if !code.is_empty() {
            let has_more = code.len() > Self::BATCH;
            code.truncate(Self::BATCH);
            self.send(Errand::Measure(code));
            return has_more;
        }
        let is_due = |lines: usize| is_overdue || lines > self.reviewed;
        // Counting the lines is much quicker than picking the settled ones.
        if is_due(detector.judged().count())
            && let lines = settled(detector, workloads)
            && is_due(lines.len())
        {
            (self.ticks_since_review, self.reviewed) = (0, lines.len());
            self.send(review(shortlist(lines, Self::BATCH), detector, workloads));
        }
        false
    }

    fn send(&mut self, errand: Errand) {
        self.awaiting = self.errands.try_send(errand).is_ok();
    }
}

/// The lines with a verdict whose instructions and workloads are known, so that a finding is not
/// logged and then withdrawn.
fn settled<'a>(detector: &'a Detector, workloads: &Workloads) -> Vec<&'a Line> {
    let instructions = detector.instructions();
    let is_named = |id: Option<_>| id.is_none() || workloads.contains_key(&id);
    // New cgroups keep coming to a line of the kernel, so it waits for only one of those.
    let named = |line: &&Line| {
        line.parties.iter().all(|party| is_named(party.cgroup)) && line.users().any(is_named)
    };
    // A rare instruction turns up now and then, and must not hold back its line.
    let measured = |line: &&Line| {
        let unmeasured = line.listed().filter(|(p, a)| !instructions.contains_key(&p.code(a)));
        let samples: u64 = unmeasured.map(|(_, access)| access.tally.total().samples).sum();
        20 * samples < line.tally.total().samples
    };
    detector.judged().filter(named).filter(measured).collect()
}

fn review(lines: Vec<&Line>, detector: &Detector, workloads: &Workloads) -> Errand {
    let evidence = Evidence {
        line_size: detector.line_size(),
        lines: lines.into_iter().map(Line::summary).collect(),
        instructions: detector.instructions().clone(),
        workloads: workloads.clone(),
        ..Evidence::default()
    };
    let parties = detector.candidates().flat_map(|line| &line.parties);
    let mut pids: Vec<_> = parties.filter_map(|party| party.task.pid).collect();
    pids.sort_unstable();
    pids.dedup();
    Errand::Review(Box::new(evidence), pids)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::model::CgroupId;
    use crate::sharing::Address;
    use crate::sharing::tests::{Agent, by, run_kernel, update};

    #[test]
    fn a_line_of_the_kernel_waits_for_one_of_its_cgroups_to_be_named() {
        let mut agent = Agent::new();
        run_kernel(&mut agent, 1..4);
        let Agent { mut detector, .. } = agent;
        detector.learn(detector.unmeasured().into_iter().map(|at| (at, <_>::default())).collect());
        let one = Workloads::from_iter([(Some(CgroupId(2)), <_>::default())]);
        assert_eq!([Workloads::default(), one].map(|it| settled(&detector, &it).len()), [0, 1]);
    }

    #[test]
    fn a_line_does_not_wait_for_its_lumps_to_be_measured() {
        let mut agent = Agent::new();
        agent.second(2000, |rng, n, time| by((n % 500).into(), update(rng, time, 8)));
        let Agent { mut detector, .. } = agent;
        let named = Workloads::from_iter([(Some(CgroupId(1)), <_>::default())]);
        assert_eq!(settled(&detector, &named).len(), 0);
        detector.learn(detector.unmeasured().into_iter().map(|at| (at, <_>::default())).collect());
        assert_eq!(settled(&detector, &named).len(), 1);
    }

    #[test]
    fn the_first_captures_go_at_once_and_the_rest_together() {
        let (errands, queue) = mpsc::sync_channel(64);
        let mut courier = Courier::new((errands, mpsc::channel().1));
        let sizes = || {
            let size = |errand| if let Errand::Capture(all) = errand { all.len() } else { 0 };
            Vec::from_iter(queue.try_iter().map(size))
        };
        for _ in 0..2 {
            for page in 0..1000 {
                let newcomer = |at: u64| Newcomer::Code(Address::new(None, page << 12 | at));
                courier.announce([0, 8].map(newcomer).into_iter());
            }
            assert_eq!(sizes(), [1; 16]);
            courier.tick();
            assert_eq!(sizes(), [240]);
        }
    }
}
