//! Where the L2 prefetcher's requests were served, on AMD Zen.

use super::{EventSet, Formula, Unavailable};
use crate::host::{self, Paths};

pub const L2_PREFETCH: &str = "l2-prefetch";

/// Hit in L2; missed L2 and hit in L3; missed both. The unit mask selects every prefetcher.
const EVENTS: [&str; 3] =
    ["event=0x70,umask=0xff", "event=0x71,umask=0xff", "event=0x72,umask=0xff"];

/// The families on which those events mean that.
const FAMILIES: [(u32, &str); 2] = [(0x17, "Zen 1 or 2"), (0x19, "Zen 3 or 4")];

pub fn l2_prefetch(paths: &Paths) -> Result<EventSet, Unavailable> {
    let cpuinfo: String = host::read(&paths.procfs.join("cpuinfo"))?;
    let is_amd = host::field(&cpuinfo, "vendor_id") == Some("AuthenticAMD");
    let family = host::field(&cpuinfo, "cpu family").and_then(|family| family.parse().ok());
    let known = FAMILIES.iter().find(|&&(known, _)| is_amd && family == Some(known));
    let (_, generation) = known.ok_or(Unavailable::NotZen)?;

    let pmu = paths.pmus()?.into_iter().find(|pmu| pmu.name == "cpu");
    let pmu = pmu.ok_or(Unavailable::NoPmu("AMD"))?;
    Ok(EventSet {
        collector: L2_PREFETCH,
        events: EVENTS.iter().map(|terms| pmu.encode(terms)).collect::<Result<_, _>>()?,
        description: format!("this {generation} counts L2 prefetches by outcome"),
        formula: Formula::Prefetches,
    })
}
