//! `cargo xtask test`: every check, in stages.

use std::thread;
use std::time::{Duration, Instant};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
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

struct Outcome {
    stage: Stage,
    took: Duration,
    result: Result<()>,
}

pub fn run(sh: &Shell, args: Args) -> Result<()> {
    let outcomes = match args.stages.as_slice() {
        [] => run_all(sh, &args.guest),
        stages => stages.iter().map(|stage| stage.run(sh, &args.guest)).collect(),
    };
    eprintln!();
    for Outcome { stage, took, result } in &outcomes {
        let name = format!("{stage:?}").to_lowercase();
        let verdict = result.as_ref().map_or_else(|it| format!("FAILED: {it:#}"), |()| "ok".into());
        eprintln!("{name:<8}{:>5} s  {verdict}", took.as_secs());
    }
    ensure!(outcomes.iter().all(|outcome| outcome.result.is_ok()), "a stage failed");
    Ok(())
}

/// Downloads, the agent's one codegen unit and Prometheus's clock each leave cores idle, so they go
/// beside the other stages.
fn run_all(sh: &Shell, guest: &vm::Args) -> Vec<Outcome> {
    thread::scope(|scope| {
        let aside = sh.clone();
        let deploy = scope.spawn(move || {
            // Whatever fails here is tried again by the stage that needs it, which tells the error.
            let _ = vm::prepare(&aside, guest);
            Stage::Deploy.run(&aside, guest)
        });
        let others = Stage::value_variants().iter().filter(|&&stage| stage != Stage::Deploy);
        let mut outcomes: Vec<_> = others.map(|stage| stage.run(sh, guest)).collect();
        outcomes.push(deploy.join().expect("a stage does not panic"));
        outcomes
    })
}

impl Stage {
    fn run(self, sh: &Shell, guest: &vm::Args) -> Outcome {
        let started = Instant::now();
        let result = match self {
            Self::Lint => lint(sh),
            Self::Ebpf => ebpf::check_fresh(sh),
            Self::Unit => unit(sh),
            Self::Arm64 => arm64(sh),
            Self::Deploy => crate::dist::check::run(sh),
            Self::Vm => vm::test(sh, guest),
        };
        Outcome { stage: self, took: started.elapsed(), result }
    }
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
    debian::install(sh, &["clang", "dwz", "g++", "lld", "llvm"])?;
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
