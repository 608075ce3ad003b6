//! What perf itself records, with the commands that the manual gives, is read rightly.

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
    drop(workloads);

    // perf ends as its command did, which is by a signal.
    sh(&format!(
        "install -D /packed /app/counters
         perf record {SPE} -o /tmp/command -- timeout 1 /app/counters || test -s /tmp/command"
    ))?;
    check_names("/tmp/command")
}
