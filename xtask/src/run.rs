//! `cargo xtask run`: the shortest way from a clone to metrics.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// Flags for `spe-exporter run`, or another command with its own
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(sh: &Shell, Args { mut arguments }: Args) -> Result<()> {
    cmd!(sh, "cargo build --release --package spe-user --target-dir target").run()?;
    let agent = crate::root().join("target/release/spe-exporter");

    if arguments.is_empty() && !should_have_spe(sh, &agent)? {
        eprintln!("This CPU is not known to have SPE, so this is the demo: its data is simulated.");
        arguments.push("demo".into());
    } else if arguments.first().is_none_or(|first| first.as_encoded_bytes().starts_with(b"-")) {
        arguments.insert(0, "run".into());
    }
    let command = if arguments[0] == "run" { tools::as_root(sh, &agent) } else { sh.cmd(&agent) };
    // Becoming the agent hands it the signals and the exit status.
    let error = Command::from(command).args(arguments).current_dir(std::env::current_dir()?).exec();
    Err(error).context("cannot start the agent")
}

/// Asks the agent's `doctor`, so that its table of CPU models is the only one.
fn should_have_spe(sh: &Shell, agent: &Path) -> Result<bool> {
    let diagnosis = cmd!(sh, "{agent} doctor --format json").ignore_status().read()?;
    let diagnosis: Value = serde_json::from_str(&diagnosis)?;
    let checks = diagnosis["checks"].as_array().context("doctor made no checks")?;
    let mut passed = checks.iter().filter(|check| check["ok"] == true);
    Ok(passed.any(|check| check["name"] == "spe_pmu" || check["name"] == "cpu_model"))
}
