//! A procfs for a simulated host, so that the agent has processes and binaries to read.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use spe_sim::{Host, TEXT};
use xshell::{Shell, cmd};

/// Gives each container that contends a process, and a copy of a program that is all its own.
/// Returns how many there are.
pub fn write(sh: &Shell, host: &Host, procfs: &Path) -> Result<usize> {
    let (program, offset, len) = program(sh)?;
    let text = format!("{TEXT:x}-{:x}", TEXT + len);
    let mut maps = format!("{text} r-xp {offset:08x} 00:2a 1 /app\n");
    for n in 0..300u64 {
        let start = 0xffff_9000_0000 + (n << 16);
        let rest = match n % 10 {
            0 => format!("r-xp 00000000 00:2a {n} /usr/lib/aarch64-linux-gnu/lib{n}.so.1"),
            _ => "rw-p 00000000 00:00 0".into(),
        };
        writeln!(maps, "{start:x}-{:x} {rest}", start + (1 << 16))?;
    }

    let status = sh.read_file("/proc/self/status")?;
    let contenders = host.threads.iter().filter(|thread| !thread.behaviour.lines.is_empty());
    let pids = BTreeSet::from_iter(contenders.map(|thread| host.containers[thread.container].pid));
    for pid in &pids {
        let folder = procfs.join(pid.to_string());
        sh.write_file(folder.join("root/app"), &program)?;
        sh.write_file(folder.join("maps"), &maps)?;
        sh.write_file(folder.join("status"), &status)?;
        symlink("/app", sh.create_dir(folder.join("map_files"))?.join(&text))?;
    }
    Ok(pids.len())
}

/// An empty Rust program, with the standard library's symbols and DWARF, and the offset and length
/// of its code. It is labelled arm64, and all of that code is overwritten with 8-byte loads.
fn program(sh: &Shell) -> Result<(Vec<u8>, u64, u64)> {
    const MACHINE: std::ops::Range<usize> = 18..20;
    const LDR_X0_X0: u32 = 0xf940_0000;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app");
    cmd!(sh, "rustc -g -o {path} -").stdin("fn main() {}").quiet().run()?;
    let mut bytes = fs::read(path)?;
    let text = object::File::parse(&*bytes)?.section_by_name(".text").map(|it| it.file_range());
    let (offset, len) = text.flatten().context("the program has no code")?;
    bytes[MACHINE].copy_from_slice(&object::elf::EM_AARCH64.to_le_bytes());
    bytes[offset as usize..][..len as usize].as_chunks_mut().0.fill(LDR_X0_X0.to_le_bytes());
    Ok((bytes, offset, len))
}
