//! The `deploy` stage of `cargo xtask test`: builds the packages, and hands them to deploy/tests
//! with the programs that those drive. The programs are unpacked in private, so no service starts.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{build, manifests};
use crate::tools::{self, Arch, Dependencies, debian};

pub fn run(sh: &Shell) -> Result<()> {
    manifests::check_fresh(sh)?;

    let scratch = sh.create_temp_dir()?;
    let [dist, again] = ["dist", "again"].map(|name| scratch.path().join(name));
    for out in [&dist, &again] {
        build(sh, &[Arch::Arm64, Arch::Amd64], out)?;
    }
    let sums = sh.read_file(dist.join("SHA256SUMS"))?;
    ensure!(sums == sh.read_file(again.join("SHA256SUMS"))?, "packing twice gave other bytes");

    let from_debian = |name| debian::program(sh, name, name);
    let from_conda = |package, name| {
        tools::conda(sh, package, Dependencies::Without).map(|prefix| prefix.join("bin").join(name))
    };
    cmd!(sh, "cargo test --locked --package spe-deploy-tests")
        .env("SPE_TEST_DIST", dist)
        .env("SPE_TEST_ALERTMANAGER", from_debian("prometheus-alertmanager")?)
        .env("SPE_TEST_ETCD", from_conda("etcd", "etcd")?)
        .env("SPE_TEST_HELM", manifests::helm(sh)?)
        .env("SPE_TEST_KUBE_APISERVER", from_conda("kubernetes-server=1.34", "kube-apiserver")?)
        .env("SPE_TEST_KUBECTL", from_conda("kubernetes-client=1.34", "kubectl")?)
        .env("SPE_TEST_PROMETHEUS", from_debian("prometheus")?)
        .env("SPE_TEST_PROMTOOL", tools::promtool(sh)?)
        .env("SPE_TEST_SYSTEMD_ANALYZE", systemd_analyze(sh)?)
        .run()?;
    Ok(())
}

/// It needs systemd's own libraries and units around it, so it cannot run unpacked.
fn systemd_analyze(sh: &Shell) -> Result<&'static str> {
    debian::install(sh, &["systemd"])?;
    Ok("systemd-analyze")
}
