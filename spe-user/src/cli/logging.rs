//! Logs, on standard error.

use std::io::{self, IsTerminal};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;

#[derive(clap::Args, Clone, Copy)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// The least severe messages to log: trace, debug, info, warn or error
    #[arg(
        long = "log.level",
        env = "SPE_LOG_LEVEL",
        global = true,
        default_value = "info",
        value_name = "LEVEL"
    )]
    log_level: LevelFilter,
    /// How to write them
    #[arg(
        long = "log.format",
        env = "SPE_LOG_FORMAT",
        global = true,
        default_value = "text",
        value_name = "FORMAT"
    )]
    #[arg(ignore_case = true)]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    #[value(alias = "logfmt")]
    Text,
    Json,
}

impl Args {
    pub fn init(self) {
        let logs = tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(self.log_level);
        // Reporting a closed standard error, to standard error, would panic.
        let logs = logs.with_target(false).log_internal_errors(false);
        match self.log_format {
            Format::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
    }

    /// Tells of the error that ends the program.
    pub fn report(self, error: &anyhow::Error) {
        match self.log_format {
            Format::Text => eprintln!("error: {error:#}"),
            Format::Json => tracing::error!("{error:#}"),
        }
    }
}
