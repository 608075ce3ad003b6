//! What optimisers, linkers and older DWARF make of ordinary declarations.

use object::{Object, ObjectSymbol};

use crate::sharing::Address;

use super::{Fixture, lacks};

fn cpp_builds() -> impl Iterator<Item = Fixture> {
    let compilers = ["c++", "clang++"].into_iter().filter(|it| !lacks(it));
    compilers.flat_map(|compiler| {
        ["-gdwarf-4", "-gdwarf-5"].map(|dwarf| {
            Fixture::build(&format!("{compiler} {dwarf} -O2 -shared -fPIC layouts.cc"))
        })
    })
}

#[test]
fn cpp_has_its_fields_and_whole_names() {
    for library in cpp_builds() {
        assert_eq!(library.members("ring", &[0, 8]), ["ring.head", "ring.tail"]);
        assert_eq!(library.members("shard", &[0, 8]), ["shard.hits", "shard.misses"]);
        assert_eq!(
            library.members("header", &[1, 2, 4, 8]),
            ["header.age", "header.refs", "header.x", "header.y"]
        );
        assert_eq!(
            library.members("straddle", &[0, 1, 2]),
            ["straddle.{low,across}", "straddle.across+1", "straddle.high"]
        );
        assert_eq!(library.members("5queue", &[0]), ["queue::head"]);
        assert_eq!(library.members("6hidden", &[0]), ["(anonymous namespace)::hidden.hits"]);
        let [own, inlined] = ["3run", "5start"].map(|it| library.statement(library.address(it)));
        assert!(own == inlined && own.contains("run") && own.ends_with(":15"), "{own}, {inlined}");
    }
}

#[test]
fn each_piece_of_a_variable_that_llvm_split_has_its_field() {
    // The name at an offset in each symbol whose own contains `part`.
    let names = |library: &Fixture, part: &str, offset: u8| {
        let elf = library.elf();
        let symbols = elf.symbols().map(|it| it.name().unwrap());
        let pieces = symbols.filter(|it| it.contains(part) && it.contains('.'));
        let mut names: Vec<_> = pieces.flat_map(|it| library.members(it, &[offset])).collect();
        names.sort();
        names
    };
    let in_rust = Fixture::rust("p", "pieces.rs.txt");
    assert_eq!(names(&in_rust, "STATS", 0), ["p::STATS.hits", "p::STATS.misses"]);
    assert_eq!(names(&in_rust, "STATS", 4), ["p::STATS.hits+4", "p::STATS.misses+4"]);
    if lacks("clang++") {
        return;
    }
    for language in ["c", "c++"] {
        let library =
            Fixture::build(&format!("clang++ -g -O2 -shared -fPIC -x {language} pieces.c"));
        assert_eq!(names(&library, "stats", 0), ["stats.hits", "stats.misses"], "{language}");
    }
}

#[test]
fn a_static_local_loses_the_compilers_number() {
    if lacks("gcc") {
        return;
    }
    for flags in ["", "-flto"] {
        let library = Fixture::build(&format!("gcc -g -O2 -shared -fPIC {flags} pieces.c"));
        assert_eq!(library.members("local.", &[8]), ["local.misses"], "{flags}");
    }
}

#[test]
fn an_inlined_rust_hash_map_is_named_after_its_caller() {
    let library = Fixture::rust("p", "pieces.rs.txt");
    assert_eq!(library.statement(library.address("7entries")), "p::entries pieces.rs.txt:12");
}

#[test]
fn a_function_that_the_linker_discarded_names_nothing() {
    // It is left at address 0, and is long enough to reach over the live one.
    let function = |name: &str, bytes: u64| {
        format!("echo 'void {name}(void) {{ __asm__(\".skip {bytes}\"); }}' > {name}.c")
    };
    let library = Fixture::script(&format!(
        "{}; {}
         echo '{{ global: live; local: *; }};' > exports
         cc -g -shared -fuse-ld=bfd -Wl,--gc-sections,--version-script=exports dead.c live.c -o lib.so",
        function("live", 1 << 18),
        function("dead", 1 << 17),
    ));
    let live = library.address("live");
    assert_eq!(library.statement(live), "live live.c:1");
    assert_eq!(library.statement(Address::new(live.pid, live.va + (1 << 17))), "live live.c:1");
}
