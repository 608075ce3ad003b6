//! Periods change, and the PMU is shared.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::agent::Agent;
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::scrape::Scrape;
use crate::workload::Workload;
use crate::{eventually, score, sh};

/// Two CPUs keep to it at an interval of a 500th of the operations that each runs in a second.
const BUDGET: &str = "--sampling.max-rate 1000";
const FAST: u64 = 200_000_000;
const BOTH_CPUS: &str = "busy:7@0 busy:5@1";

/// The governor's periods reach the hardware, and each sample is weighted by its own.
pub fn period_change() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("")?;
    let _workload = Workload::start(&mut cgroups, "/busy", BOTH_CPUS)?;
    let agent = Agent::start(BUDGET)?;

    for operations in [FAST / 100, FAST] {
        pmu.set("operations", operations)?;
        let interval = eventually(|| {
            let interval = Totals::of(&pmu, &cgroups)?.interval_of_next(300, &pmu, &cgroups)?;
            ensure!((operations / 2000..operations / 200).contains(&interval), "at {interval}");
            Ok(interval)
        })?;
        println!("note: at {operations} operations a second, the PMU's interval is {interval}");
    }
    score::check(&agent.settle(&pmu)?, &pmu, &pmu.ledger(&cgroups)?)
}

/// A flood on both CPUs is counted exactly, and looking at the ledger does not lock the guest up.
pub fn flood() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load(&format!("operations={FAST}"))?;
    let _workload = Workload::start(&mut cgroups, "/busy", BOTH_CPUS)?;
    let agent = Agent::start("--sampling.period 4096")?;
    pmu.wait_for(10_000, "records")?;
    (0..1000).try_for_each(|_| pmu.ledger(&cgroups).map(drop))?;
    score::check(&agent.settle(&pmu)?, &pmu, &pmu.ledger(&cgroups)?)
}

/// Neither a CPU that has just begun to sample nor an idle one is taken for a slow one, and flooded.
pub fn gentle_start() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load(&format!("operations={FAST}"))?;
    let workload = Workload::start(&mut cgroups, "/busy", BOTH_CPUS)?;
    let keeps_budget = |who, since: Totals, cgroups: &Cgroups| {
        let interval = since.interval_of_next(1500, &pmu, cgroups)?;
        ensure!(interval > FAST / 2000, "{who} began at an interval of {interval}");
        Ok(())
    };

    let before = Totals::of(&pmu, &cgroups)?;
    let first = Agent::rival(BUDGET)?;
    keeps_budget("a new agent", before, &cgroups)?;

    let second = Agent::start(BUDGET)?;
    second.until_cpus(2, "busy")?;
    let before = Totals::of(&pmu, &cgroups)?;
    drop(first);
    keeps_budget("an agent that had to wait", before, &cgroups)?;

    drop(workload);
    let flushes = |scrape: &Scrape| scrape.count("spe_flushes_total", &[]);
    let goal = flushes(&second.scrape()?) + 20;
    second.until("some idle seconds", |scrape| flushes(scrape) > goal)?;
    let before = Totals::of(&pmu, &cgroups)?;
    let _workload = Workload::start(&mut cgroups, "/later", BOTH_CPUS)?;
    keeps_budget("a job on idle CPUs", before, &cgroups)
}

/// What the PMU has written so far.
struct Totals {
    records: u64,
    operations: u64,
}

impl Totals {
    fn of(pmu: &Pmu, cgroups: &Cgroups) -> Result<Self> {
        let ledger = pmu.ledger(cgroups)?;
        Ok(Self {
            records: ledger.iter().map(|entry| entry.records).sum(),
            operations: ledger.iter().map(|entry| entry.operations).sum(),
        })
    }

    /// Waits for more records, and gives the mean interval of all since these totals.
    fn interval_of_next(self, records: u64, pmu: &Pmu, cgroups: &Cgroups) -> Result<u64> {
        pmu.wait_for(records, "records")?;
        let now = Self::of(pmu, cgroups)?;
        Ok((now.operations - self.operations) / (now.records - self.records))
    }
}

/// Estimates use the period in force, and not the one that was asked for.
pub fn odd_periods() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("")?;
    let _workload = Workload::start(&mut cgroups, "/busy", "busy:7")?;
    let stores = |cgroups: &Cgroups| -> Result<u64> {
        let ledger = pmu.ledger(cgroups)?;
        Ok(ledger.iter().filter(|it| it.source.is_none()).map(|it| it.operations).sum())
    };
    for (asked, in_force) in [(256, 512), (1000, 768)] {
        let before = stores(&cgroups)?;
        let agent = Agent::start(&format!("--sampling.period {asked}"))?;
        pmu.resume()?;
        pmu.wait_for(2000, "records")?;
        pmu.set("operations", 0)?;
        let is_exact = |count| stores(&cgroups).is_ok_and(|stores| count == stores - before);
        let scrape =
            agent.until("exact", |scrape| is_exact(scrape.count("spe_stores_total", &[])))?;
        let shown = scrape.count("spe_sampling_period", &[("stat", "max")]);
        ensure!(shown == in_force, "asked for {asked}, and {shown} shows");
        agent.stop(Signal::TERM)?;
    }
    Ok(())
}

/// The agent waits for a PMU that is taken, and releases it on request, but only to its own user.
pub fn sharing_the_pmu() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("context=0 operations=0")?;
    let _workload = Workload::start(&mut cgroups, "/busy", "busy:7@1")?;

    let rival = Agent::rival("")?;
    let agent = Agent::start("--sampling.period 1024")?;
    agent.until_cpus(2, "busy")?;
    drop(rival);
    agent.until_cpus(2, "sampling")?;
    pmu.resume()?;
    pmu.wait_for(2000, "records")?;
    for command in [&["pause", "1m"][..], &["report"]] {
        let mut stranger = Command::new("spe-exporter");
        stranger.args(command).args(["--control.socket", "/run/spe-exporter/control.sock"]);
        let output = stranger.uid(1000).gid(1000).stdin(Stdio::null()).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.code() == Some(1), "another user may {command:?}");
        ensure!(said.contains("Permission denied"), "{command:?} said: {said}");
    }

    // A pause yields what was sampled, and frees the PMU.
    sh("spe-exporter pause 10m")?;
    ensure!(agent.until_cpus(2, "paused")?.sum("spe_pause_remaining_seconds", &[]) > 0.0);
    agent.settle(&pmu)?;
    let rival = Agent::rival("")?;
    rival.until_cpus(2, "sampling")?;

    // The pause ends by itself, though the PMU is not yet free.
    sh("spe-exporter pause 1s")?;
    agent.until_collector("spe", "busy")?;
    drop(rival);
    agent.until_cpus(2, "sampling")?;
    pmu.resume()?;
    pmu.wait_for(2000, "records")?;
    score::check(&agent.settle(&pmu)?, &pmu, &pmu.ledger(&cgroups)?)
}
