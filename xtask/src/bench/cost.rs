//! What a whole process costs, by the kernel's accounts.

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
    pub fn of(command: &mut Command, runs: usize) -> Result<Self> {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let run = |_| {
            // A child inherits the peak memory of this process, so that is set back first.
            std::fs::write("/proc/self/clear_refs", "5")?;
            let end = command.spawn().with_context(|| format!("{command:?}"))?.wait4()?;
            ensure!(end.status.success(), "{command:?} ended with {}", end.status);
            Ok(end.rusage)
        };
        let runs = (0..runs).map(run).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            seconds: median(runs.iter().map(|run| (run.utime + run.stime).as_secs_f64())),
            peak_mib: median(runs.iter().map(|run| run.maxrss as f64 / f64::from(1 << 20))),
        })
    }
}
