//! Debug information that arrives after its binary was first read.

use super::scattered::{COMPLETE, STRIP, names_by, shards};
use super::*;

const SPLIT: &str = "c++ -gdwarf-4 -gsplit-dwarf";
const BY_ID: &str = "usr/lib/debug/.build-id/01/23.debug";

/// A build for each way to keep debug information apart, and the file that then holds it.
fn builds() -> Vec<(Fixture, PathBuf)> {
    if lacks("c++") || lacks("dwp") || lacks("dwz") {
        return Vec::new();
    }
    let builds = [
        (
            "c++ -Wl,--build-id=0x0123",
            format!("{STRIP}; install -D lib.debug {BY_ID}; rm lib.debug"),
            BY_ID,
        ),
        ("c++ -Wl,--build-id=none", STRIP.into(), "lib.debug"),
        ("c++", "cp lib.so twin.so; dwz -r -m shared lib.so twin.so".into(), "shared"),
        (SPLIT, "dwp obj/*.dwo -o lib.so.dwp; rm -r obj".into(), "lib.so.dwp"),
        (SPLIT, String::new(), "obj/user.dwo"),
    ];
    let build = |(compiler, then, file): (_, String, _)| {
        let library = shards(compiler, &then);
        let path = library.root.path().join(file);
        (library, path)
    };
    builds.map(build).into()
}

#[test]
fn a_file_is_read_once_it_is_whole_and_its_names_outlast_it() {
    for (library, path) in builds() {
        let whole = fs::read(&path).unwrap();
        for is_renamed in [false, true] {
            let (mut symbolizer, case) = (library.recorded(None), (&path, is_renamed));
            let mut names = || names_by(&library, &mut symbolizer);
            _ = fs::remove_file(&path);
            assert_ne!(names().1, "", "{case:?}");
            fs::write(&path, &whole[..whole.len() / 2]).unwrap();
            assert_ne!(names().1, "", "{case:?}");

            let written = if is_renamed { path.with_extension("new") } else { path.clone() };
            fs::write(&written, &whole).and_then(|()| fs::rename(&written, &path)).unwrap();
            assert_eq!(names(), (COMPLETE.into(), String::new()), "{case:?}");
            fs::remove_file(&path).unwrap();
            assert_eq!(names(), (COMPLETE.into(), String::new()), "{case:?}");
        }
    }
}

#[test]
fn a_binary_is_not_read_again_for_a_file_that_is_as_it_was_or_gone() {
    for (library, path) in builds() {
        fs::write(&path, "of no use").unwrap();
        let mut symbolizer = library.recorded(None);
        let first = names_by(&library, &mut symbolizer);
        starve(&mut symbolizer);
        assert_eq!(names_by(&library, &mut symbolizer), first);
        fs::remove_file(&path).unwrap();
        assert_eq!(names_by(&library, &mut symbolizer), first);
    }
}

#[test]
fn split_files_that_were_found_leave_room_to_watch_for_one_that_was_not() {
    let library = Fixture::script(
        "flags='-g -gsplit-dwarf -O1 -fPIC -c'
         for n in $(seq 20); do echo \"long v$n;\" > $n.c; done; cc $flags -fdebug-prefix-map=$PWD=/ *.c
         cc $flags -fdebug-prefix-map=$PWD=/ $SOURCES/counters.c; mv counters.dwo late
         cc -shared [0-9]*.o counters.o -o lib.so",
    );
    let (mut symbolizer, field) = (library.recorded(None), library.address("stats").plus(8));
    let mut name = || symbolizer.resolve(&[], &[field]).data[&field].to_string();
    assert_eq!(name(), "stats+8");
    fs::rename(library.root.path().join("late"), library.root.path().join("counters.dwo")).unwrap();
    assert_eq!(name(), "stats.misses");
}
