//! Hosts that lack something get a clear answer.

use std::net::TcpListener;

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::agent::{ADDRESS, Agent};
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::workload::Workload;
use crate::{score, set_online, sh};

pub fn without_spe() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    Agent::refuses("exec spe-exporter run", &["no arm_spe PMU", "virtual machine", "bare metal"])?;

    sh("sysctl -w kernel.perf_event_paranoid=3")?;
    let run = "exec spe-guest confine BPF,PERFMON,IPC_LOCK spe-exporter run --sampling.optional";
    let agent = Agent::from_script(run)?;
    agent.until_cpus(2, "unsupported")?;
    let scrape = agent.until_collector("spe", "virtual_machine")?;
    ensure!(!scrape.0.keys().any(|series| series.contains("cgroup=")), "zeros are exported");

    // Each cause is told in its turn, and sampling begins once the last is put right.
    let pmu = Pmu::load("")?;
    agent.until_collector("spe", "permission")?;
    sh("sysctl -w kernel.perf_event_paranoid=2")?;
    ensure!(agent.until_cpus(2, "sampling")?.count("spe_cpus", &[]) == 2, "CPUs are left over");
    agent.until_collector("spe", "")?;
    let _workload = Workload::start(&mut cgroups, "/busy", "busy:7")?;
    pmu.wait_for(2000, "records")?;
    score::check(&agent.settle(&pmu)?, &pmu, &pmu.ledger(&cgroups)?)?;
    agent.stop(Signal::TERM)
}

pub fn short_of_resources() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("operations=0")?;
    let run = |capabilities| format!("exec spe-guest confine {capabilities} spe-exporter run");

    let taken = TcpListener::bind(ADDRESS)?;
    Agent::refuses("exec spe-exporter run", &[ADDRESS, "in use"])?;
    drop(taken);
    Agent::refuses("ulimit -n 40; exec spe-exporter run", &["descriptors", "ulimit -n"])?;
    Agent::refuses(&run("IPC_LOCK"), &["CAP_BPF", "CAP_PERFMON"])?;

    sh("sysctl -w kernel.perf_event_paranoid=2 kernel.perf_event_mlock_kb=0")?;
    let unlocked = format!("ulimit -l 128; ulimit -S -n 20; {}", run("BPF,PERFMON"));
    Agent::refuses(&unlocked, &["CAP_IPC_LOCK", "ulimit -l"])?;

    // Soft limits are raised, and the kernel's default allowance does for smaller rings.
    sh("sysctl -w kernel.perf_event_mlock_kb=516")?;
    let agent = Agent::from_script(&format!("{unlocked} --sampling.period 1024"))?;
    ensure!(agent.log()?.contains("rings are smaller"), "the rings did not shrink");
    let _workload = Workload::start(&mut cgroups, "/busy", "busy:7")?;
    pmu.resume()?;
    pmu.wait_for(3000, "records")?;
    score::check(&agent.settle(&pmu)?, &pmu, &pmu.ledger(&cgroups)?)
}

/// Needs six CPUs.
pub fn with_two_pmus() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("cpus=0-1:4-5")?;
    set_online(1, false)?;
    Agent::refuses("exec spe-exporter run --sampling.cpus 2-3", &["--sampling.cpus"])?;

    let agent = Agent::start("--sampling.period 1024")?;
    for (count, state) in [(3, "sampling"), (2, "unsupported"), (1, "offline")] {
        agent.until_cpus(count, state)?;
    }
    let sample_on = |cgroups: &mut Cgroups, agent: &Agent, cpu| {
        let cgroup = format!("/cpu{cpu}");
        let _workload = Workload::start(cgroups, &cgroup, &format!("busy:7@{cpu}"))?;
        agent.until(&cgroup, |scrape| scrape.count("spe_hitm_total", &[("cgroup", &cgroup)]) > 0)
    };
    for cpu in [0, 4, 5] {
        sample_on(&mut cgroups, &agent, cpu)?;
    }
    score::check(&agent.settle(&pmu)?, &pmu, &pmu.ledger(&cgroups)?)?;
    agent.stop(Signal::TERM)?;

    let agent = Agent::start("--sampling.period 1024 --sampling.cpus 4")?;
    agent.until_cpus(4, "excluded")?;
    let _spared = Workload::start(&mut cgroups, "/spared", "busy:5@5")?;
    pmu.resume()?;
    sample_on(&mut cgroups, &agent, 4)?;
    let is_sampled = pmu.ledger(&cgroups)?.iter().any(|entry| entry.source == Some(5));
    ensure!(!is_sampled, "an excluded CPU was sampled");
    Ok(())
}
