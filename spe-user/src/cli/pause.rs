//! `spe-exporter pause`.

use std::time::Duration;

use anyhow::Result;

use super::flags::parse_delay;
use super::listen::Control;
use crate::agent::control::Request;

#[derive(clap::Args)]
pub struct Args {
    /// How long, such as 90s or 10m, up to 24h. It replaces any pause in force, so 0s resumes
    #[arg(value_parser = parse_delay)]
    duration: Duration,
    #[command(flatten)]
    control: Control,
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
