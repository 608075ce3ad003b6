//! Passes that go by what earlier ones have left.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::time::Duration;

use super::procfs::Procfs;
use super::scattered::shards;
use super::*;
use crate::symbols::dwarf::Outline;
use crate::symbols::index::{self, Index, MAX_BYTES};
use crate::symbols::root::FileId;

fn indexes(symbolizer: &mut Symbolizer) -> impl Iterator<Item = &mut Index> {
    host(symbolizer).images.open.values_mut().map(|image| &mut image.learned.index)
}

/// A few of the library's instructions and variables, each pass's own.
fn passes(library: &Fixture) -> Vec<[Vec<Address>; 2]> {
    let (mut rng, code) = (fastrand::Rng::with_seed(1), library.mapping());
    let data = ["6shards", "5cache"].map(|it| (library.address(it), library.symbol(it).1 as u8));
    let pass = |n: usize| {
        let (variable, len) = data[n / 3 % 2];
        let pcs = (0..8).map(|_| Address::new(Some(PID), code.start + rng.u64(..code.len)));
        let pcs = Vec::from_iter(BTreeSet::from_iter(pcs));
        [pcs, Vec::from_iter((!n.is_multiple_of(3)).then(|| variable.plus(rng.u8(..len))))]
    };
    (0..30).map(pass).collect()
}

#[test]
fn each_pass_finds_what_a_first_one_would() {
    const DWZ: &str = "cp lib.so other.so; dwz -m common -M /common lib.so other.so";
    let mixed = "c++ -g -O1 -fPIC -c $SOURCES/shards.cc -o obj/user.o
                 c++ -shared obj/user.o obj/home.o -o lib.so";
    for (compiler, then, tool) in [
        ("c++ -gz", "", "c++"),
        ("c++", "objcopy --compress-debug-sections=zstd lib.so", "c++"),
        (
            "c++ -gsplit-dwarf",
            "ls obj/*.dwo | xargs -n1 objcopy --compress-debug-sections=zstd",
            "c++",
        ),
        ("clang++", "", "clang++"),
        ("c++ -gdwarf-4 -fdebug-types-section", "", "c++"),
        ("c++ -gsplit-dwarf -fdebug-types-section", "", "c++"),
        ("c++ -gsplit-dwarf", mixed, "c++"),
        ("c++ -gdwarf-4 -gsplit-dwarf", "dwp -e lib.so; rm obj/*.dwo", "dwp"),
        ("c++", DWZ, "dwz"),
    ] {
        if lacks("c++") || lacks(tool) {
            continue;
        }
        let library = shards(compiler, then);
        let (mut running, mut lines, mut members) = (library.recorded(None), 0, 0);
        for [code, data] in passes(&library) {
            let expected = library.recorded(None).resolve(&code, &data);
            let found = running.resolve(&code, &data);
            assert_eq!((&found.code, &found.data), (&expected.code, &expected.data), "{compiler}");
            assert_eq!(found.notes.all(), [], "{compiler}");
            lines += found.code.values().filter(|code| code.line.is_some()).count();
            members += found.data.values().filter(|datum| datum.member.contains('.')).count();
        }
        assert!(lines > 3 && members > 10, "{lines} and {members} with {compiler}");
    }
}

#[test]
fn a_pass_that_is_cut_short_anywhere_misleads_no_later_one() {
    const LIVE: Limits = Limits::LIVE;
    if lacks("c++") || lacks("clang++") {
        return;
    }
    for compiler in ["c++ -gz", "clang++"] {
        let library = shards(compiler, "");
        let [hit, shards, cache] = ["3hit", "6shards", "5cache"].map(|it| library.address(it));
        let later = |symbolizer: &mut Symbolizer| {
            host(symbolizer).limits = LIVE;
            let names = symbolizer.resolve(&[hit.plus(1)], &[shards.plus(88), cache.plus(8)]);
            (names.code, names.data)
        };
        let expected = later(&mut library.recorded(None));
        for n in (0..56).map(|power| 1.25f64.powi(power) as u64) {
            for few in [
                Limits { bytes: n, ..LIVE },
                Limits { loads: n, ..LIVE },
                Limits { unit_reads: n, ..LIVE },
                Limits { line_reads: n, ..LIVE },
                Limits { member_reads: n, ..LIVE },
            ] {
                let mut running = library.limited(few);
                running.resolve(&[hit], &[shards.plus(80), cache]);
                assert_eq!(later(&mut running), expected, "{compiler}, {n}");
            }
        }
    }
}

/// `shards.cc` after 300 units that have functions and variables of their own.
fn crowded(compiler: &str) -> Fixture {
    let then = format!(
        "echo '[[gnu::used]] static int v; [[gnu::used]] static int f() {{ return v; }}' > other.cc
         {compiler} -g -fPIC -c other.cc
         {compiler} -shared $(yes other.o | head -300) obj/user.o obj/home.o -o lib.so"
    );
    shards(compiler, &then)
}

#[test]
fn a_later_pass_reads_only_the_units_that_it_needs() {
    let few = Limits { unit_reads: 2000, line_reads: 9000, member_reads: 20_000, ..Limits::LIVE };
    for compiler in ["c++", "clang++"].into_iter().filter(|it| !lacks(it)) {
        let library = crowded(compiler);
        let [hit, shards] = ["3hit", "6shards"].map(|it| library.address(it));
        let later = |spoil: fn(&mut Outline)| {
            let mut running = library.recorded(None);
            running.resolve(&[hit], &[shards]);
            indexes(&mut running).for_each(|index| spoil(&mut index.outline));
            host(&mut running).limits = few;
            let names = running.resolve(&[hit.plus(1)], &[shards.plus(88)]);
            let member = names.data[&shards.plus(88)].member.to_string();
            (names.code[&hit.plus(1)].line, member)
        };
        assert_eq!(later(|_| {}), (Some(15), "[2].hits".into()), "{compiler}");
        assert_eq!(later(|it| *it = Outline::default()), (None, "+88".into()), "{compiler}");
        assert_eq!(later(Outline::forget_data), (Some(15), "+88".into()), "{compiler}");

        // A search that is cut short may have skipped a variable in any unit that it got through.
        let mut running = library.limited(Limits { member_reads: 20_000, ..Limits::LIVE });
        running.resolve(&[], &[shards]);
        assert!(indexes(&mut running).next().unwrap().outline.variables.is_empty());
    }
}

#[test]
fn a_missing_split_file_does_not_keep_the_other_units_out_of_the_index() {
    if lacks("c++") {
        return;
    }
    let library = shards(
        "c++",
        "echo 'int lost;' > lost.cc; c++ -g -gsplit-dwarf -fPIC -c lost.cc; rm lost.dwo
         c++ -shared lost.o obj/user.o obj/home.o -o lib.so",
    );
    let mut running = library.recorded(None);
    assert_eq!(running.resolve(&[], &[library.address("lost")]).notes.all().len(), 1);
    assert_eq!(indexes(&mut running).next().unwrap().outline.variables.len(), 3);
}

#[test]
fn a_debug_file_that_takes_the_place_of_another_is_not_read_by_the_old_outline() {
    let library = Fixture::build(&format!("{C} -s"));
    let mut running = library.recorded(None);
    fs::write(library.debug_file(), Fixture::build(&format!("{C} -gdwarf-4 -g1")).bytes).unwrap();
    let names = running.resolve(&[library.address("hit").plus(1)], &[library.address("stats")]);
    assert_eq!(names.notes.all(), []);

    let longer = format!(
        "echo 'typedef int t;' > a.c; cc -g -fno-eliminate-unused-debug-types -c a.c
                          (cd $SOURCES; {} -o $0)",
        C.replace("counters.c", "${0%/*}/a.o counters.c")
    );
    fs::write(library.debug_file(), Fixture::script(&longer).bytes).unwrap();
    assert_eq!(library.describe(&mut running), complete());
}

#[test]
fn a_class_whose_file_was_missing_or_blank_is_looked_for_again() {
    if lacks("c++") {
        return;
    }
    let library = shards(
        "c++ -gsplit-dwarf",
        "c++ -g -O1 -fPIC -c $SOURCES/shards.cc -o obj/user.o
         c++ -shared obj/user.o obj/home.o -o lib.so",
    );
    let path = library.root.path().join("obj/home.dwo");
    let whole = fs::read(&path).unwrap();
    let elf = object::File::parse(&*whole).unwrap();
    let (at, len) = elf.section_by_name(".debug_info.dwo").unwrap().file_range().unwrap();
    let mut blank = whole.clone();
    blank[at as usize..][64..len as usize].fill(0);

    for is_missing in [true, false] {
        if is_missing { fs::remove_file(&path) } else { fs::write(&path, &blank) }.unwrap();
        let (mut running, at) = (library.recorded(None), library.address("6shards").plus(88));
        assert_eq!(&*running.resolve(&[], &[at]).data[&at].member, "+88");
        fs::write(&path, &whole).unwrap();
        assert_eq!(&*running.resolve(&[], &[at.plus(8)]).data[&at.plus(8)].member, "[2].misses[0]");
        // A blank file is no fault, so nothing watches it, and the first answer stays.
        if is_missing {
            assert_eq!(&*running.resolve(&[], &[at]).data[&at].member, "[2].hits");
        }
    }
}

/// A library whose own unit is followed by a blank one of so many MiB, and then by `more` empty ones.
fn padded(mib: u32, more: usize) -> Fixture {
    let header = |len: u32| [&len.to_le_bytes()[..], &[4, 0, 0, 0, 0, 0, 8]].concat();
    let mut units = tempfile::NamedTempFile::new().unwrap();
    units.write_all(&header(mib << 20)).unwrap();
    units.seek(SeekFrom::Start(4 + u64::from(mib << 20))).unwrap();
    units.write_all(&header(7).repeat(more)).unwrap();
    Fixture::script(&format!(
        "(cd $SOURCES; {C} -o $0); objcopy --dump-section .debug_info=real lib.so; cat real {} > all
         objcopy --update-section .debug_info=all lib.so; objcopy --compress-debug-sections lib.so",
        units.path().display()
    ))
}

/// The size of each library's index, once a copy of each has been read in turn.
fn sizes<const N: usize>(libraries: [&Fixture; N]) -> [usize; N] {
    let (mut running, mut pids) = (libraries[0].unmapped(), (1..).map(Pid));
    let files = libraries.map(|library| {
        let pid = pids.next().unwrap();
        let copy = libraries[0].root.path().join(format!("{pid}.so"));
        fs::copy(library.path(), &copy).unwrap();
        let path = format!("/{pid}.so").into();
        let mapping = Mapping { pid: Some(pid), path, ..library.mapping() };
        running.record(PerfTime(0), ProcessEvent::Map(mapping));
        let hit = Address::new(Some(pid), library.address("hit").va);
        assert_eq!(statement(&running.resolve(&[hit], &[]), hit), "hit counters.c:7");
        FileId::of(&File::open(copy).unwrap()).unwrap()
    });
    files.map(|file| host(&mut running).images.open[&file].learned.index.bytes())
}

#[test]
fn the_indexes_of_all_binaries_stay_within_a_limit_and_each_keeps_its_part() {
    let (small, large) = (padded(20, 1), padded(80, 1));
    let sizes @ [first, large, last] = sizes([&small, &large, &small]);
    assert!(sizes.iter().sum::<usize>() <= MAX_BYTES, "{sizes:?}");
    assert!([first, last].iter().all(|it| (large / 9..large * 2 / 3).contains(it)), "{sizes:?}");
}

#[test]
fn an_index_that_cannot_fit_costs_the_others_nothing() {
    let small = Fixture::build(C);
    let [alone] = sizes([&small]);
    assert!(alone > 0);
    assert_eq!(sizes([&small, &padded(80, 60_000)]), [alone, 0]);
}

#[test]
fn an_index_that_has_long_been_idle_makes_room_for_a_smaller_binary() {
    let libraries = [padded(100, 1), padded(30, 1)];
    let stay_whole_after = |idle| {
        let [mut large, mut small] = libraries.each_ref().map(|library| {
            let mut running = library.recorded(None);
            running.resolve(&[library.address("hit")], &[]);
            std::mem::take(indexes(&mut running).next().unwrap())
        });
        let now = large.used.unwrap() + idle;
        small.used = Some(now);
        let before = [large.bytes(), small.bytes()];
        index::fit([&mut large, &mut small].into_iter(), now);
        [large.bytes() == before[0], small.bytes() == before[1]]
    };
    assert_eq!(
        [0, 60].map(Duration::from_mins).map(stay_whole_after),
        [[true, false], [false, true]]
    );
}

#[test]
fn an_index_outlasts_the_closing_of_its_binary_and_counts_towards_the_limit() {
    let library = padded(20, 1);
    let (procfs, pids) = (Procfs::new(library.root.path()), [1, 2, 3, 4, 5].map(Pid));
    let (mut running, Mapping { start, offset, .. }) = (procfs.symbolizer(), library.mapping());
    for pid in pids {
        fs::copy(library.path(), library.root.path().join(pid.to_string())).unwrap();
        procfs.map(pid, &[(start, start + 4096, offset, &format!("/{pid}"))]);
        // Together, they are more names than closed binaries have room for.
        let code = Vec::from_iter((start..start + 4096).map(|pc| Address::new(Some(pid), pc)));
        running.resolve(&code, &[]);
        running.keep_only(&[]);
    }
    running.measure(&pids.map(|pid| Address::new(Some(pid), start)));
    let sizes = Vec::from_iter(indexes(&mut running).map(|index| index.bytes()));
    assert!(sizes.iter().sum::<usize>() <= MAX_BYTES, "{sizes:?}");
    assert!(sizes.len() == 5 && sizes.iter().all(|&bytes| bytes > MAX_BYTES / 10), "{sizes:?}");
}
