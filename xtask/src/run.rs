//! `cargo xtask run`: the shortest way from a clone to metrics.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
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

    if arguments.is_empty() && !should_have_spe(sh) {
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

fn should_have_spe(sh: &Shell) -> bool {
    let has_pmu = sh.path_exists("/sys/bus/event_source/devices/arm_spe_0");
    let midr = sh.read_file("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    let midr = midr.ok().and_then(|text| u32::from_str_radix(text.trim().get(2..)?, 16).ok());
    has_pmu || midr.is_some_and(spe_common::implements_spe)
}
