//! Tests that drive the release agent inside a guest. `cargo xtask test vm` runs them.
//!
//! Emulation is slow, and slower on a loaded machine. So a test waits for a condition and compares
//! counts with the virtual PMU's ledger. It never asserts that something was quick.

mod agent;
mod cgroups;
mod confine;
mod pmu;
mod score;
mod scrape;
mod tests;
mod workload;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};

/// How long anything may take.
const PATIENCE: Duration = Duration::from_secs(90);

fn main() -> Result<()> {
    // These tests load a module and take CPUs offline.
    ensure!(Path::new("/vspe.ko").exists(), "this runs only in `cargo xtask test vm`'s guest");
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.split_first() {
        Some((verb, [name])) if verb == "test" => {
            // Emulation is slow enough without workloads holding up the test and the agent.
            rustix::process::setpriority_process(None, -20)?;
            let test = tests::ALL.iter().find(|(known, _)| known == name);
            test.with_context(|| format!("no test is named {name}"))?.1()
        }
        Some((verb, description)) if verb == "work" => workload::work(description),
        Some((verb, arguments)) if verb == "confine" => confine::exec(arguments),
        _ => bail!("usage: spe-guest test NAME"),
    }
}

/// Runs a shell command that must succeed, and returns its output.
fn sh(script: &str) -> Result<String> {
    let output = Command::new("sh").args(["-ec", script]).output()?;
    ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn set_online(cpu: u32, is_online: bool) -> Result<()> {
    sh(&format!("echo {} > /sys/devices/system/cpu/cpu{cpu}/online", u8::from(is_online))).map(drop)
}

/// In hex.
fn kernel_address(symbol: &str) -> Result<String> {
    let line = sh(&format!("grep -m 1 ' {symbol}$' /proc/kallsyms"))?;
    Ok(line.split(' ').next().unwrap_or_default().to_owned())
}

/// Repeats `check` until it succeeds, and fails with its last error when patience runs out.
fn eventually<T>(mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match check() {
            Err(_) if started.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(200)),
            outcome => return outcome.context("waited in vain"),
        }
    }
}
