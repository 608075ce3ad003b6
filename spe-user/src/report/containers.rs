//! The part of a report that comes from the counters: who loses how much, and at which level.

use std::cmp::Reverse;

use strum::VariantArray;

use crate::aggregate::{Series, Snapshot};
use crate::model::Level;

use super::Query;
use super::schema::{Container, LevelMix};

/// The workloads that match the query, costliest first.
pub fn containers(snapshot: &Snapshot, query: &Query) -> Vec<Container> {
    let matching = snapshot.series.iter().filter(|series| query.matches(&series.workload));
    let mut containers: Vec<_> = matching.map(describe).collect();
    containers.sort_by_key(|c| Reverse((c.contended_cycles, c.load_cycles, c.samples)));
    containers.truncate(query.limit());
    containers
}

/// Keeps a report that its filter has emptied from reading as a clean one.
pub fn missed_filter(snapshot: &Snapshot, matching: &[Container]) -> Option<&'static str> {
    (matching.is_empty() && !snapshot.series.is_empty()).then_some(
        "No container matches the filter. It may be misspelt, on another node, idle, new, gone, \
         or counted under `other`.",
    )
}

/// Why a report with no lines may not mean that there is no contention.
pub fn blind_spot(snapshot: &Snapshot) -> Option<&'static str> {
    let tallies = || snapshot.series.iter().map(|series| &series.tally);
    if tallies().flat_map(|tally| tally.contended).any(|cost| cost.samples > 0) {
        None
    } else if tallies().any(|tally| Level::VARIANTS.iter().any(|&at| tally.hitm(at).samples > 0)) {
        Some("There are HITM loads, but sharing detection is off (--no-collector.sharing).")
    } else if snapshot.samples == 0 {
        Some("Nothing has been sampled. `spe-exporter doctor` checks whether it can be.")
    } else {
        (!snapshot.reports_hitm).then_some("These CPUs are not known to report HITM loads.")
    }
}

fn describe(Series { workload, tally, false_sharing_lines, .. }: &Series) -> Container {
    let mix = |&level: &Level| {
        let loads = tally.loads(level);
        let mix = LevelMix { level, loads: loads.operations, cycles: loads.cycles };
        (loads.samples > 0).then_some(mix)
    };
    let levels: Vec<_> = Level::VARIANTS.iter().filter_map(mix).collect();
    Container {
        workload: workload.clone(),
        samples: tally.samples(),
        load_cycles: levels.iter().map(|mix| mix.cycles).sum(),
        contended_cycles: tally.contended.iter().map(|cost| cost.cycles).sum(),
        false_sharing_lines: *false_sharing_lines,
        levels,
    }
}
