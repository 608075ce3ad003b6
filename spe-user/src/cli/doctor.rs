//! `spe-exporter doctor`.

use std::process::ExitCode;

use anyhow::Result;

use super::paths::HostPaths;
use crate::doctor;

#[derive(clap::Args)]
pub struct Args {
    /// Also sample two threads that falsely share a line, and compare the codes with our tables
    #[arg(long)]
    probe: bool,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    paths: HostPaths,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let diagnosis = doctor::diagnose(&args.paths.paths(), args.probe);
    super::print(match args.format {
        Format::Text => diagnosis.to_string(),
        Format::Json => serde_json::to_string_pretty(&diagnosis)? + "\n",
    })?;
    Ok(if diagnosis.ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
