//! What each language's compiler writes.

use std::collections::BTreeSet;
use std::fs::File;

use object::{Object, ObjectSymbol};

use crate::model::BuildId;
use crate::sharing::{Address, Instruction, Width};
use crate::symbols::budget::Limits;
use crate::symbols::locking;

use super::{BASE, C, Fixture, PID, complete, lacks, statement};

const ARM64_GCC: &str = "aarch64-linux-gnu-gcc";

/// The statements behind the instructions of some functions, and the notes on them.
fn statements(program: &Fixture, functions: &[&str]) -> (BTreeSet<String>, String) {
    let elf = program.elf();
    let mut code = Vec::new();
    for &function in functions {
        let size = elf.symbol_by_name(function).unwrap().size();
        let start = program.address(function).va;
        code.extend((start..start + size).step_by(4).map(|pc| Address::new(Some(PID), pc)));
    }
    code.sort_unstable();
    let build_id = BuildId(elf.build_id().unwrap().unwrap().into());
    let names = program.recorded(Some(build_id)).resolve(&code, &[]);
    (code.iter().map(|&at| statement(&names, at)).collect(), names.notes.all().concat())
}

#[test]
fn c_has_functions_lines_members_and_widths_in_each_dwarf_format() {
    let [zdebug, zstd] =
        ["zlib-gnu", "zstd"].map(|it| format!("-Wl,--compress-debug-sections={it}"));
    for flags in ["-gdwarf-4", "-gdwarf-5", "-gz", &zdebug, &zstd, "-flto"] {
        let library = Fixture::build(&format!("{C} {flags}"));
        assert_eq!(library.describe(&mut library.recorded(None)), complete(), "{flags}");
        assert_eq!(
            library.members("stats", &[0, 4, 12]),
            ["stats.hits", "stats.hits+4", "stats.half"]
        );
        assert_eq!(
            library.members("counters", &[16, 56]),
            ["counters[1].owner", "counters[3].value"]
        );
        assert_eq!(library.members("grid", &[104]), ["grid[2][3]"]);
        let pair = library.address("store_pair");
        assert_eq!(library.instruction(pair).width, Some(Width::Bytes(16)));
    }
}

#[test]
fn a_symbol_is_named_without_its_version() {
    let library = Fixture::script(
        r#"echo 'struct { long hits, misses; } both; int one(void) { return 1; } void moved(void) {}
                 asm(".symver both, _ZN4shop5statsE@@V2, remove; .symver one, hit@V1, remove");' > a.c
           echo 'V1 {}; V2 {};' > versions
           cc -shared -fPIC -Wl,--version-script=versions a.c -o lib.so
           objcopy --redefine-sym moved=e843419@007e_00005f65_ae4 lib.so"#,
    );
    assert_eq!(library.describe(&mut library.recorded(None)).0, "hit  shop::stats+8");
    assert_eq!(library.statement(library.address("e843419")), "e843419@007e_00005f65_ae4 ");
}

#[test]
fn an_inlined_rust_atomic_is_named_after_its_caller() {
    let library = Fixture::rust("shop", "shop.rs.txt");
    let hit = library.address("3hit");
    assert_eq!(library.statement(hit), "shop::hit shop.rs.txt:9");
    assert_eq!(library.members("STATS", &[0, 24]), ["shop::STATS.hits", "shop::STATS.shards[2].0"]);
    assert_eq!(library.members("USAGE", &[0, 8]), ["shop::USAGE.bytes", "shop::USAGE.is_full"]);
    assert_eq!(library.members("FLAGS", &[1]), ["shop::FLAGS.is_warm"]);
}

#[test]
fn rust_fields_are_named_through_cells_and_locks() {
    let library = Fixture::rust("w", "wrappers.rs.txt");
    let names = |variable| library.all_members(variable).replace("w::", "");
    assert_eq!(names("4LAZY"), "LAZY.data.hits LAZY.data.misses LAZY.once");
    assert_eq!(names("6SHARED"), "SHARED.0.value.hits SHARED.0.value.misses");
    assert_eq!(names("5MAYBE"), "MAYBE MAYBE.data MAYBE.data.hits MAYBE.data.misses");
    let shards = "SHARDS.once [0] [0].data.hits [0].data.misses [1] [1].data.hits [1].data.misses";
    assert_eq!(names("6SHARDS").replace("SHARDS.value", ""), shards);
    // The state of its `Once` has the value's type too.
    assert_eq!(library.members("5COUNT", &[0, 4]), ["w::COUNT.once", "w::COUNT.value"]);
    assert_eq!(library.members("5READS", &[0, 12]), ["w::READS", "w::READS.data"]);
}

#[test]
fn a_lock_has_one_name_and_namesakes_in_bases_have_their_own() {
    let in_c = Fixture::build("cc -g -shared -fPIC locks.c");
    assert_eq!(in_c.all_members("guarded"), "guarded.count guarded.lock");
    assert_eq!(in_c.all_members("stripes"), "stripes[0] stripes[1] stripes[2] stripes[3]");
    assert_eq!(in_c.all_members("gate"), "gate");
    for compiler in ["c++", "clang++"].into_iter().filter(|it| !lacks(it)) {
        let library =
            Fixture::build(&format!("{compiler} -std=c++17 -g -shared -fPIC wrappers.cc"));
        let table = library.all_members("table").replace("table.", "");
        assert_eq!(
            table,
            "lock stats._M_payload._M_engaged stats.hits stats.misses stripes[0] stripes[1]"
        );
        assert_eq!(library.members("homemade", &[8]), ["homemade+8"]);
        assert_eq!(library.all_members("duplex"), "duplex.Rx::n duplex.Tx::n");
        let traffic = library.all_members("traffic").replace("traffic.", "");
        assert_eq!(traffic, "Counter<In>::value Counter<Out>::value Stats::hits hits misses");
    }
}

#[test]
fn cpp_members_are_named_through_bases_and_standard_wrappers() {
    if lacks("c++") {
        return;
    }
    let library = Fixture::build("c++ -g -O2 -shared -fPIC shop.cc");
    let hit = library.address("3hit");
    assert_eq!(library.statement(hit), "shop::Stats::hit() shop.cc:12");
    let members = ["shop::stats.id", "shop::stats.hits", "shop::stats.slots[2]"];
    assert_eq!(library.members("5stats", &[0, 8, 24]), members);
    assert_eq!(library.members("5waits", &[8]), ["shop::waits.cycles"]);
}

#[test]
fn go_has_a_build_id_and_its_own_names_for_atomics_and_locks() {
    if lacks("go") {
        return;
    }
    for flags in ["", "-trimpath"] {
        let program = Fixture::build(&format!(
            "cd go; GOARCH=arm64 go build -buildvcs=false -ldflags=-B=0x0123456789abcdef {flags}"
        ));
        let (found, notes) = statements(&program, &["main.hit", "main.miss"]);
        assert_eq!(notes, "");
        assert!(found.iter().all(|statement| statement.starts_with("main.")), "{found:?}");
        for expected in ["main.hit shop.go:15", "main.miss shop.go:19", "main.miss shop.go:21"] {
            assert!(found.contains(expected), "{found:?}");
        }
        let is_locking = |function| program.instruction(program.address(function)).is_locking;
        assert!(is_locking("runtime.chansend") && !is_locking("main.hit"));
        assert_eq!(
            program.members("main.stats", &[0, 8, 16]),
            ["main.stats.hits", "main.stats.guard", "main.stats.misses"]
        );
    }
}

#[test]
fn gos_nil_checks_and_read_locks_are_known_by_their_instructions() {
    if lacks("go") || lacks(ARM64_GCC) {
        return;
    }
    // The numbers of probes, and of a lock's instructions.
    let idioms = |program: &Fixture, function: &str| {
        let (start, size) = (program.address(function), program.symbol(function).1);
        let at = |offset| Address { va: start.va + offset, ..start };
        let code: Vec<_> = (0..size).step_by(4).map(at).collect();
        let found = program.recorded(None).measure(&code);
        let count = |is: fn(&&Instruction) -> bool| found.values().filter(is).count();
        (count(|it| it.is_probe), count(|it| it.is_locking))
    };
    let program = Fixture::build("cd go; GOARCH=arm64 go build -buildvcs=false -ldflags=-w");
    assert_eq!(idioms(&program, "main.(*cache).peek"), (1, 2));
    assert_eq!(idioms(&program, "main.(*cache).leave"), (1, 0));
    assert_eq!(idioms(&program, "main.enter"), (0, 1));

    let in_c = Fixture::script(&format!(
        r#"echo 'void same(void) {{ asm("ldrsb x27, [x0]; ldaddal w1, w2, [x0]; tbz w2, 31, ."); }}' |
           {ARM64_GCC} -march=armv8.1-a -shared -xc - -o lib.so"#
    ));
    assert_eq!(idioms(&in_c, "same"), (0, 0));
}

#[test]
fn the_c_librarys_locks_are_known_in_a_stripped_library_and_in_a_static_program() {
    if lacks(ARM64_GCC) {
        return;
    }
    for script in [
        format!("cp $({ARM64_GCC} -print-file-name=libc.so.6) lib.so"),
        format!("{ARM64_GCC} -static $SOURCES/locks.c -o lib.so"),
    ] {
        let program = Fixture::script(&script);
        let elf = program.elf();
        let is_locking = |name: &str| {
            let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
            let symbol = symbols.find(|symbol| symbol.name() == Ok(name)).expect(name);
            let last = Address::new(Some(PID), BASE + symbol.address() + symbol.size() - 4);
            program.instruction(last).is_locking
        };
        for name in ["pthread_mutex_lock", "pthread_rwlock_unlock", "sem_post"] {
            assert!(is_locking(name), "{name} from {script}");
        }
        assert!(!is_locking("pthread_self") && !is_locking("malloc"), "{script}");
    }
}

#[test]
fn a_programs_own_symbols_do_not_pass_for_those_of_locks() {
    let library = Fixture::script(
        "echo '__thread char pthread_mutex_cache[1 << 16]; void sem_waiters(void) {}' > own.c
         cc -shared -fPIC own.c -o lib.so",
    );
    assert!(!library.instruction(library.address("sem_waiters")).is_locking);
}

#[test]
fn the_search_for_locks_is_bounded() {
    // Hidden, so that only one table has them.
    let library = Fixture::script(
        "seq -f 'void pthread_mutex_%g(void) {}' 1100 > many.c
         cc -shared -fvisibility=hidden many.c -o lib.so",
    );
    let found = locking::functions(&File::open(library.path()).unwrap(), Limits::LIVE);
    assert_eq!(found.unwrap().len(), 1024);

    // Only the start of a name is read.
    let name = format!("{}sem_post", "_".repeat(32));
    let library =
        Fixture::script(&format!("echo 'void {name}(void) {{}}' | cc -shared -xc - -o lib.so"));
    assert!(!library.instruction(library.address(&name)).is_locking);
}

#[test]
fn an_outlined_atomic_leaves_a_note_whose_advice_works() {
    const HELPER: &str = "__aarch64_ldadd8_acq_rel";
    const ADVICE: &str = "-march=armv8.1-a";
    if lacks(ARM64_GCC) {
        return;
    }
    let build =
        |flag| Fixture::build(&format!("{ARM64_GCC} -g -O2 -shared -fPIC {flag} atomics.c"));
    let (_, notes) = statements(&build(""), &[HELPER]);
    assert!(notes.starts_with("/lib.so leaves its atomics") && notes.contains(ADVICE), "{notes}");

    let advised = build(ADVICE);
    assert!(advised.elf().symbol_by_name(HELPER).is_none());
    assert_eq!(statements(&advised, &["hit"]), (["hit atomics.c:3".into()].into(), String::new()));
}
