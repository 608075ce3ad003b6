//! Each sample goes to the thread and the cgroup that ran.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::agent::Agent;
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::scrape::Scrape;
use crate::workload::{Workload, pin};
use crate::{eventually, score, sh};

/// A budget this small gets the smallest ring, which wraps often.
const FLAGS: &str = "--sampling.period 1024 --sampling.max-rate 5000";

/// Needs three CPUs. Runs with a context packet on every record, on none, and on some.
pub fn on_layout(layout: Layout) -> Result<()> {
    let mut cgroups = Cgroups::mount(layout)?;
    let pmu = Pmu::load("")?;
    pin(&[0, 1])?;
    // Only a walk can name a cgroup that is older than the agent.
    cgroups.create("/context1/busy")?;
    let agent = Agent::start(FLAGS)?;
    for context in [1, 0, 3] {
        pmu.set("context", context)?;
        mixed_workloads(&agent, &pmu, &mut cgroups, &format!("/context{context}"))?;
    }
    let (wraps, scrape) = (pmu.tally("wraps")?, agent.scrape()?);
    ensure!(wraps >= 15, "the rings wrapped only {wraps} times");
    ensure!(scrape.count("spe_hook_up", &[]) == 2, "a hook is down\n{scrape}");
    println!("note: {wraps} ring wraps on {}", sh("uname -r")?);
    agent.stop(if layout == Layout::V2 { Signal::TERM } else { Signal::INT })
}

/// Needs three CPUs. The kernel offers no BTF, no kprobe, no clock and no news of cgroups.
pub fn on_a_bare_kernel() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("context=0 user_time=0")?;
    sh("mount -t tmpfs tmpfs /sys/bus/event_source/devices/kprobe/
        mount -t tmpfs tmpfs /sys/kernel/btf
        echo -cpu -memory -pids > /sys/fs/cgroup/cgroup.subtree_control")?;
    pin(&[0, 1])?;
    let agent = Agent::start(&format!("{FLAGS} --log.level debug"))?;
    let _workloads = lasting_workloads(&mut cgroups, "")?;
    pmu.wait_for(10_000, "records")?;

    let scrape = agent.settle(&pmu)?;
    score::check(&scrape, &pmu, &pmu.ledger(&cgroups)?)?;
    let kprobe = scrape.select("spe_hook_up", &[("hook", "perf_aux_output_end")]);
    ensure!(matches!(kprobe[..], [(_, 0.0)]), "the missing kprobe shows as {kprobe:?}");
    // The last comes from the eBPF program, through aya-log.
    for words in ["no kprobe", "CLOCK_MONOTONIC_RAW", "ended the interval of thread"] {
        ensure!(agent.log()?.contains(words), "the log lacks {words:?}");
    }
    Ok(())
}

/// Each has a data source of its own, so that one mistake cannot cancel another.
pub fn lasting_workloads(cgroups: &mut Cgroups, parent: &str) -> Result<[Workload; 3]> {
    Ok([
        Workload::start(cgroups, &format!("{parent}/busy"), "busy:7 busy:6")?,
        Workload::start(cgroups, &format!("{parent}/waking"), "waking:5 waking:8 waking:5")?,
        Workload::start(cgroups, &format!("{parent}/pinned"), "busy:17@2")?,
    ])
}

fn mixed_workloads(agent: &Agent, pmu: &Pmu, cgroups: &mut Cgroups, parent: &str) -> Result<()> {
    let _workloads = lasting_workloads(cgroups, parent)?;
    pmu.resume()?;
    for index in 0..4 {
        let cgroup = format!("{parent}/brief{index}");
        Workload::start(cgroups, &cgroup, "brief:1 brief:3")?.finish()?;
        cgroups.remove(&cgroup)?;
    }
    pmu.wait_for(8000, "records")?;

    // The pinned task is still on its CPU.
    let scrape = agent.settle(pmu)?;
    let ledger = pmu.ledger(cgroups)?;
    score::check(&scrape, pmu, &ledger)?;
    let ours: Vec<_> = ledger.iter().filter(|entry| entry.cgroup.starts_with(parent)).collect();
    for kind in ["busy", "waking", "pinned", "brief"] {
        let mut of_kind = ours.iter().filter(|entry| entry.cgroup.contains(kind));
        ensure!(of_kind.any(|entry| entry.source.is_none()), "no {kind} thread was sampled");
    }
    let checked = score::check_threads(&ours.iter().map(|entry| entry.tid).collect::<Vec<_>>())?;
    ensure!(checked >= 2000, "the report holds only {checked} samples");
    Ok(())
}

/// A running thread changes cgroup, and thread ids are used again in other cgroups.
pub fn of_changing_tasks() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("")?;
    let agent = Agent::start(FLAGS)?;

    for index in 0..10 {
        fs::write("/proc/sys/kernel/ns_last_pid", "4999")?;
        Workload::start(&mut cgroups, &format!("/reuse{index}"), "brief:1 brief:3")?.finish()?;
    }
    let scrape = agent.settle(&pmu)?;
    let ledger = pmu.ledger(&cgroups)?;
    score::check(&scrape, &pmu, &ledger)?;
    // A thread has one entry for this source in each cgroup.
    let threads: Vec<_> =
        ledger.iter().filter(|it| it.source == Some(1)).map(|it| it.tid).collect();
    ensure!(threads.len() >= BTreeSet::from_iter(&threads).len() + 2, "too few ids were reused");

    pmu.resume()?;
    let mover = Workload::start(&mut cgroups, "/old", "busy:7@1")?;
    let hitm =
        |scrape: &Scrape, cgroup| scrape.count("spe_hitm_samples_total", &[("cgroup", cgroup)]);
    agent.until("samples in /old", |scrape| hitm(scrape, "/old") > 500)?;
    cgroups.create("/new")?;
    cgroups.admit("/new", mover.pid())?;
    agent.until("samples in /new", |scrape| hitm(scrape, "/new") > 2000)?;

    // The interval that was open goes to the new cgroup, but nothing later goes to the old one.
    let (scrape, ledger) = (agent.settle(&pmu)?, pmu.ledger(&cgroups)?);
    let written = |cgroup| -> u64 {
        let entries = ledger.iter().filter(|it| it.cgroup == cgroup && it.source == Some(7));
        entries.map(|entry| entry.records).sum()
    };
    let (old, new) = (hitm(&scrape, "/old"), hitm(&scrape, "/new"));
    ensure!(old <= written("/old"), "/old has {old} of {}", written("/old"));
    ensure!(old + new == written("/old") + written("/new"), "samples went elsewhere\n{scrape}");
    Ok(())
}

/// The agent is in cgroup and PID namespaces of its own, with the three capabilities it needs.
pub fn from_a_pod() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("")?;
    cgroups.create("/pods/agent")?;
    cgroups.create("/older")?;
    let enter = "echo $$ > /sys/fs/cgroup/pods/agent/cgroup.procs
        sysctl -w kernel.perf_event_paranoid=2";
    Agent::refuses(
        &format!(
            "{enter}; mkdir /tmp/own; exec spe-guest confine SYS_ADMIN sh -ec '
            mount -t cgroup2 cgroup2 /tmp/own; exec spe-exporter run --path.cgroupfs /tmp/own'"
        ),
        &["only a part of the host's cgroups", "--path.cgroupfs"],
    )?;

    let agent = Agent::from_script(&format!(
        "{enter}; exec unshare --pid --fork --mount-proc \
        spe-guest confine BPF,PERFMON,IPC_LOCK spe-exporter run {FLAGS}"
    ))?;
    let _older = Workload::start(&mut cgroups, "/older", "busy:7 busy:7")?;
    let _newer = Workload::start(&mut cgroups, "/pods/newer", "waking:5")?;
    pmu.wait_for(5000, "records")?;
    eventually(|| {
        let report = sh("spe-exporter report")?;
        ensure!(report.contains("hostPID"), "the lack of symbols is not explained\n{report}");
        Ok(())
    })?;
    score::check(&agent.settle(&pmu)?, &pmu, &pmu.ledger(&cgroups)?)
}
