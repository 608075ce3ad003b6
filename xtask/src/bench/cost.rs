//! What a whole process costs, by the kernel's accounts.
//!
//! A child's peak memory starts at its parent's. So its parent is a new `xtask cost`, which is
//! smaller than anything that it measures, whatever the benchmarks have allocated.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use super::median;

#[derive(Clone, Copy)]
pub struct Cost {
    /// User and system time, of all threads.
    pub seconds: f64,
    pub peak_mib: f64,
}

impl Cost {
    /// The medians of several runs.
    pub fn of(command: &Command, runs: usize) -> Result<Self> {
        let mut parent = Command::new(std::env::current_exe()?);
        parent.args(["cost", &runs.to_string(), "--"]).arg(command.get_program());
        let output = parent.args(command.get_args()).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "cannot measure {command:?}");
        let [seconds, peak_mib] = serde_json::from_slice(&output.stdout)?;
        Ok(Self { seconds, peak_mib })
    }
}

#[derive(clap::Args)]
pub struct Args {
    runs: usize,
    program: OsString,
    args: Vec<OsString>,
}

/// The other end of [`Cost::of`].
pub fn print(Args { runs, program, args }: Args) -> Result<()> {
    let mut command = Command::new(program);
    command.args(args).stdout(Stdio::null()).stderr(Stdio::null());
    let run = |_| {
        let end = command.spawn().with_context(|| format!("{command:?}"))?.wait4()?;
        ensure!(end.status.success(), "{command:?} ended with {}", end.status);
        Ok(end.rusage)
    };
    let runs = (0..runs).map(run).collect::<Result<Vec<_>>>()?;
    let seconds = median(runs.iter().map(|run| (run.utime + run.stime).as_secs_f64()));
    let peak_mib = median(runs.iter().map(|run| run.maxrss as f64 / f64::from(1 << 20)));
    println!("{:?}", [seconds, peak_mib]);
    Ok(())
}
