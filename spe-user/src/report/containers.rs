//! The part of a report that comes from the counters: who loses how much, and at which level.

use std::cmp::Reverse;

use strum::VariantArray;

use crate::aggregate::{Series, Snapshot};
use crate::model::Level;

use super::Query;
use super::schema::{Container, LevelMix};

/// All the workloads that match the query, costliest first.
pub fn containers(snapshot: &Snapshot, query: &Query) -> Vec<Container> {
    let matching = snapshot.series.iter().filter(|series| query.matches(&series.workload));
    let mut containers: Vec<_> = matching.map(describe).collect();
    containers.sort_by_key(|c| Reverse((c.contended_cycles, c.load_cycles, c.samples)));
    containers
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
