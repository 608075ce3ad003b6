//! The series of the node, and of the agent itself.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::family::Family;
use super::{Exposition, Mode};
use crate::classify::Encoding;
use crate::model::{CollectorStatus, Level, Loss, Status};

pub fn write(exposition: &Exposition, text: &mut String) {
    let Exposition { mode, snapshot, status, pause_remaining } = exposition;
    Family::gauge("spe_build_info", "The agent's version, and where its data comes from.")
        .add([("version", env!("CARGO_PKG_VERSION")), ("mode", mode.into())], 1.0)
        .write(text);
    collectors(status, text);
    // On a host that cannot be sampled, a count of zero would pass for a measurement.
    let samples =
        |collector: &CollectorStatus| collector.name == "spe" && collector.fault.is_none();
    if status.collectors.iter().any(samples) || snapshot.samples > 0 {
        sampling(exposition, text);
    }
    cpus(status, text);
    if *mode != Mode::Replay {
        Family::counter(
            "spe_flushes_total",
            "Times that a CPU was interrupted to flush its buffer.",
        )
        .add([], status.flushes as f64)
        .write(text);
        Family::gauge("spe_pause_remaining_seconds", "Time until a pause ends, or 0.")
            .add([], pause_remaining.as_secs_f64())
            .write(text);
    }
    Family::counter("spe_intervals_total", "Context switches and other interval ends received.")
        .add([], snapshot.intervals as f64)
        .write(text);
    let mut losses = Family::counter("spe_losses_total", "Data that went missing, by cause.");
    for &loss in Loss::VARIANTS {
        losses.add([("reason", loss.into())], snapshot.losses[loss as usize] as f64);
    }
    losses.write(text);
}

fn collectors(status: &Status, text: &mut String) {
    let mut up = Family::gauge(
        "spe_collector_up",
        "Whether a collector that was asked for works, and if not, why.",
    );
    for collector in &status.collectors {
        let labels =
            [("collector", collector.name), ("reason", collector.fault.unwrap_or_default())];
        up.add(labels, collector.fault.is_none().into());
    }
    up.write(text);
    let mut hooks = Family::gauge("spe_hook_up", "Whether an eBPF hook is attached.");
    for &(hook, attached) in &status.hooks {
        hooks.add([("hook", hook)], attached.into());
    }
    hooks.write(text);
}

fn cpus(status: &Status, text: &mut String) {
    let mut counts = BTreeMap::<_, u32>::new();
    status.cpus.iter().for_each(|cpu| *counts.entry((cpu.midr, cpu.state)).or_default() += 1);
    let mut cpus = Family::gauge("spe_cpus", "CPUs by model, data source encoding and state.");
    for ((midr, state), count) in counts {
        let encoding = midr.and_then(Encoding::of).map_or("unknown", Into::into);
        let midr = midr.map_or("unknown".into(), |midr| midr.to_string());
        cpus.add([("midr", &*midr), ("encoding", encoding), ("state", state.into())], count.into());
    }
    cpus.write(text);

    let mut in_force: Vec<_> = status.cpus.iter().filter_map(|cpu| cpu.period).collect();
    in_force.sort_unstable();
    let mut periods =
        Family::gauge("spe_sampling_period", "Operations between samples, over the sampling CPUs.");
    for (stat, period) in [
        ("min", in_force.first()),
        ("median", in_force.get(in_force.len() / 2)),
        ("max", in_force.last()),
    ] {
        if let Some(period) = period {
            periods.add([("stat", stat)], period.get().into());
        }
    }
    periods.write(text);
}

fn sampling(Exposition { mode, snapshot, status, .. }: &Exposition, text: &mut String) {
    // A recording that has no timestamps, or no clock for them, does not tell how long it took.
    if *mode != Mode::Replay || !status.sampled.is_zero() {
        Family::counter(
            "spe_sampled_cpu_seconds_total",
            "Time that sampling ran, summed over CPUs.",
        )
        .add([], status.sampled.as_secs_f64())
        .write(text);
    }
    Family::counter("spe_records_total", "SPE records decoded, of all workloads.")
        .add([], snapshot.samples as f64)
        .write(text);
    Family::counter(
        "spe_retired_samples_total",
        "SPE records of workloads whose series are no longer exported.",
    )
    .add([], snapshot.retired as f64)
    .write(text);

    let mut latency =
        Family::histogram("spe_load_latency_cycles", "Estimated loads by total latency.");
    for &level in Level::VARIANTS {
        let histogram = snapshot.latencies.of(level);
        if let count @ 1.. = histogram.count() {
            let buckets = histogram.cumulative();
            latency.add_histogram(
                [("level", level.into())],
                buckets,
                count,
                histogram.cycles as f64,
            );
        }
    }
    latency.write(text);
}
