//! The series of each workload.
//!
//! They are nearly all of a scrape, and repeat the same long labels. So each workload's labels are
//! written once and then copied, which is several times quicker than the general encoder.

use std::fmt::{Display, Write};

use strum::VariantArray;

use crate::aggregate::{Series, Snapshot, Tally};
use crate::classify::Encoding;
use crate::model::{Cost, Level, Status, Verdict, Workload};

const TOPDOWN_CATEGORIES: [&str; 4] =
    ["retiring", "bad_speculation", "frontend_bound", "backend_bound"];
const PREFETCH_RESULTS: [&str; 3] = ["l2_hit", "l3_hit", "l3_miss"];

/// A workload's costs in one family, by the value of its extra label.
type Costs = Vec<(&'static str, Cost)>;

pub fn write(snapshot: &Snapshot, status: &Status, text: &mut String) {
    let series = snapshot.series.iter().map(|series| (series, labels(&series.workload))).collect();
    let mut out = Writer { series, text };
    let samples = |cost: Cost| cost.samples.into();
    let operations = |cost: Cost| cost.operations.into();
    let cycles = |cost: Cost| cost.cycles;
    let hitm = |tally: &Tally| hitm(tally, snapshot.reports_hitm);

    let family = Family::counter("spe_samples_total", "SPE records, unscaled.");
    out.costs(family, "op", by_op, samples);
    let family = Family::counter(
        "spe_loads_total",
        "Estimated loads by where the data came from, HITM included.",
    );
    out.costs(family, "level", loads, operations);
    let family = Family::counter(
        "spe_load_cycles_total",
        "Estimated total latency of the loads in spe_loads_total.",
    );
    out.costs(family, "level", loads, cycles);
    let family = Family::counter("spe_stores_total", "Estimated stores.");
    out.plain(family, |series| counted(series.tally.stores().operations));
    let family = Family::counter(
        "spe_tlb_walks_total",
        "Estimated loads and stores that walked the page table.",
    );
    out.plain(family, |series| counted(series.tally.tlb_walks));

    let family = Family::counter(
        "spe_hitm_total",
        "Estimated loads that hit a modified line in another cache.",
    );
    out.costs(family, "level", hitm, operations);
    let family = Family::counter(
        "spe_hitm_cycles_total",
        "Estimated total latency of the loads in spe_hitm_total.",
    );
    out.costs(family, "level", hitm, cycles);
    let family =
        Family::counter("spe_hitm_samples_total", "The records behind spe_hitm_total, unscaled.");
    out.costs(family, "level", hitm, samples);

    let family = Family::counter(
        "spe_contended_loads_total",
        "Estimated HITM loads (peer transfers where the CPU reports no HITM) by their line's verdict.",
    );
    out.costs(family, "verdict", contended, operations);
    let family = Family::counter(
        "spe_contended_load_cycles_total",
        "Estimated total latency of the loads in spe_contended_loads_total.",
    );
    out.costs(family, "verdict", contended, cycles);
    // Verdicts age only as samples come, so they would stand still for as long as a pause lasts.
    if !status.is_stopped() {
        let family =
            Family::gauge("spe_false_sharing_lines", "Cache lines now judged false sharing.");
        out.plain(family, |series| {
            let is_contended = series.tally.contended.iter().any(|cost| cost.samples > 0);
            (is_contended || series.false_sharing_lines > 0).then_some(series.false_sharing_lines)
        });
    }

    let family =
        Family::counter("spe_pmu_topdown_slots_total", "Issue slots by topdown level 1 category.");
    out.counts(family, "category", TOPDOWN_CATEGORIES, |tally| tally.topdown);
    let family = Family::counter(
        "spe_pmu_l2_prefetches_total",
        "L2 prefetches by where they found the line.",
    );
    out.counts(family, "result", PREFETCH_RESULTS, |tally| tally.prefetches);
}

fn counted(count: u64) -> Option<u64> {
    (count > 0).then_some(count)
}

fn sampled(costs: impl IntoIterator<Item = (&'static str, Cost)>) -> Costs {
    costs.into_iter().filter(|(_, cost)| cost.samples > 0).collect()
}

fn by_op(tally: &Tally) -> Costs {
    let mut loads = Cost::default();
    Level::VARIANTS.iter().for_each(|&level| loads += tally.loads(level));
    sampled([("load", loads), ("store", tally.stores()), ("other", tally.others())])
}

fn loads(tally: &Tally) -> Costs {
    sampled(Level::VARIANTS.iter().map(|&level| (level.into(), tally.loads(level))))
}

/// An alert can see a rise from zero only if the zero was exported.
fn hitm(tally: &Tally, reports_hitm: bool) -> Costs {
    let has_zeros = reports_hitm && tally.samples() > 0;
    let is_exported = |&&level: &&Level| {
        tally.hitm(level).samples > 0
            || (has_zeros && Encoding::Hip12.hitm_levels().any(|hitm| hitm == level))
    };
    Level::VARIANTS
        .iter()
        .filter(is_exported)
        .map(|&level| (level.into(), tally.hitm(level)))
        .collect()
}

fn contended(tally: &Tally) -> Costs {
    sampled(
        Verdict::VARIANTS
            .iter()
            .map(|&verdict| (verdict.into(), tally.contended[verdict as usize])),
    )
}

/// Empty labels are written too, so that a host service does not inherit the agent's.
fn labels(Workload { cgroup, namespace, pod, container }: &Workload) -> String {
    let [cgroup, namespace, pod, container] = [cgroup, namespace, pod, container]
        .map(|text| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    format!(r#"cgroup="{cgroup}",namespace="{namespace}",pod="{pod}",container="{container}""#)
}

struct Family {
    kind: &'static str,
    name: &'static str,
    help: &'static str,
}

impl Family {
    fn counter(name: &'static str, help: &'static str) -> Self {
        Self { kind: "counter", name, help }
    }

    fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { kind: "gauge", name, help }
    }
}

struct Writer<'a> {
    series: Vec<(&'a Series, String)>,
    text: &'a mut String,
}

impl Writer<'_> {
    fn costs(
        &mut self,
        family: Family,
        label: &'static str,
        costs: impl Fn(&Tally) -> Costs,
        value: impl Fn(Cost) -> u128,
    ) {
        self.family(family, |series| {
            costs(&series.tally).into_iter().map(|(name, cost)| (Some((label, name)), value(cost)))
        });
    }

    fn counts<const N: usize>(
        &mut self,
        family: Family,
        label: &'static str,
        names: [&'static str; N],
        counts: impl Fn(&Tally) -> Option<[u128; N]>,
    ) {
        self.family(family, |series| {
            let counts = counts(&series.tally).into_iter().flatten();
            names.into_iter().zip(counts).map(|(name, count)| (Some((label, name)), count))
        });
    }

    fn plain(&mut self, family: Family, value: impl Fn(&Series) -> Option<u64>) {
        self.family(family, |series| value(series).map(|value| (None, value)));
    }

    /// A family with no series is left out: absent is not zero.
    fn family<I, V: Display>(&mut self, family: Family, values: impl Fn(&Series) -> I)
    where
        I: IntoIterator<Item = (Option<(&'static str, &'static str)>, V)>,
    {
        let Family { kind, name, help } = family;
        let mut header = Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        for (series, labels) in &self.series {
            for (extra, value) in values(series) {
                self.text.extend(header.take());
                self.text.extend([name, "{", labels]);
                if let Some((label, text)) = extra {
                    self.text.extend([",", label, "=\"", text, "\""]);
                }
                writeln!(self.text, "}} {value}").expect("a String takes any text");
            }
        }
    }
}
