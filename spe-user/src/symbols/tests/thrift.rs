//! What waits once the allowance is spent, and what does not.

use std::time::{Duration, Instant};

use crate::report::{self, Evidence, Query, Sighting};
use crate::sharing::tests::falsely_shared_line;
use crate::sharing::{Access, Tally};
use crate::symbols::thrift::Allowance;

use super::procfs::Procfs;
use super::*;

const JIT: u64 = 0x5000;
const KERNEL: u64 = 0xffff_8000_0800_0000;

/// Runs `test` on a process that has a library and JIT code, and a kernel.
fn with_host(test: impl FnOnce(&Fixture, &mut Symbolizer)) {
    let library = Fixture::build(C);
    let (procfs, Mapping { start, len, offset, .. }) =
        (Procfs::new(library.root.path()), library.mapping());
    procfs.map(PID, &[(JIT, 2 * JIT, 0, ""), (start, start + len, offset, "/lib.so")]);
    fs::create_dir(library.root.path().join("tmp")).unwrap();
    fs::write(library.root.path().join("tmp/perf-7.map"), "5000 40 add\n").unwrap();
    let kallsyms = format!("{KERNEL:x} T schedule\n{:x} D jiffies\n", KERNEL + 64);
    fs::write(procfs.folder.path().join("kallsyms"), kallsyms).unwrap();
    test(&library, &mut procfs.symbolizer());
}

fn allowance(symbolizer: &mut Symbolizer) -> &mut Allowance {
    let Backend::Host(.., allowance) = &mut symbolizer.0 else { unreachable!() };
    allowance
}

fn overspend(symbolizer: &mut Symbolizer) {
    allowance(symbolizer).spend(Duration::from_hours(1), Instant::now());
}

fn has_name(names: &Names, at: Address) -> bool {
    names.code.get(&at).is_some_and(|code| code.function.is_some())
}

#[test]
fn a_rare_instruction_waits_for_enough_others_or_a_question_or_time_to_spare() {
    with_host(|library, symbolizer| {
        let others = [JIT, KERNEL].map(|va| Address::new(Some(PID), va));
        for first in others.into_iter().chain([library.address("hit")]) {
            let [known, rare, other, asked_for, last] = [0, 1, 2, 3, 4].map(|n| first.plus(n));
            let share = |at| if at == known { 0.8 } else { 0.06 };
            let review = |symbolizer: &mut Symbolizer, code: [Address; 2]| {
                let names = symbolizer.resolve_sparingly(&code, &[], &share);
                for at in code {
                    let notes = names.notes.on([at]).concat();
                    assert_eq!(notes.ends_with("to save time."), !has_name(&names, at), "{notes}");
                }
                code.map(|at| has_name(&names, at))
            };
            overspend(symbolizer);
            symbolizer.resolve(&[known], &[]);
            assert_eq!(review(symbolizer, [known, rare]), [true, false]);
            assert_eq!(review(symbolizer, [rare, other]), [true, true]);
            assert!(has_name(&symbolizer.resolve(&[asked_for], &[]), asked_for));
            assert_eq!(review(symbolizer, [asked_for, last]), [true, false]);

            let before = Allowance::new(Instant::now());
            *allowance(symbolizer) = before;
            assert_eq!(review(symbolizer, [known, asked_for]), [true, true]);
            assert_eq!(*allowance(symbolizer), before);
            assert_eq!(review(symbolizer, [known, last]), [true, true]);
            assert_ne!(*allowance(symbolizer), before);
        }
    });
}

#[test]
fn a_variable_does_not_wait_and_one_that_has_no_name_is_looked_for_once() {
    with_host(|library, symbolizer| {
        overspend(symbolizer);
        let (stats, jiffies) = (library.address("stats"), Address::new(None, KERNEL + 64));
        let (hit, schedule) = (library.address("hit"), Address::new(None, KERNEL));
        let nameless = [Address::new(Some(PID), hit.va), Address::new(None, KERNEL + (1 << 30))];
        let data = [[stats, jiffies], nameless].concat();
        let names = symbolizer.resolve_sparingly(&[], &data, &|_| 0.0);
        assert_eq!(BTreeSet::from_iter(names.data.into_keys()), [stats, jiffies].into());

        let names = symbolizer.resolve_sparingly(&[schedule, hit], &data, &|_| 0.0);
        assert_eq!([schedule, hit].map(|at| has_name(&names, at)), [false, false]);
    });
}

#[test]
fn a_perf_map_that_has_grown_waits_to_be_searched_for_what_it_did_not_list() {
    with_host(|library, symbolizer| {
        overspend(symbolizer);
        let stub = Address::new(Some(PID), JIT + 0x100);
        let mut review = || symbolizer.resolve_sparingly(&[stub], &[], &|_| 1.0);
        assert!(review().notes.all().concat().ends_with("does not list it."));
        fs::write(library.root.path().join("tmp/perf-7.map"), "5000 40 add\n5100 8 stub\n")
            .unwrap();
        assert!(!has_name(&review(), stub));
        assert!(has_name(&symbolizer.resolve(&[stub], &[]), stub));
    });
}

#[test]
fn a_review_leaves_out_a_rare_name_with_a_note_and_a_report_has_it() {
    with_host(|_, symbolizer| {
        overspend(symbolizer);
        let mut evidence = Evidence { lines: vec![falsely_shared_line()], ..Evidence::default() };
        for party in &mut evidence.lines[0].parties {
            party.task.pid = Some(PID);
            party.accesses.iter_mut().for_each(|access| access.pc = JIT);
        }
        let gaps = |found: Vec<Sighting>| {
            let nameless = found[0].site.uses().filter(|(_, at)| at.code.function.is_none());
            (nameless.count(), found[0].notes.len())
        };
        assert_eq!(gaps(report::review(&evidence, symbolizer)), (0, 0));

        let accesses = &mut evidence.lines[0].parties[0].accesses;
        let tally = Tally { samples: 1, ..Tally::default() }.into();
        accesses.push(Access { pc: JIT + 4, tally, ..accesses[0].clone() });
        assert_eq!(gaps(report::review(&evidence, symbolizer)), (1, 1));
        assert_eq!(gaps(report::sightings(&evidence, &Query::default(), symbolizer)), (0, 0));
    });
}
