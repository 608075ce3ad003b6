//! Compares what the agent says with what the virtual PMU wrote.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::agent::{Agent, report};
use crate::pmu::{Entry, Pmu};
use crate::scrape::Scrape;
use crate::sh;
use crate::workload::pc_of;

/// The share of samples that may go to the wrong owner.
pub const TOLERANCE: f64 = 0.001;

/// The HIP12 codes that tests use, each with its level and whether it is HITM.
const SOURCES: &[(u16, &str, bool)] = &[
    (1, "peer_cpu", true),
    (3, "l3", true),
    (5, "peer_cluster", true),
    (6, "remote_socket", false),
    (7, "remote_socket", true),
    (8, "local_dram", false),
    (17, "l2", true),
    (18, "l1", false),
];

/// A metric, a cgroup and at most one more label.
type Series<'a> = (&'a str, &'a str, Option<(&'a str, &'a str)>);

/// The series that the ledger calls for.
fn expected(ledger: &[Entry]) -> BTreeMap<Series<'_>, u64> {
    let mut series = BTreeMap::new();
    for entry in ledger {
        let mut add = |metric, label, amount| {
            *series.entry((metric, entry.cgroup.as_str(), label)).or_default() += amount;
        };
        let Some(source) = entry.source else {
            add("spe_samples_total", Some(("op", "store")), entry.records);
            add("spe_stores_total", None, entry.operations);
            continue;
        };
        let row = SOURCES.iter().find(|(code, ..)| *code == source);
        let &(_, level, is_hitm) = row.expect("tests use only these codes");
        add("spe_samples_total", Some(("op", "load")), entry.records);
        add("spe_loads_total", Some(("level", level)), entry.operations);
        if is_hitm {
            add("spe_hitm_samples_total", Some(("level", level)), entry.records);
            add("spe_hitm_total", Some(("level", level)), entry.operations);
        }
    }
    series
}

/// For the worst metric, the share that is missing from its right series.
///
/// Each metric's total must be exact, so what is missing there is in some other series.
pub fn misplaced(scrape: &Scrape, ledger: &[Entry]) -> Result<f64> {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for ((metric, cgroup, label), written) in expected(ledger) {
        let labels: Vec<_> = label.into_iter().chain([("cgroup", cgroup)]).collect();
        let counted = scrape.count(metric, &labels);
        let (total, missing) = totals.entry(metric).or_default();
        *total += written;
        *missing += written.saturating_sub(counted);
        if counted != written {
            println!("{metric} {labels:?} is {counted}, and the ledger has {written}");
        }
    }
    ensure!(!totals.is_empty(), "the PMU wrote nothing");
    let mut worst = 0f64;
    for (metric, (written, missing)) in totals {
        let counted = scrape.count(metric, &[]);
        ensure!(counted == written, "{metric} is {counted}, not {written}\n{scrape}");
        worst = worst.max(missing as f64 / written as f64);
    }
    Ok(worst)
}

/// Checks every per-cgroup count, and every loss.
pub fn check(scrape: &Scrape, pmu: &Pmu, ledger: &[Entry]) -> Result<()> {
    let misplaced = misplaced(scrape, ledger)?;
    ensure!(misplaced <= TOLERANCE, "{misplaced} is misplaced\n{scrape}");
    check_losses(scrape, pmu)?;
    println!("note: {} records, {:.3}% misplaced", pmu.tally("records")?, 100.0 * misplaced);
    Ok(())
}

pub fn check_losses(scrape: &Scrape, pmu: &Pmu) -> Result<()> {
    for (reason, tally) in [
        ("truncated", "truncations"),
        ("partial", "partials"),
        ("damaged_record", "partials"),
        ("collision", "collisions"),
    ] {
        let reported = scrape.count("spe_losses_total", &[("reason", reason)]);
        ensure!(reported == pmu.tally(tally)?, "{reported} {reason}, not {}", pmu.tally(tally)?);
    }
    Ok(())
}

/// Pauses the agent, which stops both clocks, and compares its time sampled with the PMU's.
pub fn check_sampled_time(agent: &Agent, pmu: &Pmu) -> Result<f64> {
    sh("spe-exporter pause 10m")?;
    let sampled = agent.until_cpus(0, "sampling")?.sum("spe_sampled_cpu_seconds_total", &[]);
    let ran = pmu.tally("running_ns")? as f64 / 1e9;
    ensure!((sampled - ran).abs() < 0.05 * ran, "sampled {sampled} s, but the PMU ran {ran} s");
    Ok(sampled)
}

/// Checks the thread of each sample in the agent's report, which each workload's PC gives away.
/// Returns how many samples that was.
pub fn check_threads(threads: &[u32]) -> Result<u64> {
    let report = report("--top 0")?;
    let (mut right, mut wrong) = (0, 0);
    for line in report["lines"].as_array().context("no lines")? {
        for access in line["accesses"].as_array().context("no accesses")? {
            let is_its_pc = |&&tid: &&u32| access["pc"] == format!("{:#x}", pc_of(tid));
            let Some(&tid) = threads.iter().find(is_its_pc) else { continue };
            let samples = access["samples"].as_u64().context("no samples")?;
            *if access["tid"] == tid { &mut right } else { &mut wrong } += samples;
        }
    }
    ensure!(wrong as f64 <= TOLERANCE * right as f64, "{wrong} wrong, {right} right");
    println!("note: {right} samples in the report have the right thread, and {wrong} do not");
    Ok(right + wrong)
}
