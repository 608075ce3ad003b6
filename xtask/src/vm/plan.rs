//! Which guest test runs on which kernel. Faults are spread over the kernels, to save time.

use std::path::Path;

use anyhow::Result;
use xshell::Shell;

use super::kernel::{Kernel, NEWEST_16K, V5_10, V6_1, V6_12};

pub const EVERY_KERNEL: &[Kernel] = &[V5_10, V6_1, V6_12, NEWEST_16K];

#[rustfmt::skip]
pub const TESTS: &[Test] = &[
    Test::new("virtual_pmu", EVERY_KERNEL),
];

pub const SOAK: Test = Test { timeout_seconds: 2 * 3600, ..Test::new("soak", &[V6_12]) };

pub struct Test {
    /// As in `xtask/guest/src/tests/mod.rs`.
    pub name: &'static str,
    pub kernels: &'static [Kernel],
    pub cpus: u32,
    /// Only a hung guest should ever reach this.
    pub timeout_seconds: u32,
    /// Adds files under the folder that becomes the guest's root.
    pub files: fn(&Shell, Kernel, &Path) -> Result<()>,
}

impl Test {
    const fn new(name: &'static str, kernels: &'static [Kernel]) -> Self {
        Self { name, kernels, cpus: 2, timeout_seconds: 600, files: |_, _, _| Ok(()) }
    }
}
