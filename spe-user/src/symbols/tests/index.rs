//! Passes that go by what earlier ones have left.

use std::fs::File;
use std::io::Write;

use super::scattered::shards;
use super::*;
use crate::symbols::dwarf::Outline;
use crate::symbols::host::Host;
use crate::symbols::index::{Index, MAX_BYTES};

fn host(symbolizer: &mut Symbolizer) -> &mut Host {
    let Backend::Host(host, ..) = &mut symbolizer.0 else { unreachable!() };
    host
}

fn indexes(symbolizer: &mut Symbolizer) -> impl Iterator<Item = &mut Index> {
    host(symbolizer).images.open.values_mut().map(|image| &mut image.index)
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
    }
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
fn a_class_whose_file_was_missing_is_looked_for_again() {
    if lacks("c++") {
        return;
    }
    let library = shards(
        "c++ -gsplit-dwarf",
        "c++ -g -O1 -fPIC -c $SOURCES/shards.cc -o obj/user.o
         c++ -shared obj/user.o obj/home.o -o lib.so; mv obj/home.dwo away",
    );
    let (mut running, at) = (library.recorded(None), library.address("6shards").plus(88));
    assert_eq!(&*running.resolve(&[], &[at]).data[&at].member, "+88");
    let root = library.root.path();
    fs::rename(root.join("away"), root.join("obj/home.dwo")).unwrap();
    assert_eq!(&*running.resolve(&[], &[at]).data[&at].member, "[2].hits");
}

#[test]
fn the_indexes_of_all_binaries_stay_within_a_limit_and_each_keeps_its_part() {
    // One unit of 40 MiB with no entries, after the real one.
    let unit = tempfile::NamedTempFile::new().unwrap();
    let header = [&(40u32 << 20).to_le_bytes()[..], &[4, 0, 0, 0, 0, 0, 8]].concat();
    File::create(&unit).and_then(|mut file| file.write_all(&header)).unwrap();
    unit.as_file().set_len(4 + (40 << 20)).unwrap();
    let library = Fixture::script(&format!(
        "(cd $SOURCES; {C} -o $0); objcopy --dump-section .debug_info=real lib.so
         (cat real {}; printf '\\7\\0\\0\\0\\4\\0\\0\\0\\0\\0\\10') > all
         objcopy --update-section .debug_info=all lib.so; objcopy --compress-debug-sections lib.so",
        unit.path().display()
    ));
    let mut running = library.unmapped();
    for pid in (1..=3).map(Pid) {
        let path = format!("/{}.so", pid.0);
        fs::copy(library.path(), library.root.path().join(&path[1..])).unwrap();
        let mapping = Mapping { pid: Some(pid), path: path.into(), ..library.mapping() };
        running.record(PerfTime(0), ProcessEvent::Map(mapping));
        let hit = Address::new(Some(pid), library.address("hit").va);
        assert_eq!(statement(&running.resolve(&[hit], &[]), hit), "hit counters.c:7");
    }
    let sizes = Vec::from_iter(indexes(&mut running).map(|index| index.bytes()));
    assert!(sizes.iter().sum::<usize>() <= MAX_BYTES, "{sizes:?}");
    assert!(sizes.len() == 3 && sizes.iter().all(|&bytes| bytes > MAX_BYTES / 6), "{sizes:?}");
}
