//! Whatever goes wrong, every record that was written is counted, and every loss is reported.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::agent::Agent;
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::scrape::Scrape;
use crate::workload::{Workload, pin};
use crate::{eventually, score, set_online, sh};

const FLAGS: &str = "--sampling.period 1024";

pub fn hotplug() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("context=0")?;
    let mut sample_cpu_1 = |agent: &Agent, cgroup: &str| {
        let workload = Workload::start(&mut cgroups, cgroup, "busy:7@1")?;
        let hitm = [("cgroup", cgroup)];
        agent.until(cgroup, |scrape| scrape.count("spe_hitm_samples_total", &hitm) > 1000)?;
        anyhow::Ok(workload)
    };
    pin(&[0])?;

    set_online(1, false)?;
    let agent = Agent::start(FLAGS)?;
    agent.until_cpus(1, "offline")?;
    set_online(1, true)?;
    let evicted = sample_cpu_1(&agent, "/late")?;

    set_online(1, false)?;
    agent.until_cpus(1, "offline")?;
    drop(evicted);
    set_online(1, true)?;
    drop(sample_cpu_1(&agent, "/returned")?);

    replug_unseen(&agent, 1)?;
    drop(sample_cpu_1(&agent, "/unnoticed")?);

    let (scrape, ledger) = (agent.settle(&pmu)?, pmu.ledger(&cgroups)?);
    score::check(&scrape, &pmu, &ledger)?;
    score::check_sampled_time(&agent, &pmu)?;
    agent.stop(Signal::TERM)?;

    pmu.resume()?;
    hotplug_of_a_spared_cpu(&mut cgroups)
}

/// The agent never sees the CPU offline, but its events are dead all the same.
fn replug_unseen(agent: &Agent, cpu: u32) -> Result<()> {
    agent.signal(Signal::STOP)?;
    set_online(cpu, false).and_then(|()| set_online(cpu, true))?;
    agent.signal(Signal::CONT)
}

/// It goes on announcing the cgroups that are made on it, and that are gone before a walk.
fn hotplug_of_a_spared_cpu(cgroups: &mut Cgroups) -> Result<()> {
    let agent = Agent::start(&format!("{FLAGS} --sampling.cpus 0"))?;
    replug_unseen(&agent, 1)?;
    let flushes = |scrape: &Scrape| scrape.count("spe_flushes_total", &[]);
    let before = flushes(&agent.scrape()?);
    agent.until("a whole round", |scrape| flushes(scrape) >= before + 3)?;

    for cgroup in ["/brief1", "/brief2", "/brief3"] {
        pin(&[1]).and_then(|()| cgroups.create(cgroup)).and_then(|()| pin(&[0]))?;
        Workload::start(cgroups, cgroup, "brief:7")?.finish()?;
        cgroups.remove(cgroup)?;
        agent.until(cgroup, |it| it.count("spe_samples_total", &[("cgroup", cgroup)]) > 0)?;
    }
    Ok(())
}

/// The agent is stopped for 30 s, in which both kinds of ring overflow.
pub fn stall() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("context=0")?;
    let started = Instant::now();
    let agent = Agent::start(FLAGS)?;
    let _first = Workload::start(&mut cgroups, "/first", "yielding:7@1 yielding:7@1")?;
    let _second = Workload::start(&mut cgroups, "/second", "yielding:5@1 yielding:5@1")?;
    pmu.wait_for(3000, "records")?;

    agent.freeze(&pmu, 2)?;
    let stopped = Instant::now();
    // The ring of switches fills first, so that trace is written which no interval covers.
    pmu.set("operations", 0)?;
    let switches =
        || anyhow::Ok(sh("awk '/^ctxt/ { print $2 }' /proc/stat")?.trim().parse::<u64>()?);
    let goal = switches()? + 20_000;
    eventually(|| {
        ensure!(switches()? > goal, "too few switches");
        Ok(())
    })?;
    pmu.resume()?;
    pmu.wait_for(1, "truncations")?;
    let truncated = Instant::now();
    // The ring that would announce this cgroup is full.
    pin(&[1])?;
    cgroups.create("/unannounced")?;
    pin(&[0])?;
    // However slowly the ring filled, the time not sampled must be long enough to be missed.
    let until = (stopped + Duration::from_secs(30)).max(truncated + stopped.elapsed() / 2);
    thread::sleep(until.saturating_duration_since(Instant::now()));
    agent.signal(Signal::CONT)?;
    let _third = Workload::start(&mut cgroups, "/unannounced", "busy:1@1")?;
    let resumed = [("cgroup", "/unannounced")];
    agent.until("sampling resumes", |scrape| {
        scrape.count("spe_hitm_samples_total", &resumed) > 500
    })?;

    let (scrape, ledger) = (agent.settle(&pmu)?, pmu.ledger(&cgroups)?);
    score::check_losses(&scrape, &pmu)?;
    score::misplaced(&scrape, &ledger)?;
    ensure!(scrape.count("spe_losses_total", &[("reason", "side_band")]) > 0, "no switch was lost");
    let unknown = scrape.count("spe_samples_total", &[("cgroup", "unknown")]);
    ensure!(unknown > 1000, "only {unknown} samples are unknown");
    for (cgroup, level) in [("/first", "remote_socket"), ("/second", "peer_cluster")] {
        let hitm = |labels: &[_]| scrape.count("spe_hitm_samples_total", labels);
        let [right, unknown] =
            [cgroup, "unknown"].map(|it| hitm(&[("cgroup", it), ("level", level)]));
        let all = hitm(&[("level", level)]);
        ensure!(right > 0 && right + unknown == all, "{cgroup}'s went to someone else\n{scrape}");
    }
    let sampled = score::check_sampled_time(&agent, &pmu)?;
    let passed = 2.0 * started.elapsed().as_secs_f64();
    println!(
        "note: {unknown} samples are unknown; {sampled:.0} of {passed:.0} CPU seconds sampled"
    );
    Ok(())
}

pub fn hardware_losses() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("")?;
    // A collision shows only when a window fills, which the smallest ring's soon does.
    let agent = Agent::start(&format!("{FLAGS} --sampling.max-rate 5000"))?;
    let _workload = Workload::start(&mut cgroups, "/busy", "busy:7@0 busy:5@1")?;
    for (fault, tally) in [("partial", "partials"), ("collision", "collisions")].repeat(3) {
        let before = pmu.tally(tally)?;
        pmu.set(fault, 1)?;
        eventually(|| {
            ensure!(pmu.tally(tally)? > before, "no {fault}");
            Ok(())
        })?;
    }
    pmu.wait_for(2000, "records")?;
    let scrape = agent.settle(&pmu)?;
    score::check(&scrape, &pmu, &pmu.ledger(&cgroups)?)?;

    // Shutdown ends even with the rings full.
    pmu.resume()?;
    agent.signal(Signal::STOP)?;
    pmu.wait_for(1, "truncations")?;
    agent.signal(Signal::TERM)?;
    agent.stop(Signal::CONT)
}

pub fn sigkill() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V1)?;
    let pmu = Pmu::load("")?;
    sh("mount -t debugfs debugfs /sys/kernel/debug; sysctl -w net.core.bpf_jit_kallsyms=1")?;
    let traces = || {
        sh("grep ' bpf_prog_[0-9a-f]*_on_' /proc/kallsyms || :; cat /sys/kernel/debug/kprobes/list")
    };

    let agent = Agent::start(FLAGS)?;
    ensure!(traces()?.lines().count() == 4, "not three programs and a kprobe: {}", traces()?);
    agent.signal(Signal::KILL)?;
    drop(agent);
    eventually(|| {
        ensure!(traces()?.is_empty(), "left behind: {}", traces()?);
        Ok(())
    })?;

    let before = pmu.tally("records")?;
    let agent = Agent::start(FLAGS)?;
    agent.until_cpus(2, "sampling")?;
    let _workload = Workload::start(&mut cgroups, "/busy", "busy:7")?;
    pmu.wait_for(2000, "records")?;
    pmu.set("operations", 0)?;
    let is_all = |count| pmu.tally("records").is_ok_and(|records| count == records - before);
    agent
        .until("all since the restart", |scrape| is_all(scrape.count("spe_samples_total", &[])))?;
    sh("spe-exporter report").map(drop)
}
