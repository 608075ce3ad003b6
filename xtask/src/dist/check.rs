//! The `deploy` stage of `cargo xtask test`: builds the packages, and hands them to deploy/tests
//! with the programs that those drive. The programs are unpacked in private, so no service starts.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{build, manifests};
use crate::tools::{self, Arch, Dependencies, debian};

pub fn run(sh: &Shell) -> Result<()> {
    manifests::check_fresh(sh)?;

    let scratch = sh.create_temp_dir()?;
    let dist = match env::var_os("SPE_TEST_DIST") {
        Some(folder) => path::absolute(folder)?,
        None => build_twice(sh, scratch.path())?,
    };

    let from_conda = |package, name| {
        tools::conda(sh, package, Dependencies::Without).map(|prefix| prefix.join("bin").join(name))
    };
    // Selecting the whole workspace gives the crates the features that other stages built them with.
    cmd!(sh, "cargo test --locked --workspace --exclude spe-ebpf --test deploy")
        .envs(tools::emulator(sh, Arch::Arm64)?.map(|qemu| ("SPE_TEST_QEMU_AARCH64", qemu)))
        .env("SPE_TEST_DIST", dist)
        .env("SPE_TEST_ALERTMANAGER", alertmanager(sh)?)
        .env("SPE_TEST_ETCD", from_conda("etcd", "etcd")?)
        .env("SPE_TEST_HELM", manifests::helm(sh)?)
        .env("SPE_TEST_KUBE_APISERVER", from_conda("kubernetes-server=1.34", "kube-apiserver")?)
        .env("SPE_TEST_KUBECTL", from_conda("kubernetes-client=1.34", "kubectl")?)
        .env("SPE_TEST_PROMETHEUS", debian::program(sh, "prometheus", "prometheus")?)
        .env("SPE_TEST_PROMTOOL", tools::promtool(sh)?)
        .env("SPE_TEST_SYSTEMD_ANALYZE", systemd_analyze(sh)?)
        .run()?;
    Ok(())
}

/// Packs only the arm64 agent, which the guests need too: another release build would take minutes.
fn build_twice(sh: &Shell, scratch: &Path) -> Result<PathBuf> {
    let [dist, again] = ["dist", "again"].map(|name| scratch.join(name));
    for out in [&dist, &again] {
        build(sh, &[Arch::Arm64], out)?;
    }
    let sums = sh.read_file(dist.join("SHA256SUMS"))?;
    ensure!(sums == sh.read_file(again.join("SHA256SUMS"))?, "packing twice gave other bytes");
    Ok(dist)
}

/// Debian's build has the folder of its templates compiled in, and installing it would start a
/// service. So a copy gets a relative path of the same length, and runs in the unpacked tree.
fn alertmanager(sh: &Shell) -> Result<PathBuf> {
    const PACKAGE: &str = "prometheus-alertmanager";
    const RELOCATE: &str =
        "s|/usr/share/prometheus/alertmanager|usr/share/prometheus//alertmanager|g";
    let root = debian::unpack(sh, debian::NEWEST, Arch::HOST, &[PACKAGE], Dependencies::With)?;
    let folder = tools::once("relocated-alertmanager", |folder| {
        let [copy, loader, script] = ["copy", "loader", PACKAGE].map(|name| folder.join(name));
        sh.copy_file(root.join("usr/bin").join(PACKAGE), &copy)?;
        cmd!(sh, "sed --in-place {RELOCATE} {copy}").env("LC_ALL", "C").quiet().run()?;
        debian::wrap(&copy, &root, &loader)?;
        let (root, loader) = (root.display(), loader.display());
        tools::write_script(&script, &format!("#!/bin/sh\ncd '{root}' && exec '{loader}' \"$@\"\n"))
    })?;
    Ok(folder.join(PACKAGE))
}

/// It needs systemd's own libraries and units around it, so it cannot run unpacked.
fn systemd_analyze(sh: &Shell) -> Result<&'static str> {
    debian::install(sh, &["systemd"])?;
    Ok("systemd-analyze")
}
