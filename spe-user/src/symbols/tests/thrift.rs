//! What waits once the allowance is spent, and what does not.

use std::time::{Duration, Instant};

use crate::symbols::debt::Debt;
use crate::symbols::thrift::Allowance;

use super::procfs::Procfs;
use super::*;

pub const JIT: u64 = 0x5000;
const KERNEL: u64 = 0xffff_8000_0800_0000;

/// Runs `test` on a process that has a library and JIT code, and a kernel.
pub fn with_host(test: impl FnOnce(&Fixture, &mut Symbolizer)) {
    let library = Fixture::build(C);
    let (procfs, Mapping { start, offset, .. }) =
        (Procfs::new(library.root.path()), library.mapping());
    procfs.map(PID, &[(JIT, 2 * JIT, 0, ""), (start, start + 8192, offset, "/lib.so")]);
    fs::create_dir(library.root.path().join("tmp")).unwrap();
    fs::write(library.root.path().join("tmp/perf-7.map"), "5000 40 add\n").unwrap();
    let kallsyms = format!("{KERNEL:x} T schedule\n{:x} D jiffies\n", KERNEL + 64);
    fs::write(procfs.folder.path().join("kallsyms"), kallsyms).unwrap();
    test(&library, &mut procfs.symbolizer());
}

fn allowance(symbolizer: &mut Symbolizer) -> &mut Allowance {
    let Backend::Host(.., spare) = &mut symbolizer.0 else { unreachable!() };
    &mut spare.allowance
}

pub fn overspend(symbolizer: &mut Symbolizer) {
    allowance(symbolizer).spend(Duration::from_hours(1), Instant::now());
}

/// As if each open binary had taken `time`.
pub fn slow_down(symbolizer: &mut Symbolizer, time: Duration) {
    for image in host(symbolizer).images.open.values_mut() {
        image.learned.debt = Debt::of(time);
    }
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
                    assert_eq!(names.put_off.contains(&at), !has_name(&names, at));
                }
                assert_eq!(names.notes.all(), []);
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
fn a_perf_map_keeps_its_own_notes_and_waits_only_to_be_searched() {
    with_host(|library, symbolizer| {
        overspend(symbolizer);
        let (stub, map) =
            (Address::new(Some(PID), JIT + 0x100), library.root.path().join("tmp/perf-7.map"));
        let mut review = |share| {
            let names = symbolizer.resolve_sparingly(&[stub], &[], &|_| share);
            (
                has_name(&names, stub),
                names
                    .notes
                    .all()
                    .concat()
                    .replace("Some code lies in no file, and its /tmp/perf-PID.map ", ""),
            )
        };
        fs::remove_file(&map).unwrap();
        assert_eq!(review(0.0), (false, "was not found.".into()));
        fs::write(&map, "5000 40 add\n").unwrap();
        assert_eq!(
            [1.0, 0.0].map(&mut review),
            [(); 2].map(|()| (false, "does not list it.".into()))
        );
        fs::write(&map, "5100 8 stub\n5000 40 add\n").unwrap();
        assert_eq!([0.0, 1.0].map(review), [false, true].map(|is_named| (is_named, String::new())));
    });
}

#[test]
fn a_rare_instruction_does_not_hold_up_a_debug_file_that_has_been_installed() {
    let library = Fixture::build(&format!("{C} -s"));
    let (mut symbolizer, hit) = (library.recorded(None), library.address("hit"));
    overspend(&mut symbolizer);
    assert_eq!(statement(&symbolizer.resolve(&[hit], &[]), hit), "hit ");
    fs::write(library.debug_file(), Fixture::build(C).bytes).unwrap();
    let names = symbolizer.resolve_sparingly(&[hit, hit.plus(1)], &[], &|at| f32::from(at == hit));
    assert_eq!(statement(&names, hit), "hit counters.c:7");
}

#[test]
fn a_file_with_too_many_names_keeps_those_that_are_still_asked_for() {
    with_host(|library, symbolizer| {
        overspend(symbolizer);
        for (first, len) in [(JIT, 5000), (library.mapping().start, 5000), (KERNEL, 17_000)] {
            let code = Vec::from_iter((0..len).map(|n| Address::new(Some(PID), first + n as u64)));
            symbolizer.resolve(&code, &[]);
            let mut put_off =
                |code| symbolizer.resolve_sparingly(code, &[], &|_| 0.0).put_off.len();
            assert_eq!([&code[..], &code[..10], &code[..]].map(&mut put_off), [0, 0, len - 10]);
        }
    });
}

#[test]
fn a_debt_outlasts_the_closing_of_its_binary_and_is_paid_meanwhile() {
    for build_id in ["sha1", "none"] {
        let library = Fixture::build(&format!("{C} -Wl,--build-id={build_id}"));
        let procfs = Procfs::new(library.root.path());
        procfs.load(PID, &library, "/lib.so");
        let named_after = |wait| {
            let (mut symbolizer, hit) = (procfs.symbolizer(), library.address("hit"));
            symbolizer.resolve(&[hit], &[]);
            slow_down(&mut symbolizer, Duration::from_mins(1));
            symbolizer.keep_only(&[]);
            host(&mut symbolizer).images.repay_debts(Instant::now() + wait);
            has_name(&symbolizer.resolve_sparingly(&[hit.plus(1)], &[], &|_| 1.0), hit.plus(1))
        };
        assert_eq!([1, 4].map(Duration::from_hours).map(named_after), [false, true], "{build_id}");
    }
}

#[test]
fn a_binary_is_charged_for_reviews_after_the_first_and_then_holds_back_only_what_is_new() {
    with_host(|library, symbolizer| {
        let (hit, stats) = (library.address("hit"), library.address("stats"));
        let own = |symbolizer: &mut Symbolizer| {
            host(symbolizer).images.open.values().next().unwrap().learned.debt
        };
        symbolizer.measure(&[hit]);
        let fresh = own(symbolizer);
        symbolizer.resolve(&[hit], &[]);
        assert_eq!(own(symbolizer), fresh);
        symbolizer.resolve_sparingly(&[], &[stats], &|_| 0.0);
        assert_eq!(own(symbolizer), Debt::of(Duration::ZERO));
        symbolizer.resolve_sparingly(&[], &[stats.plus(1)], &|_| 0.0);
        assert!(own(symbolizer) > Debt::of(Duration::ZERO));

        slow_down(symbolizer, Duration::from_mins(1));
        let ([rare, other], field) = ([hit.plus(1), hit.plus(2)], stats.plus(8));
        let share = |at| if at == hit { 0.8 } else { 0.06 };
        let names = symbolizer.resolve_sparingly(&[hit, rare, other], &[stats, field], &share);
        assert!(has_name(&names, hit) && names.put_off == [rare, other].into_iter().collect());
        let falls_short = |code: &[Address], datum| {
            names.falls_short(code.iter().copied(), [datum].into_iter(), &share)
        };
        assert!(!falls_short(&[hit, rare, rare], stats));
        assert!(falls_short(&[hit, rare, other], stats) && falls_short(&[hit], field));

        // It has been paid by the next review.
        slow_down(symbolizer, Duration::from_micros(6_000_001));
        std::thread::sleep(Duration::from_millis(1));
        assert!(symbolizer.resolve_sparingly(&[], &[field], &share).data.contains_key(&field));
    });
}
