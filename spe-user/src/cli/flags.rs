//! Flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, value_parser};

use crate::agent::control::MAX_PAUSE;
use crate::agent::{Pacing, Settings};
use crate::governor;
use crate::model::Period;
use crate::naming::{Names, Namespaces};
use crate::sharing::LineSize;
use crate::source::DEFAULT_MAX_RATE;

/// Declares `--collector.NAME` and `--no-collector.NAME`, of which the last one given wins.
macro_rules! collector {
    ($(#[doc = $help:literal])* $type:ident, $name:literal, $env:literal, $default:literal) => {
        #[derive(clap::Args, Clone, Copy)]
        #[command(next_help_heading = "Collectors", about = None, long_about = None)]
        pub struct $type {
            $(#[doc = $help])*
            #[arg(id = concat!("collector.", $name), long = concat!("collector.", $name), env = $env)]
            #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL")]
            #[arg(default_value_t = $default, default_missing_value = "true")]
            #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
            on: bool,
            #[arg(id = concat!("no-collector.", $name), long = concat!("no-collector.", $name))]
            #[arg(overrides_with = concat!("collector.", $name), help = "Turn that off")]
            off: bool,
        }

        impl $type {
            pub fn is_on(self) -> bool {
                self.on && !self.off
            }
        }
    };
}

collector! {
    /// Sample loads and stores with SPE
    Spe, "spe", "SPE_COLLECTOR_SPE", true
}
collector! {
    /// Tell false sharing from true sharing
    Sharing, "sharing", "SPE_COLLECTOR_SHARING", true
}
collector! {
    /// Read workloads' binaries, for access widths, locks, functions and source lines
    Symbols, "symbols", "SPE_COLLECTOR_SYMBOLS", true
}
collector! {
    /// Count issue slots by topdown category, on Arm
    Topdown, "topdown", "SPE_COLLECTOR_TOPDOWN", false
}
collector! {
    /// Count L2 prefetches by outcome, on AMD Zen
    L2Prefetch, "l2-prefetch", "SPE_COLLECTOR_L2_PREFETCH", false
}

/// How samples are counted.
#[derive(clap::Args)]
#[command(next_help_heading = "Workloads", about = None, long_about = None)]
pub struct Counting {
    /// The most cgroups with series of their own. The rest count under `other`
    #[arg(long = "cgroups.max", env = "SPE_CGROUPS_MAX", default_value_t = 1000, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(..=100_000))]
    max_cgroups: u32,
    /// Give series only to pods of these namespaces. All else counts under `other`
    #[arg(
        long = "namespaces.include",
        env = "SPE_NAMESPACES_INCLUDE",
        value_delimiter = ',',
        value_name = "A,B",
        value_parser = parse_namespace
    )]
    include: Vec<String>,
    /// Count pods of these namespaces under `other`
    #[arg(
        long = "namespaces.exclude",
        env = "SPE_NAMESPACES_EXCLUDE",
        value_delimiter = ',',
        value_name = "A,B",
        value_parser = parse_namespace
    )]
    exclude: Vec<String>,
    /// The size of a cache line, in place of the machine's own
    #[arg(long = "sharing.line-size", env = "SPE_SHARING_LINE_SIZE", value_name = "BYTES")]
    pub line_size: Option<LineSize>,
    #[command(flatten)]
    sharing: Sharing,
    #[command(flatten)]
    pub symbols: Symbols,
}

impl Counting {
    pub fn settings(&self, names: Names) -> Settings {
        let tidy =
            |names: &[String]| names.iter().filter(|name| !name.is_empty()).cloned().collect();
        Settings {
            max_cgroups: self.max_cgroups as usize,
            namespaces: Namespaces { include: tidy(&self.include), exclude: tidy(&self.exclude) },
            names,
            sharing: self.sharing.is_on(),
        }
    }
}

/// Where pods' names come from.
#[derive(clap::Args)]
#[command(next_help_heading = "Paths", about = None, long_about = None)]
pub struct ContainerLogs {
    /// The kubelet's log links, whose names give each container's pod
    #[arg(long = "path.container-logs", env = "SPE_PATH_CONTAINER_LOGS", value_name = "DIR")]
    #[arg(default_value = "/var/log/containers")]
    container_logs: PathBuf,
}

impl ContainerLogs {
    pub fn names(&self) -> Names {
        Names::in_directory(self.container_logs.clone())
    }
}

/// How often to sample.
#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Sampling", about = None, long_about = None)]
pub struct Rate {
    /// The samples a second that the whole node may take
    #[arg(
        long = "sampling.max-rate",
        env = "SPE_SAMPLING_MAX_RATE",
        default_value_t = DEFAULT_MAX_RATE,
        value_name = "N"
    )]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub max_rate: u32,
    /// Sample one operation in this many on every CPU, whatever the rate
    #[arg(long = "sampling.period", env = "SPE_SAMPLING_PERIOD", value_name = "N", value_parser = parse_period)]
    period: Option<Period>,
}

impl Rate {
    pub fn initial_period(self, cpus: usize) -> Period {
        self.period.unwrap_or_else(|| governor::initial_period(self.max_rate, cpus))
    }

    pub fn pacing(self) -> Pacing {
        self.period.map_or(Pacing::Budget(self.max_rate), |_| Pacing::Pinned)
    }
}

/// A name that matched nothing would leave exported what it was meant to hide.
fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    match name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        true => Ok(name.into()),
        false => Err("expected whole names of a-z, 0-9 and `-`, with commas between"),
    }
}

pub fn parse_period(text: &str) -> Result<Period, String> {
    let period = text.trim().parse::<u32>().ok().filter(|&period| period > 0);
    period
        .map(|period| Period::new(period.into()))
        .ok_or(format!("expected a number from 1 to {}", u32::MAX))
}

pub fn parse_delay(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration > MAX_PAUSE => Err("the most is 24 hours".into()),
        result => result.map_err(|error| error.to_string()),
    }
}
