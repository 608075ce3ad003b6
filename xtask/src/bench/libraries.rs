//! What it costs to name contention in Debian's arm64 builds of some large libraries.

use std::fs::{self, File};
use std::io::BufWriter;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use serde_json::Value;
use spe_sim::{Host, PerfData, Record, Session, Switch, TEXT, hip12};
use xshell::{Shell, cmd};

use super::cost::Cost;
use super::procfs::dwarf_bytes;
use super::running::Running;
use crate::tools::{Arch, Dependencies, debian};

const SUITE: &str = "bookworm";
/// A library, its package, and the package of its debug file.
const LIBRARIES: [(&str, [&str; 2]); 3] = [
    ("/lib/aarch64-linux-gnu/libc.so.6", ["libc6", "libc6-dbg"]),
    ("/usr/lib/aarch64-linux-gnu/ceph/libceph-common.so.2", ["librados2", "librados2-dbg"]),
    (
        "/usr/lib/jvm/java-17-openjdk-arm64/lib/server/libjvm.so",
        ["openjdk-17-jre-headless", "openjdk-17-dbg"],
    ),
];
/// The variables that the first cgroup falsely shares.
const LINES: usize = 8;
/// After it, so many cgroups have one line each on the heap, and as many one in a variable.
const LATER: usize = 16;
const THREADS: [u32; 2] = [0, 1];

pub fn run(sh: &Shell, agent: &Path) -> Result<()> {
    println!("\n`report` on {LINES} falsely shared variables of a library: the cost of the names");
    debian::install(sh, &["binutils-aarch64-linux-gnu"])?;
    for (path, packages @ [name, _]) in LIBRARIES {
        let root = debian::unpack(sh, SUITE, Arch::Arm64, &packages, Dependencies::Without)?;
        let (library, recording) = (Library::read(&root, path)?, super::recording(name)?);
        library.record(path, File::create(&recording)?)?;
        println!("  {name}, with {} MiB of .debug_info", library.dwarf_bytes >> 20);
        measure(sh, agent, &recording, "zlib", &root)?;

        // One frame for each section is what costs most.
        let (copy, debug) =
            (tempfile::tempdir_in(crate::root().join("target"))?, &library.debug_file);
        let _cwd = sh.push_dir(&root);
        let (relative, copy) = (&path[1..], copy.path());
        cmd!(sh, "cp --parents {relative} {debug} {copy}").quiet().run()?;
        for flag in ["--decompress-debug-sections", "--compress-debug-sections=zstd"] {
            cmd!(sh, "aarch64-linux-gnu-objcopy {flag} {copy}/{debug}").quiet().run()?;
        }
        measure(sh, agent, &recording, "zstd", copy)?;
    }
    Ok(())
}

fn measure(sh: &Shell, agent: &Path, recording: &Path, format: &str, root: &Path) -> Result<()> {
    let empty = tempfile::tempdir()?;
    let report = |root: &Path| {
        cmd!(sh, "{agent} report --format=json --cgroup=/0 --symfs {root} {recording}")
    };
    let cost = |root| Cost::of(&report(root).into(), 3);
    let (with, without) = (cost(root)?, cost(empty.path())?);
    let named = with_source_lines(&report(root).read()?, LINES)?;
    println!(
        "    {format}: {:.2} s and {:.1} MiB, for {named} lines of source",
        with.seconds - without.seconds,
        with.peak_mib - without.peak_mib,
    );
    let replay = Running::start(cmd!(sh, "{agent} replay --symfs {root} {recording}").into())?;
    let [heap, variable] = later_passes(sh, agent, &replay)?;
    println!("      each further line: {heap:.0} ms on the heap, {variable:.0} ms in a variable");
    Ok(())
}

/// The mean CPU time of a report on one more cgroup, in milliseconds, for either kind of line.
fn later_passes(sh: &Shell, agent: &Path, replay: &Running) -> Result<[f64; 2]> {
    let socket = replay.socket();
    let mean = |cgroups: Range<usize>, variables| -> Result<f64> {
        let spent = || replay.cpu_seconds().map(|[user, system]| user + system);
        let before = spent()?;
        for cgroup in cgroups.clone().map(|n| format!("--cgroup=/{n}")) {
            let report =
                cmd!(sh, "{agent} report --format=json {cgroup} --control.socket {socket}");
            ensure!(with_source_lines(&report.read()?, variables)? > 0, "{cgroup} lacks lines");
        }
        Ok(1e3 * (spent()? - before) / cgroups.len() as f64)
    };
    mean(0..1, LINES)?;
    Ok([mean(1..1 + LATER, 0)?, mean(1 + LATER..1 + 2 * LATER, 1)?])
}

/// How many accesses in a whole report have one.
fn with_source_lines(report: &str, variables: usize) -> Result<usize> {
    fn all(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let report: Value = serde_json::from_str(report)?;
    ensure!(all(&report["notes"]).next().is_none(), "the report lacks names: {}", report["notes"]);
    let named = all(&report["lines"]).filter(|line| line["variable"].is_string()).count();
    ensure!(named == variables, "{named} of {variables} variables are named");
    let accesses = all(&report["lines"]).flat_map(|line| all(&line["accesses"]));
    Ok(accesses.filter(|access| access["line"].is_u64()).count())
}

/// Addresses from all over a library, which lies in memory as it does in its file.
struct Library {
    code_end: u64,
    /// Within its root.
    debug_file: String,
    dwarf_bytes: u64,
    /// Those of its 8-byte loads, and of such stores.
    accesses: [Vec<u64>; 2],
    /// Each has a word for each thread within its first line.
    variables: Vec<u64>,
}

impl Library {
    fn read(root: &Path, path: &str) -> Result<Self> {
        const OPCODE: u32 = 0xffc0_0000;
        const LDR_AND_STR: [u32; 2] = [0xf940_0000, 0xf900_0000];
        const PAIR: u64 = 8 * THREADS.len() as u64;

        let bytes = fs::read(root.join(&path[1..]))?;
        let elf = object::File::parse(&*bytes)?;
        let text = elf.section_by_name(".text").context("the library has no code")?;
        let words = text.data()?.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let code = (text.address()..).step_by(4).zip(words);
        let accesses = LDR_AND_STR.map(|opcode| {
            code.clone().filter(|(_, word)| word & OPCODE == opcode).map(|(pc, _)| pc).collect()
        });

        let id = elf.build_id()?.context("the library has no build id")?;
        let id = String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
        let debug_file = format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]);
        let debug_bytes = fs::read(root.join(&debug_file))?;
        let debug = object::File::parse(&*debug_bytes)?;
        let bss = debug.section_by_name(".bss").map(|it| it.index());
        let variables = debug.symbols().filter(|it| {
            (it.kind(), it.section_index()) == (SymbolKind::Data, bss)
                && it.size() >= PAIR
                && it.address().is_multiple_of(PAIR)
        });
        let mut variables = Vec::from_iter(variables.map(|it| it.address()));
        variables.sort_unstable();
        Ok(Self {
            code_end: text.address() + text.size(),
            debug_file,
            dwarf_bytes: dwarf_bytes(&debug_bytes)?,
            accesses,
            variables,
        })
    }

    /// So many lines from all over it.
    fn lines(&self, count: usize, batch: usize) -> Vec<Line> {
        let [loads, stores] =
            self.accesses.each_ref().map(|pcs| spread(pcs, count * THREADS.len(), batch));
        let line = |(n, address)| {
            let code = THREADS.map(|thread| n * THREADS.len() + thread as usize);
            Line { address, code: code.map(|own| [loads[own], stores[own]]) }
        };
        spread(&self.variables, count, batch).into_iter().enumerate().map(line).collect()
    }

    /// Each cgroup's process runs in turn. Each of its threads has a CPU, and keeps updating its own
    /// word of each line.
    fn record(&self, path: &str, out: File) -> Result<()> {
        const READ_AND_EXECUTE: u32 = 5;
        const HEAP: u64 = 1 << 32;
        const TURN: u64 = 1_000_000;
        let on_heap = self.lines(LATER, 1).into_iter().map(|line| Line { address: HEAP, ..line });
        let later = on_heap.chain(self.lines(LATER, 2)).map(|line| vec![line]);

        let mut file = PerfData::new(BufWriter::new(out), Session::hip12(THREADS.len()))?;
        for (n, lines) in (0..).zip([self.lines(LINES, 0)].into_iter().chain(later)) {
            let (pid, cgroup, start) = (1000 + 10 * n as u32, 100 + n, Host::EPOCH + TURN * n);
            file.cgroup(cgroup, format!("/{n}").as_bytes())?;
            file.mapping(0, pid, [TEXT, self.code_end, 0], READ_AND_EXECUTE, path)?;
            for thread in THREADS {
                let (tid, mut trace) = (pid + thread, Vec::new());
                for (step, line) in (1..).zip(lines.iter().cycle().take(100 * lines.len())) {
                    let va = TEXT + line.address + 8 * u64::from(thread);
                    let [load, store] = line.code[thread as usize].map(|pc| TEXT + pc);
                    let time = start + 1000 * step + 100 * u64::from(thread);
                    let load = Record::load(load, va, hip12::PEER_CPU_HITM, 100);
                    for record in [load, Record::store(store, va)] {
                        record.at(time).encode(&mut trace);
                    }
                }
                let (time, from, to) = (start + TURN, (pid, tid), (pid + 10, tid + 10));
                file.switch(thread, &Switch { time, from, cgroup, comm: "server", to })?;
                file.trace(thread, &trace)?;
            }
        }
        file.finish()?.into_inner()?;
        Ok(())
    }
}

struct Line {
    address: u64,
    /// Each thread's load and store.
    code: [[u64; 2]; THREADS.len()],
}

/// So many of `all`, at even distances. Each of three batches has others.
fn spread(all: &[u64], count: usize, batch: usize) -> Vec<u64> {
    (0..count).map(|n| all[(4 * n + [2, 1, 3][batch]) * all.len() / (4 * count)]).collect()
}
