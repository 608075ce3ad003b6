//! The eBPF object. It is committed, so that the agent builds with stable Rust alone.

use anyhow::{Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use xshell::{Cmd, Shell, cmd};

use crate::tools::{Arch, rust};

const COMMITTED: &str = "spe-user/src/source/live/hooks.bpf.o";
const TARGET: &str = "bpfel-unknown-none";

pub fn update(sh: &Shell) -> Result<()> {
    sh.write_file(COMMITTED, build(sh)?)?;
    println!("{}", costs(sh)?);
    Ok(())
}

/// What the hooks cost, in the terms that can be known without real hardware: each program's
/// instructions as the kernel counts them, and the bytes sent for a switch.
pub fn costs(sh: &Shell) -> Result<String> {
    let bytes = sh.read_binary_file(COMMITTED)?;
    let file = object::File::parse(&*bytes)?;
    let mut lines = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let Some(section) = symbol.section_index() else { continue };
        // Each program has a section for its kind, and `.text` holds the compiler's own functions.
        if file.section_by_index(section)?.name()? != ".text" {
            lines.push(format!("{}: {} eBPF instructions", symbol.name()?, symbol.size() / 8));
        }
    }
    lines.push(format!("a switch: {} bytes", spe_common::BYTES_PER_SWITCH));
    Ok(lines.join("\n"))
}

pub fn check_fresh(sh: &Shell) -> Result<()> {
    let is_fresh = build(sh)? == sh.read_binary_file(COMMITTED)?;
    ensure!(is_fresh, "{COMMITTED} is stale: run `cargo xtask build-ebpf` and commit it");
    Ok(())
}

pub fn clippy(sh: &Shell) -> Result<()> {
    Ok(cargo(sh, "clippy")?.args(["--", "-D", "warnings"]).run()?)
}

fn build(sh: &Shell) -> Result<Vec<u8>> {
    cargo(sh, "build")?.run()?;
    let sysroot = rust::sysroot(sh)?;
    let objcopy = sysroot.join("lib/rustlib").join(Arch::HOST.triple()).join("bin/rust-objcopy");
    let built = format!("target/ebpf/{TARGET}/release/spe-ebpf");
    // DWARF was needed only to derive the BTF, which stays.
    let strip = cmd!(sh, "{objcopy} --strip-debug {built} {built}.o");
    strip.env("LD_LIBRARY_PATH", sysroot.join("lib")).quiet().run()?;
    Ok(sh.read_binary_file(format!("{built}.o"))?)
}

fn cargo<'a>(sh: &'a Shell, verb: &str) -> Result<Cmd<'a>> {
    // The programs read no registers, so the object serves every little-endian architecture.
    let mut flags = vec![
        r#"--cfg=bpf_target_arch="aarch64""#.to_owned(),
        "-Cdebuginfo=2".to_owned(),
        "-Clink-arg=--btf".to_owned(),
        format!("-Clinker={}", rust::bpf_linker(sh)?.display()),
    ];
    flags.extend(rust::anonymous_paths(sh, Some(rust::sysroot(sh)?))?);

    Ok(rust::pinned_cargo(sh, verb)?
        .args(["--release", "--package", "spe-ebpf", "--target", TARGET, "-Zbuild-std=core"])
        .args(["--target-dir", "target/ebpf"])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))
}
