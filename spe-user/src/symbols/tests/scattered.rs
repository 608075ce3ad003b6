//! Debug information that a build has spread over units and files.

use std::fs;

use super::{Fixture, Symbolizer, assert_harmless, damaged, host, lacks, statement};

/// Builds `shards.cc`, and then runs a script. The debug information takes the root for `/`.
pub fn shards(compiler: &str, then: &str) -> Fixture {
    let compile =
        format!("{compiler} -g -O1 -fPIC -fdebug-prefix-map=$PWD=/ -c $SOURCES/shards.cc");
    Fixture::script(&format!(
        "mkdir obj; {compile} -o obj/user.o; {compile} -DHOME -o obj/home.o
         {compiler} -shared obj/user.o obj/home.o -o lib.so
         {then}"
    ))
}

fn names(library: &Fixture) -> (String, String) {
    names_by(library, &mut library.recorded(None))
}

/// The names of an inlined atomic and of some fields, and the notes.
pub fn names_by(library: &Fixture, symbolizer: &mut Symbolizer) -> (String, String) {
    let hit = library.address("3hit");
    let data = [("6shards", 88), ("6shards", 152), ("5cache", 8), ("5cache", 16)]
        .map(|(variable, offset)| library.address(variable).plus(offset));
    let names = symbolizer.resolve(&[hit], &data);
    let data = data.map(|at| names.data[&at].to_string()).join(" ");
    let found = format!("{} {data}", statement(&names, hit));
    (found.replace("shop::", ""), names.notes.all().concat())
}

pub const STRIP: &str = "objcopy --only-keep-debug lib.so lib.debug
                         objcopy --strip-debug --add-gnu-debuglink=lib.debug lib.so";

pub const COMPLETE: &str =
    "hit(Shard&) shards.cc:15 shards[2].hits shards[3].misses[2] cache.tally.sum cache.after";

#[track_caller]
fn assert_complete(library: &Fixture, case: &str) {
    assert_eq!(names(library), (COMPLETE.into(), String::new()), "{case}");
}

#[test]
fn a_class_is_found_in_whichever_unit_or_file_describes_it() {
    for compiler in ["c++", "clang++"].into_iter().filter(|it| !lacks(it)) {
        for version in ["-gdwarf-4", "-gdwarf-5"] {
            for types in ["", "-fdebug-types-section"] {
                for split in ["", "-gsplit-dwarf"] {
                    let compiler = format!("{compiler} {version} {types} {split}");
                    assert_complete(&shards(&compiler, ""), &compiler);
                }
            }
        }
    }
}

#[test]
fn a_class_that_another_binary_describes_gets_an_offset_and_no_guess() {
    if lacks("c++") {
        return;
    }
    let library = shards("c++", "c++ -shared obj/user.o -o lib.so");
    let expected = "hit(Shard&) shards.cc:15 shards+88 shards+152 cache.tally+8 cache.after";
    assert_eq!(names(&library), (expected.into(), String::new()));
}

/// Builds `strangers.cc` into one library with a unit from this C source.
fn strangers(compiler: &str, source: &str) -> Fixture {
    Fixture::script(&format!(
        "{compiler} -g -fPIC -c $SOURCES/strangers.cc -o user.o
         {compiler} -g -fPIC -c $SOURCES/strangers.cc -DHOME -o home.o
         echo '{source}' | {compiler} -g -fPIC -c -x c - -o other.o
         {compiler} -shared user.o home.o other.o -o lib.so"
    ))
}

#[test]
fn a_class_is_not_taken_for_its_namesake() {
    if lacks("clang++") {
        return;
    }
    assert_eq!(strangers("clang++", "").members("tx", &[0]), ["tx.value.errors"]);
    let simple = strangers("clang++ -gsimple-template-names", "");
    assert_eq!(simple.members("tx", &[0]), ["tx"]);
    let in_c = strangers("clang++", "struct Queue { int fd, flags; } mine;");
    assert_eq!(in_c.members("queues", &[32]), ["queues+32"]);
    let twice = Fixture::script(
        "for n in 1 2; do echo \"struct Queue { int fds[$n]; } q$n;\" > $n.cc; done
         clang++ -g -fPIC -shared 1.cc 2.cc $SOURCES/strangers.cc -o lib.so",
    );
    assert_eq!(twice.members("queues", &[32]), ["queues+32"]);
}

#[test]
fn sizes_that_dwarf_leaves_out_are_not_guessed() {
    for compiler in ["c++", "clang++"].into_iter().filter(|it| !lacks(it)) {
        let library = strangers(compiler, "");
        // The second is in the virtual base.
        assert_eq!(library.members("session", &[16, 64]), ["session.first+8", "session+64"]);
        // An offset counts from what is named, and not from the base that it lies in.
        assert_eq!(library.members("job", &[32, 40]), ["job+32", "job.id"]);
        let handlers = library.members("handlers", &[24, 72]);
        assert_eq!(handlers, ["handlers.fields[3]", "handlers.calls[2]+8"]);
    }
}

#[test]
fn type_units_that_share_their_abbreviations_cost_few_reads() {
    if lacks("c++") {
        return;
    }
    let library = Fixture::script(
        "for n in $(seq 500); do echo \"struct T$n { long a; } *p$n;\"; done > many.cc
         cat $SOURCES/shards.cc >> many.cc; flags='-gdwarf-4 -fdebug-types-section -fPIC'
         c++ $flags -c $SOURCES/shards.cc -DHOME -o home.o; c++ $flags -shared many.cc home.o -o lib.so",
    );
    let (mut symbolizer, field) = (library.recorded(None), library.address("6shards").plus(88));
    host(&mut symbolizer).limits.member_reads = 300_000;
    assert_eq!(symbolizer.resolve(&[], &[field]).data[&field].to_string(), "shop::shards[2].hits");
}

#[test]
fn one_split_file_may_hold_several_units() {
    if lacks("clang++") || lacks("llvm-link") {
        return;
    }
    // As link-time optimisation does, but with no linker that supports it.
    let compile = "clang++ -g -O1 -fPIC -c -emit-llvm $SOURCES/shards.cc";
    let library = Fixture::script(&format!(
        "{compile} -o user.bc; {compile} -DHOME -o home.bc; llvm-link home.bc user.bc -o all.bc
         clang++ -g -gsplit-dwarf -fPIC -c all.bc -o all.o; clang++ -shared all.o -o lib.so"
    ));
    assert_complete(&library, "");
}

#[test]
fn split_units_are_read_from_a_package_or_from_beside_the_binary() {
    for (compiler, version, packer) in [("c++", 4, "dwp"), ("clang++", 5, "llvm-dwp")] {
        if lacks(compiler) || lacks(packer) {
            continue;
        }
        for types in ["", "-fdebug-types-section"] {
            let compiler = format!("{compiler} -gdwarf-{version} -gsplit-dwarf {types}");
            for then in [&format!("{packer} obj/*.dwo -o lib.so.dwp; rm -r obj"), "mv obj/*.dwo ."]
            {
                assert_complete(&shards(&compiler, then), &format!("{compiler}; {then}"));
            }
        }
    }
}

#[test]
fn a_split_unit_that_is_missing_or_stale_leaves_a_note() {
    if lacks("c++") || lacks("dwp") {
        return;
    }
    for (then, cause) in [
        (
            "rm obj/user.dwo",
            "/obj/user.dwo, which was not found; --symfs names a folder to look in",
        ),
        ("cp obj/home.dwo obj/user.dwo", "/obj/user.dwo, which is from another build"),
        (
            "dwp obj/home.dwo -o lib.so.dwp; rm -r obj",
            "/lib.so.dwp, which lacks some of it, and may be from another build",
        ),
    ] {
        let (found, notes) = names(&shards("c++ -gdwarf-4 -gsplit-dwarf", then));
        assert!(found.ends_with(" shards+88 shards+152 cache+8 cache+16"), "{found}");
        assert_eq!(notes, format!("/lib.so keeps debug information in {cause}."));
    }
}

#[test]
fn what_dwz_moved_out_is_read_from_its_shared_file() {
    if lacks("c++") || lacks("dwz") {
        return;
    }
    const ID: &str = "$(readelf -n shared | sed -n 's|.*Build ID: \\(..\\)|\\1/|p')";
    let by_id = format!("to=usr/lib/debug/.build-id/{ID}.debug; install -D shared $to; rm shared");
    for (flags, then) in [("-M /shared", ""), ("-r", ""), ("-5 -r", ""), ("-M /gone", &by_id)] {
        let then = format!("cp lib.so twin.so; dwz -m shared {flags} lib.so twin.so; {then}");
        let library = shards("c++", &then);
        assert_complete(&library, &then);

        fs::write(library.root.path().join("shared"), &library.bytes).unwrap();
        _ = fs::remove_dir_all(library.root.path().join("usr"));
        let (found, notes) = names(&library);
        assert!(found.ends_with(" shards+88 shards+152 cache+8 cache+16"), "{found}");
        assert!(notes.starts_with("/lib.so keeps debug information in /"), "{notes}");
    }
}

#[test]
fn a_debug_link_is_followed_to_the_right_build_only() {
    if lacks("c++") {
        return;
    }
    for proof in ["-Wl,--build-id=sha1", "-Wl,--build-id=none"] {
        let library = shards(&format!("c++ {proof}"), STRIP);
        let mut place = library.root.path().join("lib.debug");
        for folder in [".debug", "usr/lib/debug", "."].map(|it| library.root.path().join(it)) {
            fs::create_dir_all(&folder).unwrap();
            fs::rename(&place, folder.join("lib.debug")).unwrap();
            place = folder.join("lib.debug");
            assert_complete(&library, &format!("{proof} in {folder:?}"));
        }

        fs::write(&place, Fixture::build(super::C).bytes).unwrap();
        let stale = "/lib.so keeps debug information in /lib.debug, which is from another build.";
        assert_eq!(names(&library).1, stale);
        fs::remove_file(&place).unwrap();
        assert!(names(&library).1.starts_with("/lib.so has no debug information"));
    }
}

#[test]
fn a_binary_keeps_its_own_symbols_whatever_its_debug_file_lacks() {
    if lacks("c++") {
        return;
    }
    let with = |then| shards("c++ -Wl,--build-id", &format!("{STRIP}; {then}"));
    assert_complete(&with("objcopy -S --keep-section='.debug*' lib.debug"), "no symbol table");
    let (found, notes) = names(&with("truncate -s 4096 lib.debug"));
    assert_eq!(found, "hit(Shard&)  shards+88 shards+152 cache+8 cache+16");
    assert!(notes.contains("/lib.debug, which is not a sound"), "{notes}");
}

#[test]
fn damage_in_a_companion_costs_only_names() {
    if lacks("c++") || lacks("dwp") || lacks("dwz") {
        return;
    }
    const SPLIT: &str = "c++ -gdwarf-4 -gsplit-dwarf -fdebug-types-section";
    let mut rng = fastrand::Rng::with_seed(1);
    for (compiler, then, companion) in [
        (SPLIT, "", "obj/user.dwo"),
        (SPLIT, "dwp obj/*.dwo -o lib.so.dwp; rm -r obj", "lib.so.dwp"),
        ("c++", "cp lib.so twin.so; dwz -r -m shared lib.so twin.so", "shared"),
    ] {
        let library = shards(compiler, then);
        let path = library.root.path().join(companion);
        let (whole, mut notes) = (fs::read(&path).unwrap(), String::new());
        for _ in 0..30 {
            fs::write(&path, damaged(&whole, &mut rng)).unwrap();
            let (found, note) = names(&library);
            assert!(found.contains(" shards"), "{found:?}");
            assert_harmless(&found, &note);
            notes += &note;
        }
        assert!(notes.contains(&format!("/{companion}, which is not a sound")), "{notes}");
    }
}
