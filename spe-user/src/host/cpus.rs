//! The host's CPUs.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{CpuList, Error, Paths, read};
use crate::model::{Cpu, Midr};

/// One unbroken time online of a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stint(u64);

impl Paths {
    pub fn online_cpus(&self) -> Result<CpuList, Error> {
        read(&self.sysfs.join("devices/system/cpu/online"))
    }

    /// The CPUs that exist, online or not.
    pub fn present_cpus(&self) -> Result<CpuList, Error> {
        read(&self.sysfs.join("devices/system/cpu/present"))
    }

    /// The kernel makes this folder anew whenever the CPU comes online.
    pub fn stint(&self, cpu: Cpu) -> Option<Stint> {
        Some(Stint(self.cpu_folder(cpu).join("topology").metadata().ok()?.ino()))
    }

    /// Only an arm64 CPU that is online shows one.
    pub fn midr(&self, cpu: Cpu) -> Option<Midr> {
        read(&self.cpu_folder(cpu).join("regs/identification/midr_el1")).ok()
    }

    /// The line size of the first online CPU's innermost cache, where firmware describes it.
    pub fn cache_line_size(&self) -> Option<u32> {
        let cpu = self.online_cpus().ok()?.iter().next()?;
        read(&self.cpu_folder(cpu).join("cache/index0/coherency_line_size")).ok()
    }

    pub fn cpu_folder(&self, cpu: Cpu) -> PathBuf {
        self.sysfs.join(format!("devices/system/cpu/cpu{cpu}"))
    }
}
