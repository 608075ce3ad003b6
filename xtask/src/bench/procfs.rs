//! A procfs for a simulated host, so that the agent has processes and binaries to read.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};
use spe_sim::{Host, TEXT};
use xshell::{Shell, cmd};

/// One program in so many has a server's amount of DWARF.
const LARGE_EVERY: usize = 50;
const LARGE_BYTES: u64 = 200 << 20;

/// Gives each container that contends a process, and a copy of a program that is all its own.
/// Returns how many there are.
pub fn write(sh: &Shell, host: &Host, procfs: &Path) -> Result<usize> {
    let (small, large) = (Program::build(sh, 0)?, Program::build(sh, LARGE_BYTES)?);
    let status = sh.read_file("/proc/self/status")?;
    let contenders = host.threads.iter().filter(|thread| !thread.behaviour.lines.is_empty());
    let pids = BTreeSet::from_iter(contenders.map(|thread| host.containers[thread.container].pid));
    for (n, pid) in pids.iter().enumerate() {
        let program = if n % LARGE_EVERY == 0 { &large } else { &small };
        let folder = procfs.join(pid.to_string());
        sh.write_file(folder.join("root/app"), &program.bytes)?;
        sh.write_file(folder.join("maps"), program.maps()?)?;
        sh.write_file(folder.join("status"), &status)?;
        symlink("/app", sh.create_dir(folder.join("map_files"))?.join(program.text()))?;
    }
    Ok(pids.len())
}

/// An empty Rust program, with the standard library's symbols and DWARF. It is labelled arm64, and
/// all of its code is overwritten with 8-byte loads.
struct Program {
    bytes: Vec<u8>,
    code_offset: u64,
    code_len: u64,
}

impl Program {
    /// With `bulk` bytes of DWARF more, it is compressed, which costs the agent most.
    fn build(sh: &Shell, bulk: u64) -> Result<Self> {
        const MACHINE: std::ops::Range<usize> = 18..20;
        const LDR_X0_X0: u32 = 0xf940_0000;
        let folder = tempfile::tempdir()?;
        let (path, mut args) = (folder.path().join("app"), Vec::new());
        if bulk > 0 {
            let unit = folder.path().join("unit.o");
            let half = vec![&unit; bulk.div_ceil(2 * unit_of_types(sh, &unit)?) as usize];
            // A library is linked before the standard one, which has the code, and an argument after.
            let (library, folder) = (folder.path().join("libhalf.a"), folder.path().display());
            args.extend(half.iter().map(|unit| format!("-Clink-arg={}", unit.display())));
            cmd!(sh, "ar -qc {library} {half...}").quiet().run()?;
            args.extend([format!("-L{folder}"), "-lstatic:+whole-archive=half".into()]);
            args.push("-Clink-arg=-Wl,--no-gc-sections,--compress-debug-sections=zlib".into());
        }
        cmd!(sh, "rustc -g -o {path} {args...} -").stdin("fn main() {}").quiet().run()?;
        let mut bytes = fs::read(path)?;
        ensure!(dwarf_bytes(&bytes)? > bulk, "the linker has dropped some DWARF");
        let text = object::File::parse(&*bytes)?.section_by_name(".text").map(|it| it.file_range());
        let (code_offset, code_len) = text.flatten().context("the program has no code")?;
        bytes[MACHINE].copy_from_slice(&object::elf::EM_AARCH64.to_le_bytes());
        let code = &mut bytes[code_offset as usize..][..code_len as usize];
        code.as_chunks_mut().0.fill(LDR_X0_X0.to_le_bytes());
        Ok(Self { bytes, code_offset, code_len })
    }

    fn text(&self) -> String {
        format!("{TEXT:x}-{:x}", TEXT + self.code_len)
    }

    fn maps(&self) -> Result<String> {
        let mut maps = format!("{} r-xp {:08x} 00:2a 1 /app\n", self.text(), self.code_offset);
        for n in 0..300u64 {
            let start = 0xffff_9000_0000 + (n << 16);
            let rest = match n % 10 {
                0 => format!("r-xp 00000000 00:2a {n} /usr/lib/aarch64-linux-gnu/lib{n}.so.1"),
                _ => "rw-p 00000000 00:00 0".into(),
            };
            writeln!(maps, "{start:x}-{:x} {rest}", start + (1 << 16))?;
        }
        Ok(maps)
    }
}

/// Compiles an object that only describes structs, and returns the size of its DWARF.
fn unit_of_types(sh: &Shell, path: &Path) -> Result<u64> {
    let source: String = (0..2000)
        .map(|n| format!("struct type{n} {{ long a, b, c; char d[{n} + 1]; }};\n"))
        .collect();
    let compile = cmd!(sh, "cc -g -fno-eliminate-unused-debug-types -c -x c -o {path} -");
    compile.stdin(source).quiet().run()?;
    dwarf_bytes(&fs::read(path)?)
}

pub fn dwarf_bytes(elf: &[u8]) -> Result<u64> {
    let elf = object::File::parse(elf)?;
    let entries = elf.section_by_name(".debug_info").context("there is no DWARF")?;
    Ok(entries.compressed_file_range()?.uncompressed_size)
}
