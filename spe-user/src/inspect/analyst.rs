//! The symbols thread, and what it looks after.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::model::Pid;
use crate::report::{self, Age, BlindSpot, Evidence, Query, Report};
use crate::sharing::{Address, Instructions, Newcomer};
use crate::symbols::{Source, Symbolizer};

use super::findings::Findings;
use super::lock;

pub struct Analyst {
    pub symbolizer: Symbolizer,
    findings: Findings,
}

pub enum Errand {
    /// Take hold of the files behind these before their processes exit.
    Capture(Vec<Newcomer>),
    /// Decode these instructions, and answer.
    Measure(Vec<Address>),
    /// Note these lines among the findings, and let go of every process but these.
    Review(Box<Evidence>, Vec<Pid>),
}

impl Analyst {
    const QUEUE: usize = 256;

    pub fn new(symbols: Source) -> Self {
        Self { symbolizer: Symbolizer::new(symbols), findings: Findings::new(SystemTime::now()) }
    }

    /// Starts the thread, which answers each `Measure` and `Review`, and ends with its sender.
    pub fn spawn(analyst: Arc<Mutex<Self>>) -> (SyncSender<Errand>, Receiver<Instructions>) {
        let (errands, queue) = mpsc::sync_channel(Self::QUEUE);
        let (answers, instructions) = mpsc::channel();
        let work = move || {
            for errand in queue {
                if let Some(answer) = lock(&analyst).run(errand) {
                    // The observer is gone only when the agent is stopping.
                    answers.send(answer).ok();
                }
            }
        };
        if let Err(error) = std::thread::Builder::new().name("spe-symbols".into()).spawn(work) {
            tracing::warn!(%error, "cannot start the symbols thread, so there will be no findings");
        }
        (errands, instructions)
    }

    /// The lines and sites of the past, up to and including the `present`.
    pub fn recall(&mut self, present: &Evidence, query: &Query, Age(since): Age) -> Report {
        let sightings = report::sightings(present, query, &mut self.symbolizer);
        let mut report = self.findings.report(sightings, query, since, SystemTime::now());
        let lines = present.lines.iter().filter(|line| present.matches(line, query));
        report.blind_spots.extend(BlindSpot::of_lines(lines));
        report
    }

    fn run(&mut self, errand: Errand) -> Option<Instructions> {
        match errand {
            Errand::Capture(newcomers) => {
                newcomers.into_iter().for_each(|newcomer| self.symbolizer.capture(newcomer));
                None
            }
            Errand::Measure(code) => Some(self.symbolizer.measure(&code)),
            Errand::Review(evidence, pids) => {
                let found = report::review(&evidence, &mut self.symbolizer);
                self.findings.note(found, SystemTime::now());
                self.symbolizer.keep_only(&pids);
                Some(Instructions::default())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::Verdict;
    use crate::sharing::tests::falsely_shared_line;
    use crate::sharing::{Access, Doubt, Line, Tally};
    use crate::symbols::tests::PID;
    use crate::symbols::tests::thrift::{JIT, overspend, slow_down, with_host};

    #[test]
    fn a_review_leaves_a_late_and_rare_instruction_out_and_a_report_names_it() {
        with_host(|_, symbolizer| {
            overspend(symbolizer);
            let mut analyst = Analyst::new(Source::None);
            std::mem::swap(&mut analyst.symbolizer, symbolizer);
            let mut line = falsely_shared_line();
            for party in &mut line.parties {
                party.task.pid = Some(PID);
                party.accesses.iter_mut().for_each(|access| access.pc = JIT);
            }
            let of = |line: &Line| Evidence { lines: vec![line.clone()], ..Evidence::default() };
            analyst.run(Errand::Review(of(&line).into(), vec![PID]));

            let accesses = &mut line.parties[0].accesses;
            let tally = Tally { samples: 1, ..Tally::default() }.into();
            accesses.insert(0, Access { pc: JIT + 4, tally, ..accesses[0].clone() });
            analyst.run(Errand::Review(of(&line).into(), vec![PID]));

            for (present, accesses) in [(Evidence::default(), 4), (of(&line), 5)] {
                let Report { sites, lines, .. } =
                    analyst.recall(&present, &Query::default(), Age(Duration::from_hours(1)));
                assert!(sites[0].uses().all(|(_, at)| at.code.function.is_some()));
                assert_eq!((sites.len(), lines[0].accesses.len()), (1, accesses));
                assert_eq!(lines[0].loads + lines[0].stores, 201);
            }
        });
    }

    #[test]
    fn a_line_waits_for_its_finding_while_its_binary_has_taken_too_long_and_others_do_not() {
        with_host(|library, symbolizer| {
            let line_of = |pc: u64, address: Address| {
                let mut line = falsely_shared_line();
                line.address = address;
                for party in &mut line.parties {
                    party.task.pid = Some(PID);
                    party.accesses.iter_mut().for_each(|access| access.pc = pc);
                }
                line
            };
            let [hit, pair, stats] = ["hit", "store_pair", "stats"].map(|it| library.address(it));
            let heap = |n: u64| Address::new(Some(PID), n << 20);
            let mut analyst = Analyst::new(Source::None);
            std::mem::swap(&mut analyst.symbolizer, symbolizer);
            let mut sites = |lines: &[Line], present: &[Line], time: u64| {
                let of = |lines: &[Line]| Evidence { lines: lines.into(), ..Evidence::default() };
                slow_down(&mut analyst.symbolizer, Duration::from_secs(time));
                analyst.run(Errand::Review(of(lines).into(), vec![PID]));
                let since = Age(Duration::from_hours(1));
                let Report { sites, .. } = analyst.recall(&of(present), &Query::default(), since);
                assert!(sites.iter().all(|site| site.uses().next().is_some()));
                sites.len()
            };

            let mut lines = vec![line_of(hit.va, heap(1))];
            assert_eq!(sites(&lines, &[], 0), 1);
            lines.extend([
                line_of(JIT, heap(2)),
                line_of(pair.va, heap(3)),
                line_of(hit.va, stats),
            ]);
            assert_eq!(sites(&lines, &[], 60), 2);
            assert_eq!(sites(&lines, &lines[2..3], 60), 3, "a report does not wait");
            assert_eq!(sites(&lines, &[], 5), 4);

            // One that is rare on a line does not keep that out, whatever it is to another.
            let (mut known, new) = (line_of(JIT, heap(4)), line_of(pair.va + 1, heap(5)));
            let tally = Tally { samples: 1, ..Tally::default() }.into();
            known.parties[0].accesses.push(Access { tally, ..new.parties[0].accesses[0].clone() });
            slow_down(&mut analyst.symbolizer, Duration::from_mins(1));
            let evidence = Evidence { lines: vec![known, new], ..Evidence::default() };
            assert_eq!(report::review(&evidence, &mut analyst.symbolizer).len(), 1);
        });
    }

    #[test]
    fn the_past_is_as_blind_as_the_present_to_lines_without_threads() {
        let blind_spots = |lines, pod: Option<&str>| {
            let present = Evidence { lines, ..Evidence::default() };
            let query = Query { pod: pod.map(String::from), ..Query::default() };
            let mut analyst = Analyst::new(Source::None);
            let past = analyst.recall(&present, &query, Age(Duration::from_secs(1))).blind_spots;
            assert_eq!(past, report::build(&present, &query, &mut analyst.symbolizer).blind_spots);
            past
        };
        let mut line = falsely_shared_line();
        line.judgement.verdict = Verdict::Undetermined;
        line.judgement.doubt = Some(Doubt::UnknownThreads);

        assert_eq!(blind_spots(vec![line.clone()], None), [BlindSpot::UnknownThreads]);
        assert_eq!(blind_spots(vec![line.clone()], Some("another")), []);
        assert_eq!(blind_spots(vec![line, falsely_shared_line()], None), []);
    }
}
