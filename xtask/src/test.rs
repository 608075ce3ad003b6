//! `cargo xtask test`: every check, in stages.

use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::tools::{self, Arch, Dependencies, debian, rust};
use crate::{ebpf, vm};

#[derive(clap::Args)]
pub struct Args {
    /// The stages to run [default: all]
    stages: Vec<Stage>,
    #[command(flatten)]
    guest: vm::Args,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Stage {
    /// rustfmt, cargo check, and clippy with warnings denied
    Lint,
    /// The committed eBPF object equals a fresh build
    Ebpf,
    /// Unit, property and end-to-end tests, with the programs that they compare against
    Unit,
    /// The decoder's tests, built for arm64
    Arm64,
    /// The rules, chart and packages, against Prometheus, Alertmanager and kube-apiserver
    Deploy,
    /// The release agent in emulated arm64 guests
    Vm,
}

pub fn run(sh: &Shell, args: Args) -> Result<()> {
    if !args.stages.is_empty() {
        return run_stages(sh, &args.stages, &args.guest);
    }
    thread::scope(|scope| {
        // Downloads and the agent's one codegen unit leave cores idle, so they start at once.
        // Whatever fails here is tried again by the stage that needs it, which reports the error.
        let (ahead, guest) = (sh.clone(), &args.guest);
        scope.spawn(move || vm::prepare(&ahead, guest));
        run_stages(sh, Stage::value_variants(), guest)
    })
}

fn run_stages(sh: &Shell, stages: &[Stage], guest: &vm::Args) -> Result<()> {
    let mut summary = String::new();
    let mut all_passed = true;
    for stage in stages {
        let started = Instant::now();
        let outcome = match stage {
            Stage::Lint => lint(sh),
            Stage::Ebpf => ebpf::check_fresh(sh),
            Stage::Unit => unit(sh),
            Stage::Arm64 => arm64(sh),
            Stage::Deploy => crate::dist::check::run(sh),
            Stage::Vm => vm::test(sh, guest),
        };
        all_passed &= outcome.is_ok();
        let verdict = outcome.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into());
        let name = format!("{stage:?}").to_lowercase();
        summary += &format!("{name:<8}{:>5} s  {verdict}\n", started.elapsed().as_secs());
    }
    eprint!("\n{summary}");
    ensure!(all_passed, "a stage failed");
    Ok(())
}

fn lint(sh: &Shell) -> Result<()> {
    let native = ["--locked", "--workspace", "--exclude", "spe-ebpf", "--all-targets"];
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo check {native...}").run()?;
    cmd!(sh, "cargo clippy {native...} -- -D warnings").run()?;
    ebpf::clippy(sh)
}

fn unit(sh: &Shell) -> Result<()> {
    tools::gcc(sh, Arch::Arm64)?;
    debian::install(sh, &["clang", "dwz", "g++", "llvm"])?;
    let go = tools::conda(sh, "go-nocgo", Dependencies::With)?.join("bin");
    cmd!(sh, "cargo test --locked --workspace --exclude spe-ebpf --no-fail-fast")
        .args(["--exclude", "spe-deploy-tests", "--exclude", "spe-decoder-tests"])
        .env("PATH", format!("{}:{}", go.display(), sh.var("PATH")?))
        .env("SPE_TEST_PERF", tools::perf(sh)?)
        .env("SPE_TEST_PROMTOOL", tools::promtool(sh)?)
        .env("SPE_TEST_CHROMIUM", tools::chromium(sh)?)
        .run()?;
    Ok(())
}

fn arm64(sh: &Shell) -> Result<()> {
    let runner = rust::target_variable(Arch::Arm64, "RUNNER");
    rust::static_cargo(sh, "test", Arch::Arm64)?
        .envs(tools::emulator(sh, Arch::Arm64)?.map(|qemu| (runner, qemu)))
        .args(["--package", "spe-decoder-tests"])
        .run()?;
    Ok(())
}
