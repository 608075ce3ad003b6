//! The tarball under systemd, installed and set up as the manual says.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::agent::{ADDRESS, report};
use crate::pmu::Pmu;
use crate::scrape::Scrape;
use crate::{eventually, kernel_address, sh};

const SETTINGS: &str = "/etc/default/spe-exporter";
const OVERRIDES: &str = "/etc/systemd/system/spe-exporter.service.d";

/// An address in no file, which only a perf map can name.
const JITTED: &str = "7f0000001000";

pub fn as_a_service() -> Result<()> {
    let _pmu = Pmu::load("")?;
    eventually(|| sh("systemctl is-active systemd-journald"))?;
    sh("tar -xzf /deploy/*.tar.gz -C /usr/local --strip-components=1; mkdir -p /etc/default")?;
    let outcome = on_debians_defaults().and_then(|()| names_all_code()).and_then(|()| stops());
    print!("{}", journal()?);
    outcome
}

/// It says why it cannot start, and the override for that case works.
fn on_debians_defaults() -> Result<()> {
    sh("sysctl -w kernel.perf_event_paranoid=3; systemctl enable --now spe-exporter")?;
    eventually(|| journal()?.find("perf_event_paranoid").context("no cause is logged"))?;

    restart_with("CapabilityBoundingSet=CAP_SYS_ADMIN")
}

/// The unit's sandbox hides no source of names: a debug file, the kernel, or a private `/tmp`.
fn names_all_code() -> Result<()> {
    fs::write(SETTINGS, "SPE_SAMPLING_PERIOD=1024")?;
    // The default address must take IPv4 even so.
    sh("sysctl -w kernel.perf_event_paranoid=2 net.ipv6.bindv6only=1")?;
    restart_with("")?;

    sh("chown 1000 /deploy/workload*; chmod 500 /deploy/workload*")?;
    let kernel = kernel_address("ksys_read")?;
    beside("native", &kernel, |name| has_functions(name, ["count", "ksys_read"]))?;
    beside("jit", JITTED, |name| has_functions(name, ["count", "Cart::add"]))?;

    restart_with("RestrictSUIDSGID=yes")?;
    beside("hidden", &kernel, |name| {
        let notes = report_on(name)?["notes"].to_string();
        ensure!(notes.contains("openat2"), "a stricter sandbox is not explained: {notes}");
        Ok(())
    })
}

/// Runs the workload as a service until `check` holds, and no longer, since it slows all else.
fn beside(service: &str, pc: &str, check: impl Fn(&str) -> Result<()>) -> Result<()> {
    // systemd-run would take each `$$` for an escaped `$`.
    let script = format!("echo {JITTED} 4 Cart::add > /tmp/perf-$$.map; exec /deploy/workload");
    fs::write(format!("/deploy/{service}"), format!("{script} {pc}"))?;
    sh(&format!("systemd-run --unit {service} -p PrivateTmp=yes /bin/sh /deploy/{service}"))?;
    eventually(|| check(service))?;
    sh(&format!("systemctl stop {service}")).map(drop)
}

/// A stop leaves nothing behind, and a wrong setting is not tried again and again.
fn stops() -> Result<()> {
    let state = || sh("systemctl show --value -p ActiveState spe-exporter");
    sh("systemctl stop spe-exporter; test ! -e /run/spe-exporter")?;
    ensure!(state()?.trim() == "inactive", "it did not exit cleanly");

    fs::write(SETTINGS, "SPE_SAMPLING_PERIOD=often")?;
    sh("systemctl start spe-exporter || true")?;
    eventually(|| state()?.find("failed").context("it is still being started"))?;
    Ok(())
}

/// Overrides a setting of the unit, as `systemctl edit` would, and waits for samples.
fn restart_with(setting: &str) -> Result<()> {
    fs::create_dir_all(OVERRIDES)?;
    fs::write(format!("{OVERRIDES}/override.conf"), format!("[Service]\n{setting}"))?;
    sh("systemctl daemon-reload; systemctl restart spe-exporter")?;
    let is_sampling =
        |it: &Scrape| it.count("spe_hook_up", &[]) == 2 && it.count("spe_samples_total", &[]) > 0;
    Scrape::until(|| Scrape::take(ADDRESS), "samples", is_sampling).map(drop)
}

fn report_on(service: &str) -> Result<Value> {
    report(&format!("--cgroup /system.slice/{service}.service"))
}

fn has_functions(service: &str, functions: [&str; 2]) -> Result<()> {
    let report = report_on(service)?;
    let accesses = report["lines"][0]["accesses"].as_array().context("no line")?;
    let named: BTreeSet<_> = accesses.iter().map(|access| access["function"].as_str()).collect();
    ensure!(named == functions.map(Some).into(), "{named:?}: {}", report["notes"]);
    Ok(())
}

fn journal() -> Result<String> {
    sh("journalctl --output cat --unit spe-exporter")
}
