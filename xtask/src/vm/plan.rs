//! Which guest test runs on which kernel. Faults are spread over the kernels, to save time.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::kernel::{Kernel, NEWEST_16K, V5_10, V6_1, V6_12};
use crate::dist::guest::{node, pods, server};
use crate::tools::{self, Arch, Dependencies, debian};

pub const EVERY_KERNEL: &[Kernel] = &[V5_10, V6_1, V6_12, NEWEST_16K];

/// Short ones come last, so that no core waits long for the end.
#[rustfmt::skip]
pub const TESTS: &[Test] = &[
    Test { files: node, ..Test::new("container_metrics", &[V6_12]) },
    Test { files: node, ..Test::new("container_symbols", &[V6_12]) },
    Test { files: server, ..Test::new("systemd", &[V6_12]) },
    Test { files: node, ..Test::new("container_v1", &[V6_1]) },
    Test { files: pods, ..Test::new("container_memlock", &[V5_10]) },
    Test { files: programs, ..Test::new("symbols", &[V6_12]) },
    Test { files: programs, ..Test::new("locks", &[V6_1]) },
    Test { files: perf, ..Test::new("recorded_by_perf", &[V6_12]).with_cpus(3) },
    Test::new("stall",              &[V6_12]).in_parallel(),
    Test::new("attribution_v2",     &[V6_1, V6_12, NEWEST_16K]).with_cpus(3).in_parallel(),
    Test::new("attribution_v1",     &[V5_10, V6_12]).with_cpus(3).in_parallel(),
    Test::new("attribution_hybrid", &[V6_1]).with_cpus(3),
    Test::new("bare_kernel",        &[V5_10]).with_cpus(3).in_parallel(),
    Test::new("changing_tasks",     &[V6_12]),
    Test::new("from_a_pod",         &[V6_1]),
    Test::new("hotplug",            &[V5_10, NEWEST_16K]),
    Test::new("hardware_losses",    &[NEWEST_16K]).in_parallel(),
    Test::new("without_spe",        &[V6_1]),
    Test::new("two_pmus",           &[V6_1]).with_cpus(6),
    Test::new("period_change",      &[V6_12]),
    Test::new("flood",              &[V6_12]),
    Test::new("gentle_start",       &[V6_1]),
    Test::new("odd_periods",        &[V5_10]),
    Test::new("sharing_the_pmu",    &[V6_1]),
    Test::new("counting_alone",     &[V6_12]),
    Test::new("counting_with_spe",  &[V6_12]),
    Test::new("counting_refused",   &[V5_10]),
    Test::new("doctor",             &[V6_12]),
    Test::new("short_of_resources", &[V6_12]),
    Test::new("sigkill",            &[V5_10]),
];

/// On one CPU, since more would only take turns.
pub const SOAK: Test =
    Test { timeout_seconds: 2 * 3600, ..Test::new("soak", &[V6_12]).with_cpus(1) };

pub struct Test {
    /// As in `xtask/guest/src/tests/mod.rs`.
    pub name: &'static str,
    pub kernels: &'static [Kernel],
    pub cpus: u32,
    pub pace: Pace,
    /// Only a hung guest should ever reach this.
    pub timeout_seconds: u32,
    /// Adds files under the folder that becomes the guest's root.
    pub files: fn(&Shell, Kernel, &Path) -> Result<()>,
}

/// How a guest's CPUs run, and what its clocks follow.
#[derive(Clone, Copy)]
pub enum Pace {
    /// The CPUs take turns, and time passes by instructions. So a slow or stalled host does not
    /// show in the guest, and waiting costs nothing.
    Counted,
    /// The CPUs run at once, by the host's clock, so that the kernel and the agent can race.
    Parallel,
}

impl Test {
    const fn new(name: &'static str, kernels: &'static [Kernel]) -> Self {
        let pace = Pace::Counted;
        Self { name, kernels, cpus: 2, pace, timeout_seconds: 600, files: |_, _, _| Ok(()) }
    }

    const fn in_parallel(self) -> Self {
        Self { pace: Pace::Parallel, ..self }
    }

    const fn with_cpus(self, cpus: u32) -> Self {
        Self { cpus, ..self }
    }
}

/// Builds of a program with false sharing, and of one with a lock.
fn programs(sh: &Shell, _: Kernel, root: &Path) -> Result<()> {
    let gcc = tools::gcc(sh, Arch::Arm64)?;
    for (name, source, flags) in [
        ("packed", "counters.c", "-UPADDED"),
        ("padded", "counters.c", "-DPADDED"),
        ("stripped", "counters.c", "-Wl,--build-id=0x0123 -s"),
        ("stripped.debug", "counters.c", "-Wl,--build-id=0x0123"),
        ("pthread", "lock.c", "-UHOMEMADE"),
        ("homemade", "lock.c", "-DHOMEMADE"),
    ] {
        let flags = flags.split(' ');
        let compile = cmd!(sh, "{gcc} -O2 -g -Wall -Werror -static-pie -pthread {flags...}");
        compile.arg(format!("xtask/guest/{source}")).arg("-o").arg(root.join(name)).run()?;
    }
    Ok(())
}

/// Debian's newest perf, and those programs for it to record.
fn perf(sh: &Shell, kernel: Kernel, root: &Path) -> Result<()> {
    const SCRIPT: &str = r#"mkdir lib; cp "$0/bin/perf" bin; cp -a "$0"/lib/*-linux-gnu/*.so* lib"#;
    let from =
        debian::unpack(sh, debian::NEWEST, Arch::Arm64, &["linux-perf"], Dependencies::With)?;
    programs(sh, kernel, root)?;
    let _cwd = sh.push_dir(root);
    Ok(cmd!(sh, "sh -ec {SCRIPT} {from}/usr").quiet().run()?)
}
