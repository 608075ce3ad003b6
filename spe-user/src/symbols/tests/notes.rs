//! Which addresses a note goes with.

use super::*;

#[test]
fn a_note_stays_with_its_name_when_a_later_look_up_succeeds() {
    let library = Fixture::build(C);
    let mut symbolizer = library.limited(Limits { line_reads: 10, ..Limits::LIVE });
    let cut_short = library.describe(&mut symbolizer);
    assert!(cut_short.1.contains("than the limits allow"), "{cut_short:?}");

    assert_eq!(symbolizer.resolve(&[], &[library.address("stats")]).notes.all(), []);
    assert_eq!(library.describe(&mut symbolizer), cut_short);
}

#[test]
fn a_limit_on_members_leaves_no_note_on_code_nor_one_on_lines_on_data() {
    let library = Fixture::build(C);
    let (code, datum) = (library.address("hit"), library.address("stats"));
    for (limits, expected) in [
        (Limits { line_reads: 10, ..Limits::LIVE }, [1, 0]),
        (Limits { member_reads: 10, ..Limits::LIVE }, [0, 1]),
    ] {
        let notes = library.limited(limits).resolve(&[code], &[datum]).notes;
        assert_eq!([code, datum].map(|at| notes.on([at]).len()), expected);
    }
}

#[test]
fn a_note_calls_a_shared_binary_as_each_process_does() {
    let (library, other) = (Fixture::build(&format!("{C} -s")), Some(Pid(5000)));
    fs::hard_link(library.path(), library.root.path().join("alias.so")).unwrap();
    let mut symbolizer = library.recorded(None);
    let alias = Mapping { pid: other, path: "/alias.so".into(), ..library.mapping() };
    symbolizer.record(PerfTime(0), ProcessEvent::Map(alias));
    let [code, data] = ["hit", "stats"]
        .map(|name| library.address(name))
        .map(|at| [at, Address::new(other, at.va)]);

    let notes = symbolizer.resolve(&code, &data).notes;
    for (at, path) in code.into_iter().chain(data).zip(["/lib.so", "/alias.so"].repeat(2)) {
        let note = notes.on([at]).concat();
        assert!(note.starts_with(&format!("{path} has no debug information")), "{note}");
    }
}

#[test]
fn a_variable_of_a_binary_that_cannot_be_opened_has_a_note() {
    let library = Fixture::build(C);
    fs::remove_file(library.path()).unwrap();
    let notes = |at| library.recorded(None).resolve(&[], &[at]).notes.on([at]).concat();
    let missing = "/lib.so was not found; --symfs names a folder to look in.";
    assert_eq!(notes(library.address("stats")), missing);
    for heap in [BASE - 64, BASE + (1 << 30)] {
        assert_eq!(notes(Address::new(Some(PID), heap)), "");
    }
}
