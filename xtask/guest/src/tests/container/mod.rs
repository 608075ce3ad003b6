//! The image under containerd, started as the chart's DaemonSet describes it, beside a workload.

mod node;

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::node::{Agent, Node, Workload, items, strings};
use crate::agent::report;
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::{eventually, kernel_address, sh};

/// The kernel function that the workload claims to read its counters.
const KERNEL_FUNCTION: &str = "ksys_read";

/// The default pod, on a node that has no SPE and then on one that has.
pub fn metrics() -> Result<()> {
    let node = node(Layout::V2)?;
    let default = pod("default")?;

    stays_ready_and_reports(node.agent(&default)?, "driver_not_loaded")?;

    let _pmu = Pmu::load("")?;
    let workload = workload(&node)?;
    let agent = node.agent(&default)?;
    is_confined(&agent)?;
    names_the_pod(&agent, &workload)?;
    let report = agent.exec("spe-exporter report --namespace shop --pod checkout-0")?;
    ensure!(report.contains("checkout-0"), "{report}");
    agent.exec("spe-exporter doctor")?;
    let full = ring_bytes(&agent)?;
    agent.stop()?;

    for capability in capabilities(&default) {
        let agent = node.agent(&without(&default, capability))?;
        if capability == "IPC_LOCK" {
            // The agent makes do with rings that overflow sooner.
            names_the_pod(&agent, &workload)?;
            let cramped = ring_bytes(&agent)?;
            ensure!(cramped * 2 < full, "rings of {cramped} bytes, and {full} with IPC_LOCK");
            println!("note: rings take {} KiB, and {} without IPC_LOCK", full >> 10, cramped >> 10);
            agent.stop()?;
        } else {
            stays_ready_and_reports(agent, "permission").context(capability.to_owned())?;
        }
    }

    sh("sysctl -w kernel.perf_event_paranoid=3")?;
    stays_ready_and_reports(node.agent(&default)?, "permission")?;
    names_the_pod(&node.agent(&pod("sys-admin")?)?, &workload)
}

/// The default pod on cgroup v1, whose hierarchies reach it as mounts under its mount.
pub fn cgroup_v1() -> Result<()> {
    let _pmu = Pmu::load("")?;
    let node = node(Layout::V1)?;
    let workload = workload(&node)?;
    names_the_pod(&node.agent(&pod("default")?)?, &workload)
}

/// The pod with symbols names the workload's functions, and loses some with each right it loses.
pub fn symbols() -> Result<()> {
    let _pmu = Pmu::load("")?;
    let node = node(Layout::V2)?;
    let workload = workload(&node)?;
    let (default, symbols) = (pod("default")?, pod("symbols")?);
    let functions = |pod: &Value| functions(node.agent(pod)?, &workload);

    let named = functions(&symbols)?;
    ensure!(named == ["count", KERNEL_FUNCTION], "{named:?}");

    let is_added = |name: &&str| capabilities(&default).all(|other| other != *name);
    for capability in capabilities(&symbols).filter(is_added) {
        let named = functions(&without(&symbols, capability))?;
        let left = if capability == "SYSLOG" { "count" } else { KERNEL_FUNCTION };
        ensure!(named == [left], "without {capability}: {named:?}");
    }
    let mut own_pids = symbols.clone();
    own_pids["hostPID"] = false.into();
    let named = functions(&own_pids)?;
    ensure!(!named.contains(&"count".into()), "without hostPID: {named:?}");
    Ok(())
}

/// Linux 5.10 counts eBPF against a limit that is often 64 KiB, and `doctor` knows what that allows.
///
/// runc does not start in that guest, so this takes only the capabilities from the pods.
pub fn locked_memory() -> Result<()> {
    let _pmu = Pmu::load("")?;
    Cgroups::mount(Layout::V1)?;
    sh("sysctl -w kernel.perf_event_paranoid=2")?;
    let script = |name, kib, command| -> Result<String> {
        let held = capabilities(&pod(name)?).collect::<Vec<_>>().join(",");
        Ok(format!("ulimit -l {kib}; exec spe-guest confine {held} spe-exporter {command}"))
    };
    crate::agent::Agent::refuses(&script("default", 64, "run")?, &["ulimit -l"])?;
    ensure!(sh(&script("default", 64, "doctor")?).is_err(), "doctor sees nothing wrong");
    for (name, kib) in [("default", 96), ("sys-resource", 64)] {
        sh(&script(name, kib, "doctor")?)?;
        let agent = eventually(|| crate::agent::Agent::from_script(&script(name, kib, "run")?))?;
        let scrape = agent.until_collector("spe", "")?;
        ensure!(scrape.count("spe_hook_up", &[]) == 2, "a hook does not fit: {scrape}");
    }
    Ok(())
}

fn node(layout: Layout) -> Result<Node> {
    Cgroups::mount(layout)?;
    if layout == Layout::V1 {
        // What runc and the pod's limits need.
        sh("cd /sys/fs/cgroup; for name in devices freezer memory pids; do
                mkdir $name; mount -t cgroup -o $name cgroup $name; done")?;
    }
    // Upstream's default. Debian's is 3.
    sh("sysctl -w kernel.perf_event_paranoid=2")?;
    Node::start()
}

fn workload(node: &Node) -> Result<Workload> {
    node.workload(&kernel_address(KERNEL_FUNCTION)?)
}

/// One of the pods that xtask/src/dist/guest.rs rendered.
fn pod(name: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(format!("/deploy/{name}.json"))?)?)
}

fn capabilities(pod: &Value) -> impl Iterator<Item = &str> {
    strings(&pod["containers"][0]["securityContext"]["capabilities"]["add"])
}

fn without(pod: &Value, capability: &str) -> Value {
    let mut lesser = pod.clone();
    lesser["containers"][0]["securityContext"]["capabilities"]["add"] =
        capabilities(pod).filter(|name| *name != capability).collect();
    lesser
}

/// Checks with the kernel that the default pod got no more than it asked for.
fn is_confined(agent: &Agent) -> Result<()> {
    const IPC_LOCK_PERFMON_BPF: u64 = 1 << 14 | 1 << 38 | 1 << 39;
    let process = format!("/proc/{}", agent.container.pid);
    let status = fs::read_to_string(format!("{process}/status"))?;
    let bounds = format!("CapBnd:\t{IPC_LOCK_PERFMON_BPF:016x}");
    for line in [&bounds, "NoNewPrivs:\t1", "Seccomp:\t2"] {
        ensure!(status.contains(line), "no {line} in {status}");
    }
    for kind in ["cgroup", "ipc", "mnt", "net", "pid"] {
        let of = |process: &str| fs::read_link(format!("{process}/ns/{kind}"));
        ensure!(of(&process)? != of("/proc/1")?, "it shares the host's {kind} namespace");
    }
    for folder in ["", "/host/sys/fs/cgroup", "/host/var/log/containers"] {
        let made = fs::create_dir(format!("{process}/root{folder}/new"));
        let is_refused =
            made.is_err_and(|error| error.kind() == std::io::ErrorKind::ReadOnlyFilesystem);
        ensure!(is_refused, "{folder}/ is not read-only");
    }
    Ok(())
}

fn names_the_pod(agent: &Agent, workload: &Workload) -> Result<()> {
    let labels = [
        ("cgroup", workload.cgroup()),
        ("namespace", "shop"),
        ("pod", "checkout-0"),
        ("container", "api"),
        ("level", "remote_socket"),
    ];
    let scrape = workload.run_during(|| {
        agent.until("the pod's HITM", |it| it.sum("spe_hitm_total", &labels) > 0.0)
    })?;
    let all = scrape.sum("spe_hitm_total", &[]);
    ensure!(all == scrape.sum("spe_hitm_total", &labels), "others have HITM too: {scrape}");
    ensure!(scrape.count("spe_hook_up", &[]) == 2, "a hook is down: {scrape}");
    Ok(())
}

fn stays_ready_and_reports(agent: Agent, reason: &str) -> Result<()> {
    let labels = [("collector", "spe"), ("reason", reason)];
    let scrape = agent.until(reason, |it| !it.select("spe_collector_up", &labels).is_empty())?;
    ensure!(scrape.count("spe_collector_up", &labels) == 0, "{scrape}");
    ensure!(scrape.select("spe_samples_total", &[]).is_empty(), "{scrape}");
    agent.probe()?;
    agent.stop()
}

/// The size of all that the agent has mapped from perf events.
fn ring_bytes(agent: &Agent) -> Result<u64> {
    let size = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?)
    };
    let maps = fs::read_to_string(format!("/proc/{}/maps", agent.container.pid))?;
    Ok(maps.lines().filter(|line| line.ends_with("[perf_event]")).filter_map(size).sum())
}

/// The functions that the agent names on the workload's line, in order.
fn functions(agent: Agent, workload: &Workload) -> Result<Vec<String>> {
    let labels = [("pod", "checkout-0")];
    // From outside, which spares the runtime's slow `exec`. A busy agent may refuse.
    let socket = format!("/proc/{}/root/run/spe-exporter/control.sock", agent.container.pid);
    let report = workload.run_during(|| {
        agent.until("a verdict", |it| it.count("spe_false_sharing_lines", &labels) == 1)?;
        eventually(|| report(&format!("--pod checkout-0 --control.socket {socket}")))
    })?;
    let accesses = items(&report["lines"][0]["accesses"]);
    let mut names: Vec<_> =
        accesses.filter_map(|access| Some(access["function"].as_str()?.to_owned())).collect();
    names.sort();
    names.dedup();
    agent.stop()?;
    Ok(names)
}
