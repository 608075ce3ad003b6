//! Rust for other targets. Their standard libraries are built from source, which needs no nightly
//! toolchain and no download for each target.

use std::env;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::{Arch, Dependencies, conda, gcc, once, which};

/// The release that builds the committed eBPF object. Any other would give other bytes.
const RUST: &str = "1.95.0";
/// The LLVM inside that release.
const LLVM_FEATURE: &str = "llvm-22";
const BPF_LINKER: &str = "0.13.0";

/// The root of a toolchain of the pinned release that has the standard library's source.
pub fn sysroot(sh: &Shell) -> Result<PathBuf> {
    let folder = once(&format!("rust-{RUST}"), |folder| {
        let is_pinned = cmd!(sh, "rustc --version").read()?.split(' ').nth(1) == Some(RUST);
        let with_conda = is_pinned && which("micromamba").is_some();
        if !with_conda {
            cmd!(sh, "rustup toolchain install {RUST} --profile minimal -c rust-src -c clippy")
                .run()?;
        }
        let toolchain = (!with_conda).then(|| format!("+{RUST}"));
        let from = cmd!(sh, "rustc {toolchain...} --print sysroot").read()?;
        cmd!(sh, "cp -a {from}/bin {from}/lib {folder}").run()?;
        if with_conda {
            let source = conda(sh, &format!("rust-src={RUST}"), Dependencies::Without)?;
            cmd!(sh, "cp -a {source}/lib/rustlib/src {folder}/lib/rustlib").run()?;
        }
        Ok(())
    });
    folder.with_context(|| format!("cannot get Rust {RUST} with its rust-src component"))
}

/// bpf-linker, linked against rustc's own LLVM so that it can read rustc's bitcode.
pub fn bpf_linker(sh: &Shell) -> Result<PathBuf> {
    let libraries = sysroot(sh)?.join("lib");
    let prefix = once(&format!("bpf-linker-{BPF_LINKER}-rust-{RUST}"), |prefix| {
        let mut files = sh.read_dir(&libraries)?.into_iter();
        let llvm = files.find(|file| file.to_string_lossy().contains("/libLLVM.so."));
        let llvm = llvm.context("this rustc has no shared LLVM")?;
        let links = sh.create_dir(prefix.join("lib"))?;
        symlink(&llvm, links.join(llvm.strip_prefix(&libraries)?))?;
        symlink(&llvm, links.join("libLLVM.so"))?;
        cmd!(sh, "cargo install bpf-linker --version {BPF_LINKER} --locked --root {prefix}")
            .args(["--no-default-features", "--features", LLVM_FEATURE])
            // LLVM does its work, so optimising it would only take time.
            .args(["--debug", "--config", "profile.dev.debug=false"])
            .env("LLVM_PREFIX", prefix)
            .run()?;
        Ok(())
    })?;
    Ok(prefix.join("bin/bpf-linker"))
}

/// `cargo VERB` from the pinned toolchain, able to build the standard library.
pub fn pinned_cargo<'a>(sh: &'a Shell, verb: &str) -> Result<Cmd<'a>> {
    let sysroot = sysroot(sh)?;
    let path = format!("{}/bin:{}", sysroot.display(), sh.var("PATH")?);
    let cargo = sh.cmd(sysroot.join("bin/cargo")).arg(verb).env("PATH", path);
    // rustc finds its sysroot through the library that it loads, and rustup has set this path.
    let cargo = cargo.env("LD_LIBRARY_PATH", sysroot.join("lib"));
    Ok(cargo.env("RUSTUP_TOOLCHAIN", sysroot).env("RUSTC_BOOTSTRAP", "1"))
}

/// `cargo VERB --release` for statically linked programs of `arch`.
pub fn static_cargo<'a>(sh: &'a Shell, verb: &str, arch: Arch) -> Result<Cmd<'a>> {
    let cargo = if arch == Arch::HOST {
        sh.cmd("cargo").arg(verb)
    } else {
        pinned_cargo(sh, verb)?
            // Every crate depends on these, so with `test` too, tests reuse what a build compiled.
            .arg("-Zbuild-std=std,panic_unwind,test")
            .env(target_variable(arch, "LINKER"), gcc(sh, arch)?)
    };
    let mut flags = anonymous_paths(sh, (arch != Arch::HOST).then(|| sysroot(sh)).transpose()?)?;
    flags.push("-Ctarget-feature=+crt-static".into());
    Ok(cargo
        .args(["--release", "--target", &arch.triple(), "--target-dir", target_dir(arch)])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))
}

/// In one folder, each toolchain would rebuild the other's build scripts, and all that needs them.
fn target_dir(arch: Arch) -> &'static str {
    if arch == Arch::HOST { "target" } else { "target/cross" }
}

/// Flags that keep this machine's folders out of what rustc writes.
pub fn anonymous_paths(sh: &Shell, sysroot: Option<PathBuf>) -> Result<Vec<String>> {
    let home = PathBuf::from(env::var_os("CARGO_HOME").context("run xtask through cargo")?);
    let registries = sh.read_dir(home.join("registry/src"))?.into_iter();
    let places = [(crate::root().to_owned(), ".")]
        .into_iter()
        .chain(sysroot.map(|sysroot| (sysroot, "/rust")))
        .chain(registries.map(|registry| (registry, "/cargo")));
    Ok(places.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())).collect())
}

/// The variable that holds one of cargo's settings for a target.
pub fn target_variable(arch: Arch, setting: &str) -> String {
    format!("CARGO_TARGET_{}_{setting}", arch.triple().to_uppercase().replace('-', "_"))
}

/// Builds a static release binary of a workspace package, and returns its path.
pub fn static_binary(sh: &Shell, arch: Arch, package: &str, binary: &str) -> Result<PathBuf> {
    // Selecting the agent too gives shared crates its features, so they are not built again.
    let selection = ["--package", "spe-user", "--package", package, "--bin", binary];
    static_cargo(sh, "build", arch)?.args(selection).run()?;
    Ok(crate::root().join(target_dir(arch)).join(arch.triple()).join("release").join(binary))
}

/// Builds a static release `spe-exporter`, and returns its path.
pub fn agent(sh: &Shell, arch: Arch) -> Result<PathBuf> {
    static_binary(sh, arch, "spe-user", "spe-exporter")
}
