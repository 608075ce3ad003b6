//! `cargo xtask bench`: what the agent costs, beside perf where perf can do the same.
//!
//! docs/performance.md gives the method. All samples are simulated.

mod always_on;
pub mod cost;
mod instructions;
mod libraries;
mod procfs;
mod recordings;
mod running;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::tools::{self, Arch};

#[derive(clap::Args)]
pub struct Args {
    /// The benchmarks to run [default: all]
    benchmarks: Vec<Benchmark>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// `replay --once` beside `perf report`
    Replay,
    /// `report` beside `perf c2c report`, which needs about 6 GiB
    Report,
    /// The instructions of `replay --once` on arm64, counted under emulation
    Arm64,
    /// Ten times the samples
    Scale,
    /// A host of 384 CPUs and 500 containers
    Host,
    /// Naming contention in large arm64 libraries, which takes a download of 400 MB
    Libraries,
    /// A hundredfold load step, and two contending CPUs among 384
    Governor,
    /// The size of the eBPF programs
    Hooks,
}

pub fn run(sh: &Shell, args: Args) -> Result<()> {
    let target = crate::root().join("target");
    cmd!(sh, "cargo build --release --locked --package spe-user --target-dir {target}").run()?;
    let agent = target.join("release/spe-exporter");
    let all = Benchmark::value_variants();
    for benchmark in if args.benchmarks.is_empty() { all } else { &args.benchmarks } {
        match benchmark {
            Benchmark::Replay => recordings::replay(&agent, &tools::perf(sh)?)?,
            Benchmark::Report => recordings::report(&agent, &tools::perf(sh)?)?,
            Benchmark::Arm64 => match tools::emulator(sh, Arch::Arm64)? {
                Some(qemu) => recordings::arm64(&tools::rust::agent(sh, Arch::Arm64)?, &qemu)?,
                None => println!("\nSKIPPED counting arm64 instructions: this machine times them"),
            },
            Benchmark::Scale => recordings::scale(&agent)?,
            Benchmark::Host => always_on::host(sh, &agent)?,
            Benchmark::Libraries => libraries::run(sh, &agent)?,
            Benchmark::Governor => {
                always_on::surge(&agent)?;
                always_on::haystack(&agent)?;
            }
            Benchmark::Hooks => {
                println!("\nThe hooks");
                crate::ebpf::costs(sh)?.lines().for_each(|line| println!("  {line}"));
            }
        }
    }
    Ok(())
}

/// Where to write a recording. It stays there, for profiling.
fn recording(name: &str) -> Result<PathBuf> {
    let folder = crate::root().join("target/bench");
    std::fs::create_dir_all(&folder)?;
    Ok(folder.join(format!("{name}.perf.data")))
}

/// Prints a figure beside its target.
fn judge(figure: String, target: &str, is_met: bool) {
    println!("  {figure:<84} {} {target}", if is_met { "meets" } else { "MISSES" });
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
