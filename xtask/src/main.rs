//! Builds, runs, tests and packages spe-exporter.

mod bench;
mod dist;
mod ebpf;
mod fuzz;
mod run;
mod test;
mod tools;
mod vm;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Builds, runs, tests and packages spe-exporter.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Serve metrics: live on a CPU with SPE, and from the demo elsewhere
    Run(run::Args),
    /// Rebuild the committed eBPF object
    BuildEbpf,
    /// Install what the checks need, and run them
    Test(test::Args),
    /// Measure what the agent costs, beside perf
    Bench(bench::Args),
    /// Print a command's CPU time and peak memory, for the benchmarks
    #[command(hide = true)]
    Cost(bench::cost::Args),
    /// Fuzz the parsers, for 10 minutes each
    Fuzz(fuzz::Args),
    /// Build the tarballs and the image into target/dist
    Dist(dist::Args),
    /// Regenerate the plain manifests, and the chart's copies of the rules and the dashboard
    Manifests,
    /// Churn 20,000 cgroups past the agent in a guest, and check that nothing grows
    Soak,
}

fn main() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    match Task::parse() {
        Task::Run(args) => run::run(&sh, args),
        Task::BuildEbpf => ebpf::update(&sh),
        Task::Test(args) => test::run(&sh, args),
        Task::Bench(args) => bench::run(&sh, args),
        Task::Cost(args) => bench::cost::print(args),
        Task::Fuzz(args) => fuzz::run(&sh, args),
        Task::Dist(args) => dist::run(&sh, args),
        Task::Manifests => dist::manifests::update(&sh),
        Task::Soak => vm::soak(&sh),
    }
}

/// The top of the checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}
