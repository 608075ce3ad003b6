//! Symbols from what this machine's compilers write.
//!
//! Few names depend on the instruction set, so most libraries are built for the host and then
//! labelled arm64. The guest test runs a real arm64 program.

mod damage;
mod index;
mod mending;
mod notes;
mod optimised;
mod procfs;
mod running;
mod scattered;
mod statements;
pub mod thrift;
mod toolchains;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use tempfile::TempDir;

use crate::model::{BuildId, Mapping, PerfTime, Pid, ProcessEvent};
use crate::sharing::{Address, Instruction, Width};
use crate::testing::lacks;

use super::budget::Limits;
use super::history::History;
use super::host::Host;
use super::process::Process;
use super::{Backend, Fault, Names, Source, Symbolizer};

pub const PID: Pid = Pid(4242);
const BASE: u64 = 0xffff_0000_0000;
const C: &str = "cc -g -O1 -shared -fPIC -Wl,--build-id=0x0123456789abcdef counters.c";

/// A root with one library in it, `/lib.so`.
pub struct Fixture {
    root: TempDir,
    bytes: Vec<u8>,
}

impl Fixture {
    /// Runs a compiler among the sources here.
    fn build(command: &str) -> Self {
        Self::script(&format!("cd \"$SOURCES\"; {command} -o \"$0\""))
    }

    /// Builds one of the Rust sources here.
    fn rust(crate_name: &str, source: &str) -> Self {
        Self::build(&format!(
            "rustc -g -O --edition 2024 --crate-type lib --crate-name {crate_name} --emit obj {source} -o \"$0.o\"
             cc -shared \"$0.o\""
        ))
    }

    /// Runs a script in the root, which leaves the library there.
    fn script(script: &str) -> Self {
        let root = TempDir::new().unwrap();
        let path = root.path().join("lib.so");
        let mut shell = Command::new("sh");
        shell.arg("-ec").arg(script).arg(&path).current_dir(&root);
        shell.env("SOURCES", Path::new(env!("CARGO_MANIFEST_DIR")).join("src/symbols/tests"));
        assert!(shell.status().unwrap().success(), "{script}");
        let mut bytes = fs::read(&path).unwrap();
        bytes[18..20].copy_from_slice(&object::elf::EM_AARCH64.to_le_bytes());
        fs::write(path, &bytes).unwrap();
        Self { root, bytes }
    }

    fn path(&self) -> PathBuf {
        self.root.path().join("lib.so")
    }

    /// Where a distribution would put the debug file of [`C`]. Its folder is there.
    fn debug_file(&self) -> PathBuf {
        let folder = self.root.path().join("usr/lib/debug/.build-id/01");
        fs::create_dir_all(&folder).unwrap();
        folder.join("23456789abcdef.debug")
    }

    fn elf(&self) -> object::File<'_> {
        object::File::parse(&*self.bytes).unwrap()
    }

    /// The address and the size of the symbol whose name contains `part`.
    fn symbol(&self, part: &str) -> (u64, u64) {
        let elf = self.elf();
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let symbol = { symbols }.find(|s| s.is_definition() && s.name().unwrap().contains(part));
        symbol.map(|symbol| (symbol.address(), symbol.size())).expect(part)
    }

    /// Where that symbol lies in the process.
    pub fn address(&self, part: &str) -> Address {
        Address::new(Some(PID), BASE + self.symbol(part).0)
    }

    fn mapping(&self) -> Mapping {
        let elf = self.elf();
        let text = elf.section_by_name(".text").unwrap().address();
        let holds_text =
            |s: &object::Segment| (s.address()..s.address() + s.size()).contains(&text);
        let segment = elf.segments().find(holds_text).unwrap();
        Mapping {
            pid: Some(PID),
            tid: None,
            start: BASE + segment.address(),
            len: segment.size(),
            offset: segment.file_range().0,
            executable: true,
            path: "/lib.so".into(),
            build_id: None,
        }
    }

    fn unmapped(&self) -> Symbolizer {
        Symbolizer::new(Source::Recording { symfs: Some(self.root.path().into()) })
    }

    fn recorded(&self, build_id: Option<BuildId>) -> Symbolizer {
        let mut symbolizer = self.unmapped();
        symbolizer.record(PerfTime(0), ProcessEvent::Map(Mapping { build_id, ..self.mapping() }));
        symbolizer
    }

    fn limited(&self, limits: Limits) -> Symbolizer {
        let mut symbolizer = self.recorded(None);
        host(&mut symbolizer).limits = limits;
        symbolizer
    }

    /// What `symbolizer` makes of `hit` and of `stats.misses`, and its notes.
    fn describe(&self, symbolizer: &mut Symbolizer) -> (String, String) {
        let (code, datum) = (self.address("hit"), self.address("stats").plus(8));
        let names = symbolizer.resolve(&[code], &[datum]);
        let datum = names.data.get(&datum).map(ToString::to_string).unwrap_or_default();
        let described = format!("{} {datum}", statement(&names, code));
        (described.trim().into(), names.notes.all().concat())
    }

    fn statement(&self, at: Address) -> String {
        statement(&self.recorded(None).resolve(&[at], &[]), at)
    }

    fn instruction(&self, at: Address) -> Instruction {
        self.recorded(None).measure(&[at])[&at]
    }

    fn members(&self, variable: &str, offsets: &[u8]) -> Vec<String> {
        let data: Vec<_> = offsets.iter().map(|&at| self.address(variable).plus(at)).collect();
        let names = self.recorded(None).resolve(&[], &data);
        data.iter().map(|at| names.data[at].to_string()).collect()
    }

    /// Each name in a variable once, however the compiler has ordered its fields.
    fn all_members(&self, variable: &str) -> String {
        let offsets: Vec<_> = (0..self.symbol(variable).1 as u8).step_by(8).collect();
        let names: BTreeSet<_> = self.members(variable, &offsets).into_iter().collect();
        Vec::from_iter(names).join(" ")
    }
}

fn host(symbolizer: &mut Symbolizer) -> &mut Host {
    let Backend::Host(host, ..) = &mut symbolizer.0 else { unreachable!() };
    host
}

/// From now on, to read a binary finds no names.
fn starve(symbolizer: &mut Symbolizer) {
    host(symbolizer).limits.bytes = 0;
}

fn statement(names: &Names, at: Address) -> String {
    let code = names.code.get(&at).cloned().unwrap_or_default();
    let source = code.source().unwrap_or_default();
    format!("{} {}", code.function.unwrap_or_default(), source.rsplit('/').next().unwrap())
}

/// A copy with some bytes changed, and now and then cut short.
fn damaged(whole: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    // Most of so small a file is padding.
    let used: Vec<_> = (0..whole.len()).filter(|&at| whole[at] != 0).collect();
    let mut bytes = whole.to_vec();
    for _ in 0..8 {
        bytes[used[rng.usize(..used.len())]] = rng.u8(..);
    }
    bytes.truncate(rng.usize(..10 * whole.len()));
    bytes
}

#[track_caller]
fn assert_harmless(names: &str, notes: &str) {
    assert!(!names.contains(char::is_control), "{names:?}");
    assert!(!notes.contains(&Fault::Panicked.to_string()), "{notes}");
}

fn complete() -> (String, String) {
    ("hit counters.c:7 stats.misses".into(), String::new())
}

#[test]
fn a_stripped_library_has_symbols_alone_until_its_debug_file_is_installed() {
    let library = Fixture::build(&format!("{C} -s"));
    let mut running = library.recorded(None);
    let (names, notes) = library.describe(&mut running);
    assert_eq!(names, "hit  stats+8");
    assert!(notes.starts_with("/lib.so has no debug information"), "{notes}");
    let of_data_alone = library.recorded(None).resolve(&[], &[library.address("stats")]);
    assert_eq!(of_data_alone.notes.all(), [notes.into()]);

    fs::write(library.debug_file(), Fixture::build(C).bytes).unwrap();
    assert_eq!(library.describe(&mut library.recorded(None)), complete());
    assert_eq!(library.describe(&mut running), complete());

    let other = Fixture::build(&format!("{C} -Wl,--build-id=0x02"));
    fs::write(library.debug_file(), other.bytes).unwrap();
    let (names, notes) = library.describe(&mut library.recorded(None));
    assert_eq!(names, "hit  stats+8");
    assert!(notes.ends_with("abcdef.debug, which is from another build."), "{notes}");
}

#[test]
fn another_build_gives_neither_names_nor_widths() {
    let library = Fixture::build(C);
    let mut id = 0x0123_4567_89ab_cdef_u64.to_be_bytes().to_vec();
    id.resize(20, 0);
    assert_eq!(library.describe(&mut library.recorded(Some(BuildId(id.clone())))), complete());

    id[7] ^= 1;
    let (mut symbolizer, pair) =
        (library.recorded(Some(BuildId(id))), library.address("store_pair"));
    let (names, notes) = library.describe(&mut symbolizer);
    assert!(names.is_empty() && notes.contains("another build id"), "{names} {notes}");
    assert_eq!(symbolizer.measure(&[pair])[&pair].width, None);
}

#[test]
fn a_child_has_its_parents_mappings_until_it_execs_in_whatever_order_that_is_told() {
    let (library, parent) = (Fixture::build(C), Pid(1));
    let map = |pid| ProcessEvent::Map(Mapping { pid: Some(pid), ..library.mapping() });
    let plugin = ProcessEvent::Map(Mapping { start: 1 << 20, ..library.mapping() });
    let (fork, exec) = (ProcessEvent::Fork { parent, child: PID }, ProcessEvent::Exec(PID));
    let mut rng = fastrand::Rng::with_seed(1);
    for (events, is_mapped) in [
        (vec![map(parent), fork.clone(), plugin.clone()], true),
        (vec![map(parent), fork.clone(), exec.clone(), plugin.clone()], false),
        (vec![fork.clone(), map(parent), plugin.clone()], false),
        (vec![map(parent), fork.clone(), exec.clone(), map(PID)], true),
        (vec![plugin, map(parent), fork], true),
        (vec![map(PID), ProcessEvent::Fork { parent: PID, child: Pid(2) }, exec], true),
    ] {
        let mut told: Vec<_> = (1..).map(PerfTime).zip(events).collect();
        for _ in 0..20 {
            let mut symbolizer = library.unmapped();
            told.iter().for_each(|(time, event)| symbolizer.record(*time, event.clone()));
            assert_eq!(library.describe(&mut symbolizer) == complete(), is_mapped, "{told:?}");
            rng.shuffle(&mut told);
        }
    }
}

#[test]
fn remapping_part_of_a_library_leaves_the_rest_its_names() {
    let library = Fixture::build(C);
    let (whole, pair) = (library.mapping(), library.address("store_pair"));
    // `mprotect` tells of the part alone, and so does a move to anonymous huge pages.
    for path in ["/lib.so", "//anon"] {
        for skip in [0, 4, library.address("hit").va + 1 - whole.start, whole.len - 1] {
            let (start, offset) = (whole.start + skip, whole.offset + skip);
            let part = Mapping { start, offset, len: 1, path: path.into(), ..whole.clone() };
            let mut symbolizer = library.recorded(None);
            symbolizer.record(PerfTime(0), ProcessEvent::Map(part));
            assert_eq!(library.describe(&mut symbolizer), complete(), "{path} at {skip}");
            assert_eq!(symbolizer.measure(&[pair])[&pair].width, Some(Width::Bytes(16)));
        }
    }
}

#[test]
fn an_executable_page_of_data_hides_no_variables() {
    let library = Fixture::build(C);
    let (text, start) = (library.mapping(), library.address("stats").va - 16);
    // Where code comes first in a file, as on arm64, the loader first maps it across the image.
    for len in [text.len, 1 << 20] {
        for path in ["/lib.so", "//anon"] {
            let page =
                Mapping { start, len: 8, offset: 1 << 20, path: path.into(), ..text.clone() };
            let mut symbolizer = library.unmapped();
            for mapping in [Mapping { len, ..text.clone() }, page] {
                symbolizer.record(PerfTime(0), ProcessEvent::Map(mapping));
            }
            assert_eq!(library.describe(&mut symbolizer), complete(), "{path} after {len}");
        }
    }
}

#[test]
fn too_many_processes_leave_a_note_and_the_first_ones_their_names() {
    let library = Fixture::build(C);
    let mut symbolizer = library.recorded(None);
    for child in (1 << 16..).take(History::MAX_PROCESSES).map(Pid) {
        symbolizer.record(PerfTime(1), ProcessEvent::Fork { parent: PID, child });
    }
    let (names, notes) = library.describe(&mut symbolizer);
    assert!(names == complete().0 && notes.contains("more processes"), "{names} {notes}");
}

#[test]
fn a_library_is_forgotten_once_another_is_loaded_over_it() {
    let library = Fixture::build(C);
    let whole = library.mapping();
    for other in [
        Mapping { path: "/other.so".into(), ..whole.clone() },
        Mapping { path: "/other.so".into(), len: 4, ..whole.clone() },
        Mapping { start: whole.start - 4, len: 8, ..whole.clone() },
    ] {
        let mut symbolizer = library.recorded(None);
        assert_eq!(library.describe(&mut symbolizer), complete());
        symbolizer.record(PerfTime(0), ProcessEvent::Map(other.clone()));
        let (names, _) = library.describe(&mut symbolizer);
        assert!(!names.contains("hit"), "{names} under {other:?}");
    }
}

#[test]
fn only_further_files_use_up_the_room_for_mappings() {
    let library = Fixture::build(C);
    let crowded = |path: &str, step: u64, count: usize| {
        let mut symbolizer = library.unmapped();
        let page = |n| Mapping { start: n * step, len: 1, path: path.into(), ..library.mapping() };
        let mappings = (0..count as u64).map(page).chain([library.mapping()]);
        mappings.for_each(|mapping| symbolizer.record(PerfTime(0), ProcessEvent::Map(mapping)));
        library.describe(&mut symbolizer)
    };
    assert_eq!(crowded("//anon", 4096, History::MAX_REGIONS), complete());
    assert_eq!(crowded("/plugin.so", 0, History::MAX_REGIONS), complete());
    let (names, notes) = crowded("/plugin.so", 4096, Process::MAX_REGIONS);
    assert!(names.is_empty() && notes.contains("more mappings than are kept"), "{names} {notes}");
}

#[test]
fn a_recorded_kernel_is_found_in_vmlinux_wherever_it_was_loaded() {
    const KERNEL: u64 = 0xffff_8000_1234_0000;
    let kernel = Fixture::build(C);
    fs::rename(kernel.path(), kernel.root.path().join("vmlinux")).unwrap();
    let loaded = |symbol| Address::new(None, kernel.address(symbol).va - BASE + KERNEL);
    let (path, offset) = ("[kernel.kallsyms]grid".into(), loaded("grid").va);

    let mut symbolizer = kernel.recorded(None);
    symbolizer.record(
        PerfTime(0),
        ProcessEvent::Map(Mapping { pid: None, path, offset, ..kernel.mapping() }),
    );
    let names = symbolizer.resolve(&[loaded("hit")], &[loaded("stats")]);
    assert_eq!(statement(&names, loaded("hit")), "hit counters.c:7");
    assert_eq!(names.data[&loaded("stats")].to_string(), "stats.hits");
}
