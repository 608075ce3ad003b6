//! A running host: what is read again, and what is kept.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};

use crate::sharing::Newcomer;
use crate::symbols::process::Processes;
use crate::symbols::readings::Readings;

use super::procfs::Procfs;
use super::*;

#[test]
fn a_captured_process_keeps_its_names_after_it_and_its_files_are_gone() {
    for is_by_data in [false, true] {
        let library = Fixture::build(C);
        let (procfs, Mapping { start, len, offset, .. }) =
            (Procfs::new(library.root.path()), library.mapping());
        procfs.map(PID, &[(0x5000, 0x6000, 0, ""), (start, start + len, offset, "/lib.so")]);
        fs::create_dir(library.root.path().join("tmp")).unwrap();
        fs::write(library.root.path().join("tmp/perf-7.map"), "5000 40 Cart.add(int)\n").unwrap();

        let (mut symbolizer, jitted) = (procfs.symbolizer(), Address::new(Some(PID), 0x5010));
        symbolizer.capture(match is_by_data {
            true => Newcomer::Data(library.address("stats")),
            false => Newcomer::Code(library.address("hit")),
        });
        symbolizer.capture(Newcomer::Code(jitted));
        procfs.folder.close().and_then(|()| fs::remove_dir_all(&library.root)).unwrap();
        assert_eq!(library.describe(&mut symbolizer), complete());
        assert_eq!(statement(&symbolizer.resolve(&[jitted], &[]), jitted), "Cart.add(int) ");

        symbolizer.keep_only(&[]);
        let (names, notes) = library.describe(&mut symbolizer);
        assert!(names.is_empty() && notes.contains("exited"), "{names} {notes}");
    }
}

#[test]
fn a_process_is_read_again_only_if_its_code_may_have_moved() {
    const FIRST: (u64, u64, u64, &str) = (0x1000, 0x2000, 0, "/a");
    const JIT: (u64, u64, u64, &str) = (0x5000, 0x6000, 0, "");
    const PLUGIN: (u64, u64, u64, &str) = (0x2000, 0x3000, 0, "/plugin");
    const OTHER: (u64, u64, u64, &str) = (0x2000, 0x3000, 0, "/other");
    for (seconds, later, pcs, is_read) in [
        (1, &[FIRST][..], &[0x9000][..], false),
        (5, &[FIRST, PLUGIN, JIT], &[0x1000, 0x1004, 0x2000, 0x5000], false),
        (5, &[FIRST, PLUGIN, JIT], &[0x1000, 0x6000], true),
        (5, &[FIRST, PLUGIN, (0x5000, 0x6000, 0, "/new")], &[], true),
        (5, &[FIRST, OTHER, JIT], &[0x1000], false),
        (5, &[FIRST, OTHER, JIT], &[0x1000, 0x2000], true),
        (299, &[FIRST, PLUGIN, JIT], &[], false),
        (301, &[FIRST, PLUGIN, JIT], &[], true),
    ] {
        let (procfs, start) = (Procfs::new("/".as_ref()), Instant::now());
        let mut readings = Readings::new(procfs.folder.path().into(), 8);
        let mut processes = Processes::new();
        procfs.map(PID, &[FIRST, PLUGIN, JIT]);
        let mut ask = |pcs: &[u64], second| {
            let code = Vec::from_iter(pcs.iter().map(|&pc| Address::new(Some(PID), pc)));
            let now = start + Duration::from_secs(second);
            readings.refresh(PID, &code, now, &mut processes).unwrap();
        };
        ask(&[], 0);
        ask(&[0x1000, 0x2000], u64::saturating_sub(seconds, 2));

        // More JIT code is no reason to read it, and shows whether it was.
        procfs.map(PID, &[later, &[(0x9000, 0xa000, 0, "")]].concat());
        ask(pcs, seconds);
        let case = format!("{pcs:x?} after {seconds} s, with {later:x?}");
        assert_eq!(processes[&PID].is_anonymous_code(0x9000), is_read, "{case}");
    }
}

#[test]
fn a_variable_is_named_after_the_library_that_is_there_now() {
    let (old, new) = (Fixture::build(C), Fixture::build(&format!("{C} -Dstats=tally")));
    fs::write(old.root.path().join("new.so"), &new.bytes).unwrap();
    let (procfs, datum) = (Procfs::new(old.root.path()), old.address("stats"));
    let mut symbolizer = procfs.symbolizer();
    let mut name_in = |path| {
        procfs.load(PID, &old, path);
        symbolizer.resolve(&[], &[datum]).data[&datum].to_string()
    };
    assert_eq!(name_in("/lib.so"), "stats.hits");
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(name_in("/new.so"), "tally.hits");
}

#[test]
fn a_process_that_has_exited_is_the_last_to_give_way() {
    let (procfs, start) = (Procfs::new("/".as_ref()), Instant::now());
    let mut readings = Readings::new(procfs.folder.path().into(), 2);
    let mut processes = Processes::new();
    (0..3).for_each(|pid| procfs.map(Pid(pid), &[(0x1000, 0x2000, 0, "/a")]));
    for (pid, second) in [(0, 0), (1, 1), (0, 5), (2, 6)] {
        let now = start + Duration::from_secs(second);
        readings.refresh(Pid(pid), &[], now, &mut processes).unwrap();
        _ = fs::remove_dir_all(procfs.folder.path().join("0"));
    }
    assert_eq!(BTreeSet::from_iter(processes.into_keys()), [Pid(0), Pid(2)].into());
}

#[test]
fn only_the_processes_beyond_a_limit_are_read_at_every_round() {
    for (room, mappings) in [(16, 1), (100, 4096)] {
        let (procfs, mut now) = (Procfs::new("/".as_ref()), Instant::now());
        let mut readings = Readings::new(procfs.folder.path().into(), room);
        let regions = Vec::from_iter((0..mappings).map(|n| (n << 12, (n + 1) << 12, 0, "")));
        (0..20).for_each(|pid| procfs.map(Pid(pid), &regions));
        let mut processes = Processes::new();
        let mut is_read = |pid: &Pid| {
            let is_new = !processes.contains_key(pid);
            now += Duration::from_millis(1);
            readings.refresh(*pid, &[], now, &mut processes).unwrap();
            is_new
        };
        assert_eq!([(); 3].map(|()| (0..20).map(Pid).filter(&mut is_read).count()), [20, 5, 5]);
        assert_eq!(processes.len(), 16);
    }
}

/// So many processes with a copy each, and an instruction in each.
fn with_copies(library: &Fixture, count: u32) -> (Procfs<'_>, Vec<Address>) {
    let procfs = Procfs::new(library.root.path());
    let start = |pid: Pid| {
        fs::write(library.root.path().join(pid.to_string()), &library.bytes).unwrap();
        procfs.load(pid, library, &format!("/{pid}"));
        Address { pid: Some(pid), ..library.address("hit") }
    };
    let code = (0..count).map(Pid).map(start).collect();
    (procfs, code)
}

#[test]
fn hundreds_of_processes_with_binaries_of_their_own_have_each_read_once() {
    if getrlimit(Resource::Nofile).maximum.is_some_and(|most| most < 4096) {
        return writeln!(io::stderr(), "SKIPPED a test: it needs 4,096 descriptors").unwrap();
    }
    let library = Fixture::build(C);
    let (procfs, code) = with_copies(&library, 250);
    let pids = Vec::from_iter(code.iter().filter_map(|at| at.pid));
    let mut symbolizer = procfs.symbolizer();
    for _ in 0..2 {
        let names = symbolizer.resolve(&code, &[]);
        assert!(code.iter().all(|&at| statement(&names, at) == "hit counters.c:7"));
        symbolizer.keep_only(&pids);
        starve(&mut symbolizer);
    }
}

#[test]
fn binaries_leave_the_reserved_descriptors_alone_and_a_note_says_so() {
    let library = Fixture::build(C);
    let (procfs, code) = with_copies(&library, 20);
    let limit = getrlimit(Resource::Nofile).maximum.unwrap();
    let names = procfs.symbolizer_beside(limit - 50).resolve(&code, &[]);
    assert_eq!(code.iter().filter(|&&at| statement(&names, at) == "hit counters.c:7").count(), 10);
    assert!(names.notes.all().concat().contains("too many other binaries"));
}

#[test]
fn replicas_that_there_is_no_room_for_get_their_names_and_hold_no_descriptors() {
    let library = Fixture::build(C);
    let procfs = Procfs::new(library.root.path());
    let start = |pid| {
        procfs.load(pid, &library, "/lib.so");
        Address { pid: Some(pid), ..library.address("hit") }
    };
    let (code, roots) = (Vec::from_iter((0..40).map(Pid).map(start)), Cell::new(0));
    // This is asked for in the midst of the look-up.
    let share = |_| {
        let open = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = open.filter_map(|fd| fd.path().read_link().ok());
        roots.set(targets.filter(|it| it == library.root.path()).count());
        1.0
    };
    let limit = getrlimit(Resource::Nofile).maximum.unwrap();
    let names = procfs.symbolizer_beside(limit - 50).resolve_sparingly(&code, &[], &share);
    assert!(code.iter().all(|&at| statement(&names, at) == "hit counters.c:7"));
    assert_eq!(roots.get(), 10);
}

#[test]
fn a_binary_that_was_closed_keeps_its_names_unless_another_build_takes_its_inode() {
    let (library, other) = (Fixture::build(C), Fixture::build(&C.replace("0x0123", "0x3210")));
    let procfs = Procfs::new(library.root.path());
    procfs.load(PID, &library, "/lib.so");
    let mut symbolizer = procfs.symbolizer();
    let mut names_with = |bytes: &[u8]| {
        fs::write(library.path(), bytes).unwrap();
        fs::File::open(library.path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let names = library.describe(&mut symbolizer).0;
        symbolizer.keep_only(&[]);
        starve(&mut symbolizer);
        names
    };
    assert_eq!(library.bytes.len(), other.bytes.len());
    let names = [&library, &library, &other].map(|it| names_with(&it.bytes));
    assert_eq!(names, [complete().0, complete().0, String::new()]);
}

#[test]
fn a_binary_that_was_closed_is_read_again_if_its_fault_may_have_passed() {
    for is_unreadable in [false, true] {
        let library = Fixture::build(&format!("{C} -s"));
        let target = if is_unreadable { "23456789abcdef.debug" } else { "absent" };
        symlink(target, library.debug_file()).unwrap();
        let procfs = Procfs::new(library.root.path());
        procfs.load(PID, &library, "/lib.so");
        let mut symbolizer = procfs.symbolizer();
        assert_eq!(library.describe(&mut symbolizer).0, "hit  stats+8");
        symbolizer.keep_only(&[]);
        starve(&mut symbolizer);
        assert_eq!(library.describe(&mut symbolizer).0.is_empty(), is_unreadable);
    }
}

#[test]
fn a_binary_that_could_not_be_opened_is_tried_again_after_a_review() {
    let library = Fixture::build(C);
    let procfs = Procfs::new(library.root.path());
    procfs.load(PID, &library, "/later.so");
    let mut symbolizer = procfs.symbolizer();
    assert_eq!(library.describe(&mut symbolizer).1, "/later.so was not found.");
    fs::rename(library.path(), library.root.path().join("later.so")).unwrap();
    symbolizer.keep_only(&[PID]);
    assert_eq!(library.describe(&mut symbolizer), complete());
}

#[test]
fn names_stay_within_their_limits_while_binaries_are_open_and_after() {
    let library = Fixture::build(C);
    let (procfs, pids) = (Procfs::new(library.root.path()), Vec::from_iter((0..20).map(Pid)));
    let Mapping { start, offset, .. } = library.mapping();
    let mut code = Vec::new();
    for &pid in &pids {
        fs::write(library.root.path().join(pid.to_string()), &library.bytes).unwrap();
        procfs.map(pid, &[(start, start + 4096, offset, &format!("/{pid}"))]);
        code.extend((start..start + 4096).map(|pc| Address::new(Some(pid), pc)));
    }
    let mut symbolizer = procfs.symbolizer();
    symbolizer.resolve(&code, &[]);
    let firsts = Vec::from_iter(code.iter().step_by(4096).copied());
    let mut remembered = |kept: &[Pid]| {
        symbolizer.keep_only(kept);
        symbolizer.measure(&firsts);
        host(&mut symbolizer).images.open.values().map(|image| image.learned.names()).sum::<usize>()
    };
    assert_eq!([remembered(&pids), remembered(&[])], [65_536, 16_384]);
}

#[test]
fn instructions_share_the_names_that_they_have_in_common() {
    let library = Fixture::build(C);
    let code = [library.address("hit"), library.address("hit").plus(1)];
    let mut symbolizer = library.recorded(None);
    symbolizer.resolve(&code[..1], &[]);
    let names = symbolizer.resolve(&code, &[]).code;
    let copies =
        |at| [&names[at].function, &names[at].file].map(|it| it.as_ref().unwrap().as_ptr());
    assert_eq!(copies(&code[0]), copies(&code[1]));
}

#[test]
fn the_names_of_jit_code_have_a_limit_in_all() {
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("tmp")).unwrap();
    fs::write(root.path().join("tmp/perf-7.map"), "0 1000 f\n").unwrap();
    let (procfs, pids) = (Procfs::new(root.path()), Vec::from_iter((0..20).map(Pid)));
    let mut symbolizer = procfs.symbolizer();
    for &pid in &pids {
        procfs.map(pid, &[(0, 4096, 0, "")]);
        symbolizer.resolve(&Vec::from_iter((0..4096).map(|pc| Address::new(Some(pid), pc))), &[]);
    }
    symbolizer.keep_only(&pids);
    let processes = host(&mut symbolizer).processes.values();
    assert_eq!(processes.map(|it| it.jit.names()).sum::<usize>(), 65_536);
}
