//! The statements of instructions all over a library, against what addr2line makes of the same DWARF.

use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};

use crate::symbols::{text, toolchain};

use super::*;

type Statement = (Option<String>, Option<String>);

/// Those that have a source line. `library` is neither compressed nor split.
fn expected(library: &Fixture) -> Vec<(Address, Statement)> {
    let elf = library.elf();
    let section = |id: SectionId| {
        let bytes = elf.section_by_name(id.name()).map_or(Ok(&[][..]), |it| it.data());
        bytes.map(|bytes| EndianSlice::new(bytes, LittleEndian))
    };
    let peer = addr2line::Context::from_dwarf(Dwarf::load(section).unwrap()).unwrap();
    let statement = |pc| {
        let (mut frames, mut found) = (peer.find_frames(pc).skip_all_loads().unwrap(), None);
        while let Some(frame) = frames.next().unwrap() {
            let function = text::symbol(frame.function?.name.slice());
            let (file, line) = frame.location.map(|it| (it.file.unwrap(), it.line))?;
            found = Some((Some(function.to_string()), Some(format!("{file}:{}", line?))));
            if !toolchain::is_standard(file, || None) {
                break;
            }
        }
        Some((Address::new(Some(PID), BASE + pc), found?))
    };
    let code = elf.section_by_name(".text").unwrap();
    let pcs = (code.address()..).take(code.size() as usize);
    pcs.step_by(code.size().div_ceil(1000) as usize).filter_map(statement).collect()
}

fn assert_agrees(library: &Fixture, plain: &Fixture, limits: Limits) {
    let expected = expected(plain);
    assert!(BTreeSet::from_iter(expected.iter().map(|it| &it.1)).len() > 10);
    let code = Vec::from_iter(expected.iter().map(|it| it.0));
    let names = library.limited(limits).resolve(&code, &[]);
    assert_eq!(names.notes.all(), []);
    for (at, expected) in expected {
        let found = &names.code[&at];
        assert_eq!((found.function.as_deref().map(String::from), found.source()), expected);
    }
}

#[test]
fn inlined_cpp_has_the_same_statements_however_its_dwarf_is_kept() {
    for compiler in ["c++", "clang++"].into_iter().filter(|it| !lacks(it)) {
        for flags in ["-gdwarf-4", "-gdwarf-5 -ffunction-sections"] {
            let build = |more: &str| {
                Fixture::script(&format!(
                    "{compiler} -std=c++17 -O2 -fPIC {flags} {more} -c $SOURCES/inlined.cc -o a.o
                     {compiler} -O2 -fPIC {flags} {more} -c $SOURCES/shop.cc -o b.o
                     {compiler} -shared {more} a.o b.o -o lib.so"
                ))
            };
            let plain = build("");
            assert_agrees(&plain, &plain, Limits::LIVE);
            for more in ["-gz", "-gsplit-dwarf"] {
                assert_agrees(&build(more), &plain, Limits::LIVE);
            }
        }
    }
}

#[test]
fn functions_are_named_across_units_after_link_time_optimisation() {
    if lacks("c++") {
        return;
    }
    let library = Fixture::build("c++ -std=c++17 -g -O2 -flto -fPIC -shared inlined.cc shop.cc");
    assert_agrees(&library, &library, Limits::LIVE);
}

#[test]
fn a_program_has_its_statements_with_many_times_the_dwarf_that_may_be_held() {
    let build = |then: &str| {
        Fixture::script(&format!("echo 'fn main() {{}}' | rustc -g -o lib.so -; {then}"))
    };
    let (plain, limits) = (build(""), Limits { bytes: 256 << 10, ..Limits::LIVE });
    assert!(plain.elf().section_by_name(".debug_info").unwrap().size() > 2 * limits.bytes);
    assert_agrees(&plain, &plain, limits);
    assert_agrees(&build("objcopy --compress-debug-sections=zlib lib.so"), &plain, limits);
}

#[test]
fn zstd_has_packed_more_dwarf_than_may_be_held() {
    let build = |format: &str| {
        Fixture::script(&format!(
            r#"seq -f 'struct type%g {{ long a, b, c; }};' 2000 > types.c
               cc -g -fno-eliminate-unused-debug-types -c types.c
               half=$(yes types.o | head -n 80)
               seq -f 'int add%g(int x) {{ return x + 1; }}' 50 > code.c
               cc -g -shared -fPIC -fdebug-prefix-map=$PWD=/ $half code.c $half -o lib.so \
                 -Wl,--compress-debug-sections={format}"#
        ))
    };
    let (plain, limits) = (build("none"), Limits { bytes: 6 << 20, ..Limits::LIVE });
    assert!(plain.elf().section_by_name(".debug_info").unwrap().size() > 2 * limits.bytes);
    assert_agrees(&build("zstd"), &plain, limits);
}

#[test]
fn discarded_code_hides_no_lines_whichever_address_the_linker_gives_it() {
    if lacks("ld.lld") {
        return;
    }
    for address in [0, u64::MAX - 1, u64::MAX] {
        let library = Fixture::script(&format!(
            r#"seq -f 'int dead%g(int x) {{ return x + 1; }}' 4000 > a.c
              echo 'void long_dead(int x) {{ x++; asm(".skip 65536"); }}' >> a.c
              echo 'int live(void) {{ return 1; }}' >> a.c
              echo '{{ global: live; local: *; }};' > exports
              cc -g -shared -fPIC -ffunction-sections a.c -o lib.so -fuse-ld=lld \
                -Wl,--gc-sections,--version-script=exports \
                -Wl,-z,dead-reloc-in-nonalloc=.debug_line={address:#x}"#
        ));
        assert_eq!(library.statement(library.address("live")), "live a.c:4002", "{address:#x}");
    }
}
