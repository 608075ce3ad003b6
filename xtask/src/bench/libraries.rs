//! What it costs to name contention in Debian's arm64 builds of some large libraries.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use serde_json::Value;
use spe_sim::{Host, PerfData, Record, Session, TEXT, hip12};
use xshell::{Shell, cmd};

use super::cost::Cost;
use super::procfs::dwarf_bytes;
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
const LINES: usize = 8;
const THREADS: [u32; 2] = [0, 1];

pub fn run(sh: &Shell, agent: &Path) -> Result<()> {
    println!("\n`report` on {LINES} falsely shared variables of a library: the cost of the names");
    let empty = tempfile::tempdir()?;
    for (path, packages @ [name, _]) in LIBRARIES {
        let root = debian::unpack(sh, SUITE, Arch::Arm64, &packages, Dependencies::Without)?;
        let (library, recording) = (Library::read(&root, path)?, super::recording(name)?);
        library.record(path, File::create(&recording)?)?;

        let report =
            |root: &Path| cmd!(sh, "{agent} report --format=json --symfs {root} {recording}");
        let cost = |root| Cost::of(&report(root).into(), 3);
        let (with, without) = (cost(&root)?, cost(empty.path())?);
        let named = with_source_lines(&serde_json::from_str(&report(&root).read()?)?)?;
        println!(
            "  {name}, with {} MiB of .debug_info: {:.2} s and {:.1} MiB, for {named} lines of source",
            library.dwarf_bytes >> 20,
            with.seconds - without.seconds,
            with.peak_mib - without.peak_mib,
        );
    }
    Ok(())
}

/// How many accesses in a whole report have one.
fn with_source_lines(report: &Value) -> Result<usize> {
    fn all(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    ensure!(all(&report["notes"]).next().is_none(), "the report lacks names: {}", report["notes"]);
    let named = all(&report["lines"]).filter(|line| line["variable"].is_string()).count();
    ensure!(named == LINES, "{named} of {LINES} variables are named");
    let accesses = all(&report["lines"]).flat_map(|line| all(&line["accesses"]));
    Ok(accesses.filter(|access| access["line"].is_u64()).count())
}

/// Addresses from all over a library, which lies in memory as it does in its file.
struct Library {
    code_end: u64,
    dwarf_bytes: u64,
    /// Those of 8-byte loads and of such stores, one for each thread on each line.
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
            let all = code.clone().filter(|(_, word)| word & OPCODE == opcode).map(|(pc, _)| pc);
            spread(&Vec::from_iter(all), LINES * THREADS.len())
        });

        let id = elf.build_id()?.context("the library has no build id")?;
        let id = String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
        let debug = format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]);
        let debug_bytes = fs::read(root.join(debug))?;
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
            dwarf_bytes: dwarf_bytes(&debug_bytes)?,
            accesses,
            variables: spread(&variables, LINES),
        })
    }

    /// Each thread has a CPU, and keeps updating its own word of each variable.
    fn record(&self, path: &str, out: File) -> Result<()> {
        const PID: u32 = 1000;
        const READ_AND_EXECUTE: u32 = 5;
        let mut file = PerfData::new(BufWriter::new(out), Session::hip12(THREADS.len()))?;
        file.mapping(0, PID, [TEXT, self.code_end, 0], READ_AND_EXECUTE, path)?;
        for thread in THREADS {
            file.thread(PID, PID + thread, b"server")?;
            let mut trace = Vec::new();
            for (turn, line) in (0..100 * LINES).map(|turn| (turn as u64, turn % LINES)) {
                let va = TEXT + self.variables[line] + 8 * u64::from(thread);
                let own = line * THREADS.len() + thread as usize;
                let [load, store] = self.accesses.each_ref().map(|pcs| TEXT + pcs[own]);
                let load = Record::load(load, va, hip12::PEER_CPU_HITM, 100);
                let time = Host::EPOCH + 1000 * turn + 100 * u64::from(thread);
                for record in [load, Record::store(store, va)] {
                    Record { context: Some(PID + thread), ..record.at(time) }.encode(&mut trace);
                }
            }
            file.trace(thread, &trace)?;
        }
        file.finish()?.into_inner()?;
        Ok(())
    }
}

/// So many of `all`, at even distances.
fn spread(all: &[u64], count: usize) -> Vec<u64> {
    (0..count).map(|n| all[(2 * n + 1) * all.len() / (2 * count)]).collect()
}
