//! What perf itself records, with the commands that the manual gives, is read rightly.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::attribution::lasting_workloads;
use super::symbols::check_names;
use crate::agent::Agent;
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::score::{self, TOLERANCE};
use crate::scrape::Scrape;
use crate::sh;
use crate::workload::Workload;

const SPE: &str = "-e arm_spe_0/ts_enable=1,pa_enable=1,load_filter=1,store_filter=1,period=1024/";
const EVERY_CGROUP: &str = "-a --all-cgroups -e context-switches/period=1/";

/// Needs three CPUs. No record has a context packet, so only perf's switches tell whose it is.
pub fn by_perf() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("context=0")?;
    let workloads = lasting_workloads(&mut cgroups, "")?;
    let agent = Agent::start("--sampling.period 1024")?;
    pmu.wait_for(100, "records")?;
    sh("spe-exporter pause 1h")?;
    let mut counted = agent.settle(&pmu)?;
    pmu.resume()?;

    for (name, output) in [("file", "-o /tmp/file"), ("pipe", "-z -o - > /tmp/pipe")] {
        let script = format!("exec perf record {EVERY_CGROUP} {SPE} {output}");
        let mut perf = Command::new("sh").args(["-ec", &script]).spawn()?;
        pmu.wait_for(2000, "records")?;
        Workload::start(&mut cgroups, &format!("/{name}"), "brief:1 brief:3")?.finish()?;
        pmu.wait_for(2000, "records")?;
        kill_process(Pid::from_child(&perf), Signal::INT)?;
        perf.wait()?;

        counted += Scrape::parse(&sh(&format!("spe-exporter replay --once /tmp/{name}"))?)?;
        let misplaced = score::misplaced(&counted, &pmu.ledger(&cgroups)?)?;
        ensure!(misplaced <= TOLERANCE, "{misplaced} is misplaced after the {name}\n{counted}");
    }
    println!("note: {} records, with {}", pmu.tally("records")?, sh("perf version")?.trim());
    snapshots(&pmu, 1)?;
    snapshots(&pmu, 2)?;
    drop(workloads);

    // perf ends as its command did, which is by a signal.
    sh(&format!(
        "install -D /packed /app/counters
         perf record {SPE} -o /tmp/command -- timeout 1 /app/counters || test -s /tmp/command"
    ))?;
    check_names("/tmp/command")
}

/// Takes so many, one soon after the other, of rings that have wrapped.
fn snapshots(pmu: &Pmu, count: u32) -> Result<()> {
    let script = format!("exec perf record --snapshot -m,8 {EVERY_CGROUP} {SPE} -o /tmp/snapshots");
    let mut perf = Command::new("sh").args(["-ec", &script]).spawn()?;
    pmu.wait_for(6000, "records")?;
    for _ in 0..count {
        kill_process(Pid::from_child(&perf), Signal::USR2)?;
        pmu.wait_for(1500, "records")?;
    }
    kill_process(Pid::from_child(&perf), Signal::INT)?;
    perf.wait()?;

    let counted = Scrape::parse(&sh("spe-exporter replay --once /tmp/snapshots 2> /tmp/log")?)?;
    let of_perf = sh("perf script -i /tmp/snapshots --itrace=M -F event | grep -c memory")?;
    let samples = counted.count("spe_samples_total", &[]);
    // Each ring's snapshot begins in the middle of a record, which perf reads otherwise.
    let stubs = samples / 100;
    ensure!(samples.abs_diff(of_perf.trim().parse()?) <= stubs, "perf has {of_perf}\n{counted}");

    let (log, overlap) = (fs::read_to_string("/tmp/log")?, count > 1);
    ensure!(log.contains("may count twice") == overlap, "{log}");
    let unknown = counted.count("spe_samples_total", &[("cgroup", "unknown")]);
    ensure!(unknown <= stubs + u64::from(overlap) * samples / 2, "{counted}");
    Ok(())
}
