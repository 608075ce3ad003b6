//! Binaries and companions that are damaged, or beyond the limits.

use super::scattered::{COMPLETE, STRIP, names_by, shards};
use super::*;

const TOO_LARGE: &str = "/lib.so has more symbols or debug information than the limits allow.";

/// A library of two units, with the functions `first` and `second`. `more` goes before the second.
fn two_units(more: &str, then: &str) -> Fixture {
    Fixture::script(&format!(
        "echo 'int first(int x) {{ return x + 1; }}' > a.c
         ({more}; echo 'int second(int x) {{ return x * 7; }}') > b.c
         cc -g -shared -fPIC a.c b.c -o lib.so; {then}"
    ))
}

/// The statements of both, and the notes.
fn both(library: &Fixture, limits: Limits) -> [String; 3] {
    let code @ [first, second] = ["first", "second"].map(|it| library.address(it));
    let names = library.limited(limits).resolve(&code, &[]);
    [statement(&names, first), statement(&names, second), names.notes.all().concat()]
}

/// Changes a byte of a section.
fn overwrite(file: &Path, section: &str, at: u64, byte: u8) {
    let mut bytes = fs::read(file).unwrap();
    let range =
        object::File::parse(&*bytes).unwrap().section_by_name(section).unwrap().file_range();
    bytes[(range.unwrap().0 + at) as usize] = byte;
    fs::write(file, bytes).unwrap();
}

/// Has a section begin beyond the end of its file.
fn displace(file: &Path, section: &str) {
    let mut bytes = fs::read(file).unwrap();
    let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).unwrap();
    let header = elf.section_by_name(section).unwrap().elf_section_header();
    let at = (&raw const header.sh_offset).addr() - bytes.as_ptr().addr();
    bytes[at + 4] = 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn the_lines_of_one_unit_stay_when_the_next_takes_too_long() {
    let library = two_units("seq -f 'int f%g(void) { return 1; }' 500", "");
    let found = both(&library, Limits { line_reads: 2000, ..Limits::LIVE });
    assert_eq!(found, ["first a.c:1", "second ", TOO_LARGE]);
}

#[test]
fn a_damaged_unit_or_entry_of_the_index_costs_no_other_unit_its_lines() {
    const VERSION: u64 = 4;
    const UNIT: u64 = 6;
    for (section, at, first, note) in [
        (".debug_line", VERSION, "first ", "/lib.so has damaged debug information."),
        (".debug_aranges", UNIT, "first a.c:1", ""),
        (".debug_aranges", VERSION, "first a.c:1", ""),
    ] {
        let library = two_units(":", "");
        overwrite(&library.path(), section, at, 9);
        assert_eq!(both(&library, Limits::LIVE), [first, "second b.c:1", note]);
    }
}

#[test]
fn an_index_of_zeros_is_refused_before_the_stack_runs_out() {
    let library = two_units(
        ":",
        r"printf '\14\0\100\0\2\0\0\0\0\0\10' > set; truncate -s 4194320 set
          objcopy --update-section .debug_aranges=set lib.so",
    );
    assert_eq!(both(&library, Limits::LIVE), ["first ", "second ", TOO_LARGE]);
}

#[test]
fn a_list_of_files_counts_as_memory_while_its_unit_is_in_use() {
    let files = r#"seq -f '#line 1 "%g.c"' 400 | awk '{ print; print "int f" NR "(void) {}" }'"#;
    let library = two_units(files, "");
    assert_eq!(both(&library, Limits { bytes: 32 << 10, ..Limits::LIVE })[2], TOO_LARGE);
    let mut enough = library.limited(Limits { bytes: 96 << 10, ..Limits::LIVE });
    let names = enough.resolve(&[library.address("second")], &[library.address("completed")]);
    assert_eq!(names.notes.all(), []);
}

#[test]
fn the_scopes_of_a_unit_count_as_memory_while_its_classes_are_listed() {
    if lacks("c++") {
        return;
    }
    for (count, notes) in [(1, ""), (5000, TOO_LARGE)] {
        let header = tempfile::NamedTempFile::new().unwrap();
        let namespaces =
            (0..count).map(|n| format!("namespace n{n} {{ [[gnu::used]] static int v; }}\n"));
        fs::write(&header, String::from_iter(namespaces)).unwrap();
        let library = shards(&format!("c++ -include {}", header.path().display()), "");
        let mut symbolizer = library.limited(Limits { bytes: 256 << 10, ..Limits::LIVE });
        assert_eq!(names_by(&library, &mut symbolizer).1, notes);
    }
}

#[test]
fn a_debug_file_is_summed_only_up_to_a_limit() {
    if lacks("c++") {
        return;
    }
    let library = shards("c++ -Wl,--build-id=none", STRIP);
    let size = fs::metadata(library.root.path().join("lib.debug")).unwrap().len();
    let within = |summed_bytes| {
        names_by(&library, &mut library.limited(Limits { summed_bytes, ..Limits::LIVE }))
    };
    assert_eq!(within(size), (COMPLETE.into(), String::new()));
    let (_, notes) = within(size - 1);
    assert!(notes.contains("/lib.debug, which has more symbols"), "{notes}");
}

#[test]
fn a_debug_file_whose_symbols_are_damaged_leaves_the_binary_its_own() {
    let (stripped, whole) = (Fixture::build(&format!("{C} -s")), Fixture::build(C));
    for library in [&stripped, &whole] {
        fs::write(library.debug_file(), &whole.bytes).unwrap();
        displace(&library.debug_file(), ".symtab");
    }
    assert_eq!(whole.describe(&mut whole.recorded(None)), complete());
    let (names, notes) = stripped.describe(&mut stripped.recorded(None));
    assert!(names == "hit  stats+8" && notes.contains("abcdef.debug, which"), "{names} {notes}");
}

#[test]
fn a_companion_that_lacks_a_section_is_named() {
    let package = "cc -gdwarf-4 -O1 -gsplit-dwarf -fPIC -c $SOURCES/counters.c
                   cc -shared counters.o -o lib.so; dwp -e lib.so; rm *.dwo";
    let shared = format!(
        "(cd $SOURCES; {C} -o $0); cp lib.so other.so; dwz -m common -M /common lib.so other.so"
    );
    for (tool, script, file, section) in [
        ("dwp", package, "lib.so.dwp", ".debug_str.dwo"),
        ("dwz", &shared, "common", ".debug_info"),
    ] {
        if lacks(tool) {
            continue;
        }
        let library = Fixture::script(script);
        displace(&library.root.path().join(file), section);
        let (_, notes) = library.describe(&mut library.recorded(None));
        assert!(
            notes.ends_with(&format!("/{file}, which has damaged debug information.")),
            "{notes}"
        );
    }
}

#[test]
fn names_that_cannot_be_inflated_leave_a_note() {
    const STREAM: u64 = size_of::<object::elf::CompressionHeader64<object::LittleEndian>>() as u64;
    for format in ["zlib", "zstd"] {
        let library = Fixture::build(&format!("{C} -Wl,--compress-debug-sections={format}"));
        overwrite(&library.path(), ".debug_str", STREAM, 0);
        let names = library.recorded(None).resolve(&[], &[library.address("stats").plus(8)]);
        assert_eq!(
            names.notes.all().concat(),
            "/lib.so has damaged debug information.",
            "{format}"
        );
    }
}

#[test]
fn a_library_beyond_the_limits_keeps_what_was_found_within_them() {
    let library = Fixture::build(C);
    for (limits, expected) in [
        (Limits { bytes: 100, ..Limits::LIVE }, ""),
        (Limits { line_reads: 10, ..Limits::LIVE }, "hit  stats.misses"),
        (Limits { member_reads: 10, ..Limits::LIVE }, "hit counters.c:7 stats+8"),
    ] {
        let (names, notes) = library.describe(&mut library.limited(limits));
        assert_eq!(names, expected);
        assert!(notes.contains("than the limits allow"), "{notes}");
    }
}

#[test]
fn a_swollen_table_of_abbreviations_is_refused() {
    for (count, attributes, expected) in [
        (100, 64, "hit counters.c:7 stats.misses"),
        (1, 65, "hit  stats+8"),
        (70_000, 0, "hit  stats+8"),
        (5_000, 64, "hit  stats+8"),
    ] {
        // Each has a code of three bytes, a tag, no children, and flags that take no room.
        let abbreviation = |code: u32| {
            let head = [code as u8 | 0x80, (code >> 7) as u8 | 0x80, (code >> 14) as u8, 1, 0];
            [&head[..], &[0x3f, 0x19].repeat(attributes), &[0, 0]].concat()
        };
        let more = tempfile::NamedTempFile::new().unwrap();
        fs::write(&more, (1 << 14..).take(count).flat_map(abbreviation).collect::<Vec<_>>())
            .unwrap();
        let library = Fixture::script(&format!(
            "(cd $SOURCES; {C} -o $0); objcopy --dump-section .debug_abbrev=table lib.so
             cat {} table > swollen; objcopy --update-section .debug_abbrev=swollen lib.so",
            more.path().display()
        ));
        let (names, notes) = library.describe(&mut library.recorded(None));
        assert_eq!(names, expected, "{count} of {attributes}");
        assert_eq!(notes.contains("than the limits allow"), names != complete().0, "{notes}");
    }
}

#[test]
fn the_last_table_of_abbreviations_needs_no_terminator() {
    let library = Fixture::script(&format!(
        "(cd $SOURCES; {C} -o $0); objcopy --dump-section .debug_abbrev=table lib.so
         truncate -s -1 table; objcopy --update-section .debug_abbrev=table lib.so"
    ));
    assert_eq!(library.describe(&mut library.recorded(None)), complete());
}

#[test]
fn damage_anywhere_in_a_library_costs_only_names() {
    let (library, mut rng) = (Fixture::build(C), fastrand::Rng::with_seed(1));
    let mut outcomes = BTreeSet::new();
    for _ in 0..500 {
        fs::write(library.path(), damaged(&library.bytes, &mut rng)).unwrap();
        let (names, notes) = library.describe(&mut library.recorded(None));
        assert_harmless(&names, &notes);
        outcomes.insert(notes);
    }
    for fault in ["is not a sound arm64 ELF file", "has damaged debug information"] {
        assert!(outcomes.contains(&format!("/lib.so {fault}.")), "{outcomes:?}");
    }
}
