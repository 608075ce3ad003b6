//! Topdown level 1 on Arm: what became of each slot in which an operation could have issued.

use super::{EventSet, Formula, Unavailable};
use crate::host::{Paths, Pmu};
use crate::model::Midr;

pub const TOPDOWN: &str = "topdown";

/// By their names in sysfs, in the order that [`Slots::split`] takes.
const EVENTS: [&str; 6] = [
    "cpu_cycles",
    "op_retired",
    "op_spec",
    "stall_slot",
    "stall_slot_frontend",
    "stall_slot_backend",
];

/// How a core counts its issue slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    pub width: u64,
    /// Each cycle adds one too many to `stall_slot` and to `stall_slot_frontend`.
    pub overcounts: bool,
}

impl Slots {
    /// Gives the slots that were retiring, bad speculation, frontend bound and backend bound.
    ///
    /// The counters are read one after another, so small counts can contradict each other. What
    /// would then be negative is zero.
    pub fn split(self, counts: [u64; EVENTS.len()]) -> [u64; 4] {
        let [cycles, retired, speculated, stalled, frontend, backend] = counts;
        let corrected = |stalls: u64| stalls.saturating_sub(cycles * u64::from(self.overcounts));
        let issued = cycles.saturating_mul(self.width).saturating_sub(corrected(stalled));
        let useful = u128::from(issued) * u128::from(retired.min(speculated));
        let (retiring, wasted) = match useful.checked_div(speculated.into()) {
            Some(retiring) => (retiring as u64, issued - retiring as u64),
            None => (0, 0),
        };
        [retiring, wasted, corrected(frontend), backend]
    }
}

pub fn topdown(paths: &Paths) -> Result<EventSet, Unavailable> {
    let (pmu, overcounts) = core_pmu(paths)?;
    let width = pmu.capability("slots")?.filter(|&width| width > 0);
    let width = width.ok_or_else(|| Unavailable::NoWidth(pmu.name.clone()))?;

    let (mut events, mut missing) = (Vec::new(), Vec::new());
    for name in EVENTS {
        match pmu.event(name)? {
            Some(event) => events.push(event),
            None => missing.push(name),
        }
    }
    if !missing.is_empty() {
        return Err(Unavailable::MissingEvents { pmu: pmu.name, width, missing });
    }
    let note = if overcounts { ", corrected for the Neoverse N2's over-count" } else { "" };
    Ok(EventSet {
        collector: TOPDOWN,
        events,
        description: format!("{} has {width} issue slots a cycle{note}", pmu.name),
        formula: Formula::Topdown(Slots { width, overcounts }),
    })
}

/// The one PMU of all cores, and whether they over-count.
fn core_pmu(paths: &Paths) -> Result<(Pmu, bool), Unavailable> {
    let mut core_pmus = Vec::new();
    for pmu in paths.pmus()? {
        core_pmus.extend(pmu.cpus("cpus")?.map(|cpus| (pmu, cpus)));
    }
    let (pmu, cpus) = core_pmus.pop().ok_or(Unavailable::NoPmu("Arm"))?;
    let online = paths.online_cpus()?;
    // A device tree may give one generic PMU to cores of several kinds.
    let midrs = online.iter().filter_map(|cpu| paths.midr(cpu));
    let mut kinds: Vec<_> = midrs.map(|it| (it.implementer(), it.part(), overcounts(it))).collect();
    kinds.dedup();
    if !core_pmus.is_empty() || kinds.len() > 1 || online.iter().any(|cpu| !cpus.contains(cpu)) {
        return Err(Unavailable::MixedCores);
    }
    Ok((pmu, matches!(kinds[..], [(.., true)])))
}

/// Neoverse N2, r0p0 to r0p2. In the Azure Cobalt 100 it has Microsoft's implementer code.
fn overcounts(midr: Midr) -> bool {
    matches!(
        (midr.implementer(), midr.part(), midr.variant(), midr.revision()),
        (0x41 | 0x6d, 0xd49, 0, 0..=2)
    )
}
