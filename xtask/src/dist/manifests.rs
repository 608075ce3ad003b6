//! `cargo xtask manifests`: the files under deploy/ that are made from others.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::NAME;
use crate::tools::{self, Dependencies};

pub const CHART: &str = "deploy/helm/spe-exporter";

/// Helm reads no file outside a chart, so the chart holds copies of these.
const COPIED: [(&str, &str); 2] =
    [("deploy/prometheus", "rules.yaml"), ("deploy/grafana", "dashboard.json")];

/// Each plain manifest, and the values that it is rendered with.
const MANIFESTS: [(&str, &[&str]); 2] = [
    ("spe-exporter.yaml", &[]),
    (
        "spe-exporter-with-operator.yaml",
        &["--set=podMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true"],
    ),
];

const PREAMBLE: &str = "\
# Made from the Helm chart by `cargo xtask manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: spe-exporter
  labels:
    # Stricter levels refuse host mounts and these capabilities. The pod is not `privileged`.
    pod-security.kubernetes.io/enforce: privileged
";

pub fn update(sh: &Shell) -> Result<()> {
    generate(sh, |path, text| Ok(sh.write_file(path, text)?))
}

pub fn check_fresh(sh: &Shell) -> Result<()> {
    generate(sh, |path, text| {
        ensure!(sh.read_file(path)? == text, "{path} is stale: run `cargo xtask manifests`");
        Ok(())
    })
}

pub fn helm(sh: &Shell) -> Result<PathBuf> {
    // Releases differ in the blank lines that they print.
    Ok(tools::conda(sh, "kubernetes-helm=4.2.0", Dependencies::Without)?.join("bin/helm"))
}

/// Yields the copies before rendering the manifests, which are made from them.
fn generate(sh: &Shell, each: impl Fn(&str, &str) -> Result<()>) -> Result<()> {
    for (folder, file) in COPIED {
        each(&format!("{CHART}/files/{file}"), &sh.read_file(format!("{folder}/{file}"))?)?;
    }
    let helm = helm(sh)?;
    for (file, values) in MANIFESTS {
        let objects = cmd!(sh, "{helm} template {NAME} {CHART} -n {NAME} {values...}").read()?;
        each(&format!("deploy/kubernetes/{file}"), &format!("{PREAMBLE}{objects}\n"))?;
    }
    Ok(())
}
