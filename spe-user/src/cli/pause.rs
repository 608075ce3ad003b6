//! `spe-exporter pause`.

use std::time::Duration;

use anyhow::Result;

use super::listen::Control;
use crate::agent::control::{MAX_PAUSE, Request};

#[derive(clap::Args)]
pub struct Args {
    /// How long, such as 90s or 10m, up to 24h. It replaces any pause in force, so 0s resumes
    #[arg(value_parser = parse_duration)]
    duration: Duration,
    #[command(flatten)]
    control: Control,
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration > MAX_PAUSE => Err("a pause lasts at most 24h".into()),
        result => result.map_err(|error| error.to_string()),
    }
}

pub fn run(Args { duration, control }: Args) -> Result<()> {
    control.ask(&Request::Pause(duration))?;
    let outcome = match duration {
        Duration::ZERO => "Sampling has resumed.\n".into(),
        _ => format!(
            "The PMU is free. Sampling resumes in {}.\n",
            humantime::format_duration(duration)
        ),
    };
    Ok(super::print(outcome)?)
}
