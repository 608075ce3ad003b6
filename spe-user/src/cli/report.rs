//! `spe-exporter report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::input::Replaying;
use super::listen::Control;
use crate::agent::control::{Reply, Request};
use crate::report::Query;

#[derive(clap::Args)]
pub struct Args {
    /// A perf.data, or - for standard input [default: ask the running agent]
    file: Option<PathBuf>,
    #[command(flatten)]
    control: Control,
    #[command(flatten)]
    replaying: Replaying,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let query = Query::default();
    let report = match &args.file {
        Some(file) => {
            let (_exposition, inspector) = args.replaying.replay(file, true)?;
            inspector.context("no evidence was kept")?.report(&query)
        }
        None => match args.control.ask(&Request::Report(query))? {
            Reply::Report(report) => *report,
            reply => bail!("the agent answered {reply:?}"),
        },
    };
    super::print(serde_json::to_string_pretty(&report)? + "\n")?;
    Ok(ExitCode::SUCCESS)
}
