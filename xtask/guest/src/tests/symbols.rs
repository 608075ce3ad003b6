//! The agent names the members and the source lines of a real program, `counters.c`, and knows the
//! C library's code in `lock.c`.

use std::collections::BTreeSet;
use std::process::Child;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;

use crate::agent::{Agent, report};
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::{eventually, sh};

const SOURCE: &str = include_str!("../../counters.c");

/// Runs one build in a cgroup, a PID namespace and a root of its own. That root holds the only
/// copy of the program, and ends with it.
fn start(cgroups: &mut Cgroups, build: &str) -> Result<Child> {
    let script = format!(
        "mount -t tmpfs tmpfs /mnt; cd /mnt; mkdir app proc host
         mv /{build} app/counters; mount -t proc proc proc
         pivot_root . host; /host/bin/busybox umount -l /host; exec /app/counters"
    );
    let mut command = cgroups.command(&format!("/{build}"), "unshare")?;
    Ok(command.args(["-m", "-p", "-f", "sh", "-ec", &script]).spawn()?)
}

fn stop(cgroups: &Cgroups, build: &str, mut container: Child) -> Result<()> {
    let cgroup = format!("/{build}");
    std::fs::write(cgroups.folder(&cgroup).join("cgroup.kill"), "1")?;
    container.wait()?;
    eventually(|| cgroups.remove(&cgroup))
}

/// `counters.c:LINE`, for a statement of the program.
fn source_of(statement: &str) -> Result<String> {
    let index = SOURCE.lines().position(|line| line.trim() == statement);
    Ok(format!("counters.c:{}", index.context("no such statement")? + 1))
}

/// Checks what a report with these `flags` says of the packed build, run as `/app/counters`.
pub fn check_names(flags: &str) -> Result<()> {
    let report = report(flags)?;
    let line = &report["lines"][0];
    ensure!(line["verdict"] == "false_sharing", "{report:#}");
    ensure!(line["evidence"]["widths_inferred"] == false, "{report:#}");

    let describe = |access: &Value| {
        let (field, at) = (&access["fields"][0], &access["line"]);
        let [op, name, module, function, file] = [
            &access["op"],
            &field["name"],
            &access["module"],
            &access["function"],
            &access["file"],
        ]
        .map(|text| text.as_str().unwrap_or("?"));
        let file = file.rsplit('/').next().unwrap_or(file);
        format!("{op} {name} {} {module} {function} {file}:{at}", field["width"])
    };
    let named: BTreeSet<_> =
        line["accesses"].as_array().into_iter().flatten().map(describe).collect();
    let (hit, miss) = (source_of("stats.hits++;")?, source_of("stats.misses++;")?);
    let expected = ["load", "store"].into_iter().flat_map(|op| {
        [
            format!("{op} stats.hits 8 /app/counters record_hit {hit}"),
            format!("{op} stats.misses 4 /app/counters record_miss {miss}"),
        ]
    });
    ensure!(named == expected.collect(), "{named:#?}\n{report:#}");
    Ok(())
}

/// A finding without names says why, in the log and afterwards.
fn check_note(agent: &Agent) -> Result<()> {
    const NOTE: &str = "/app/counters has no debug information";
    let log = agent.log()?;
    ensure!(log.lines().any(|line| line.contains("new finding") && line.contains(NOTE)), "{log}");
    for (cgroup, is_noted) in [("/stripped", true), ("/packed", false)] {
        let notes = report(&format!("--cgroup {cgroup} --since 1h"))?["notes"].to_string();
        ensure!(notes.contains(NOTE) == is_noted, "{cgroup}: {notes}");
    }
    Ok(())
}

pub fn of_a_real_program() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let _pmu = Pmu::load("")?;
    let agent = Agent::start("--sampling.period 4096")?;

    let packed = start(&mut cgroups, "packed")?;
    let in_packed = [("cgroup", "/packed")];
    agent.until("a verdict", |scrape| scrape.count("spe_false_sharing_lines", &in_packed) == 1)?;
    eventually(|| agent.log()?.find("new finding").context("nothing is logged"))?;
    eventually(|| check_names("--cgroup /packed"))?;
    let enough = agent.scrape()?.count("spe_hitm_samples_total", &in_packed);
    stop(&cgroups, "packed", packed)?;
    check_names("--cgroup /packed --since 1h")?;

    let padded = start(&mut cgroups, "padded")?;
    let in_padded = [("cgroup", "/padded")];
    let scrape = agent.until("twice the samples of the packed build", |scrape| {
        scrape.count("spe_hitm_samples_total", &in_padded) > 2 * enough
    })?;
    let blamed = [in_padded[0], ("verdict", "false_sharing")];
    ensure!(scrape.count("spe_contended_loads_total", &blamed) == 0, "the padded build is blamed");
    let lines = &report("--cgroup /padded --fail-on false-sharing")?["matched"]["lines"];
    ensure!(lines["undetermined"] == 2, "{lines}");
    stop(&cgroups, "padded", padded)?;

    // By the time that the agent lets go of the line and the binary, only the finding is left.
    eventually(|| report("--cgroup /packed")?["lines"][0].as_null().context("still tracked"))?;
    check_names("--cgroup /packed --since 1h")?;
    let log = agent.log()?;
    let findings: Vec<_> = log.lines().filter(|line| line.contains("new finding")).collect();
    ensure!(matches!(findings[..], [one] if one.contains("counters.c:")), "{findings:#?}");
    println!("note: {}", findings[0]);

    let stripped = start(&mut cgroups, "stripped")?;
    eventually(|| check_note(&agent))?;
    let debug_file = format!("/proc/{}/root/usr/lib/debug/.build-id/01/23.debug", stripped.id());
    sh(&format!("install -D /stripped.debug {debug_file}"))?;
    eventually(|| check_names("--cgroup /stripped"))?;
    let is_named = |line: &str| line.contains("/stripped") && line.contains("counters.c:");
    eventually(|| agent.log()?.lines().position(is_named).context("no finding has the names"))?;
    stop(&cgroups, "stripped", stripped)?;
    agent.stop(Signal::TERM)
}

/// The same accesses are a lock's in the C library's code, and partly false sharing in any other.
pub fn tell_a_lock() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let _pmu = Pmu::load("")?;
    let agent = Agent::start("--sampling.period 4096")?;

    for (build, verdict) in [("pthread", "true_sharing"), ("homemade", "mixed")] {
        let container = start(&mut cgroups, build)?;
        let cgroup = format!("/{build}");
        let labels = [("cgroup", cgroup.as_str()), ("verdict", verdict)];
        agent.until(verdict, |scrape| scrape.count("spe_contended_loads_total", &labels) > 0)?;
        // A verdict from before the code was read must not be kept as a finding.
        eventually(|| {
            let is_kept = |line: &str| line.contains("new finding") && line.contains(&cgroup);
            ensure!(agent.log()?.lines().any(is_kept), "{cgroup} has no finding yet");
            let sites = &report(&format!("--cgroup {cgroup} --since 1h"))?["sites"];
            ensure!(sites[0]["verdict"] == verdict && sites[1].is_null(), "{sites:#}");
            Ok(())
        })?;
        stop(&cgroups, build, container)?;
    }
    agent.stop(Signal::TERM)
}
