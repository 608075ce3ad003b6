//! The virtual PMU: its parameters, and its account of what it wrote.

use std::fmt::Display;
use std::fs;

use anyhow::{Context, Result, bail, ensure};

use crate::cgroups::{Cgroups, Layout};
use crate::{eventually, sh};

pub struct Pmu(());

/// The records of one thread in one cgroup, for one kind of access.
#[derive(Debug)]
pub struct Entry {
    pub tid: u32,
    pub cgroup: String,
    /// A load's data source code. Stores have none.
    pub source: Option<u16>,
    pub records: u64,
    /// The sum of the intervals in force.
    pub operations: u64,
}

impl Pmu {
    /// Loads the module. `pmu/driver.c` and `pmu/accesses.c` declare the parameters.
    pub fn load(parameters: &str) -> Result<Self> {
        sh(&format!("insmod /vspe.ko {parameters}"))?;
        Ok(Self(()))
    }

    pub fn set(&self, parameter: &str, value: impl Display) -> Result<()> {
        Ok(fs::write(format!("/sys/module/vspe/parameters/{parameter}"), value.to_string())?)
    }

    /// Lets busy CPUs run operations again, after [`crate::agent::Agent::settle`].
    pub fn resume(&self) -> Result<()> {
        self.set("operations", 2_000_000)
    }

    /// Waits until a tally has grown by `amount`.
    pub fn wait_for(&self, amount: u64, name: &str) -> Result<()> {
        let goal = self.tally(name)? + amount;
        eventually(|| {
            ensure!(self.tally(name)? >= goal, "too few {name}");
            Ok(())
        })
    }

    /// One of those that `pmu/ledger.c` names.
    pub fn tally(&self, name: &str) -> Result<u64> {
        let tallies = fs::read_to_string("/proc/vspe/tallies")?;
        let value = tallies.lines().find_map(|line| line.strip_prefix(name));
        Ok(value.with_context(|| format!("no tally is named {name}"))?.trim().parse()?)
    }

    pub fn ledger(&self, cgroups: &Cgroups) -> Result<Vec<Entry>> {
        let entry = |line: &str| {
            let fields = line.split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>()?;
            let [tid, v2, v1, is_store, source, records, operations] = fields[..] else {
                bail!("bad ledger line {line:?}");
            };
            let id = if cgroups.layout == Layout::V2 { v2 } else { v1 };
            let cgroup = cgroups.paths.get(&id).context("a cgroup that no test made")?.clone();
            let source = (is_store == 0).then_some(source as u16);
            Ok(Entry { tid: tid as u32, cgroup, source, records, operations })
        };
        fs::read_to_string("/proc/vspe/ledger")?.lines().map(entry).collect()
    }
}

/// Has the virtual PMU emit this access while the calling thread runs, if it is loaded.
pub fn register(pc: u64, address: u64, operation: &str, source: u16, latency: u16) -> Result<()> {
    if !fs::exists("/proc/vspe")? {
        return Ok(());
    }
    let line = format!("{pc:x} {address:x} {operation} {source} {latency}");
    Ok(fs::write("/proc/vspe/accesses", line)?)
}
