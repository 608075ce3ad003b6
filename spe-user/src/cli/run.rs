//! `spe-exporter run`.

use anyhow::{Context, Result};
use clap::ArgAction;
use clap::builder::BoolishValueParser;

use super::flags::{ContainerLogs, Counting, L2Prefetch, Rate, Spe, Topdown};
use super::listen::{Listen, block_on};
use super::paths::HostPaths;
use crate::agent::{self, Feed, Pipeline};
use crate::counting;
use crate::export::Mode;
use crate::host::{CpuList, Paths};
use crate::inspect;
use crate::model::CollectorStatus;
use crate::sharing::{LineSize, Span};
use crate::source::live::{Collectors, Config, Sampling};
use crate::symbols::Source;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    rate: Rate,
    /// Sample and count only on these CPUs, such as 0-63,128, to spare isolated cores
    #[arg(long = "sampling.cpus", env = "SPE_SAMPLING_CPUS", value_name = "LIST")]
    cpus: Option<CpuList>,
    /// Record physical addresses, which find lines that processes share
    #[arg(long = "sampling.physical-addresses", env = "SPE_SAMPLING_PHYSICAL_ADDRESSES")]
    #[arg(action = ArgAction::Set, num_args = 0..=1, value_name = "BOOL")]
    #[arg(default_value_t = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    physical_addresses: bool,
    /// Stay up on a host that cannot be sampled, export the cause, and keep trying
    #[arg(long = "sampling.optional", env = "SPE_SAMPLING_OPTIONAL")]
    #[arg(action = ArgAction::Set, num_args = 0..=1, value_name = "BOOL")]
    #[arg(default_value_t = false, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    is_optional: bool,
    #[command(flatten)]
    counting: Counting,
    #[command(flatten)]
    spe: Spe,
    #[command(flatten)]
    topdown: Topdown,
    #[command(flatten)]
    l2_prefetch: L2Prefetch,
    #[command(flatten)]
    paths: HostPaths,
    #[command(flatten)]
    container_logs: ContainerLogs,
}

pub fn run(args: Args) -> Result<()> {
    let listeners = args.listen.bind(Mode::Live)?;
    let paths = args.paths.paths();
    let (config, absent) = args.config(&paths);
    let reserved = config.descriptors(paths.present_cpus().unwrap_or_default().len());
    let collectors = Collectors::start(config, absent, args.is_optional);
    let sampler = Box::new(collectors.context("cannot collect on this host")?);

    let own_line_size = || LineSize::new(paths.cache_line_size()?).ok();
    let (observer, inspector) = inspect::start(inspect::Options {
        line_size: args.counting.line_size.or_else(own_line_size).unwrap_or_default(),
        evidence: Span::Recent,
        symbols: if args.counting.symbols.is_on() {
            Source::Live { procfs: paths.procfs, reserved }
        } else {
            Source::None
        },
    });
    let settings = args.counting.settings(args.container_logs.names());
    let pipeline = Box::new(Pipeline::new(settings, observer));
    let feed = Feed::Sampler { sampler, pipeline, mode: Mode::Live, pacing: args.rate.pacing() };
    block_on(async { Ok(agent::serve(listeners, feed, inspector).await?) })
}

impl Args {
    /// What to collect, and the collectors that this host has no events for.
    fn config(&self, paths: &Paths) -> (Config, Vec<CollectorStatus>) {
        let mut config = Config {
            paths: paths.clone(),
            cpus: self.cpus.clone(),
            sampling: None,
            counting: None,
        };
        // Starting reports a list that cannot be read.
        let online = paths.online_cpus().unwrap_or_default();
        let cpus = online.iter().filter(|&cpu| config.selects(cpu)).count();
        config.sampling = self.spe.is_on().then_some(Sampling {
            period: self.rate.initial_period(cpus),
            max_rate: self.rate.max_rate,
            physical_addresses: self.physical_addresses,
        });

        // One needs an Arm core and the other an AMD one, so a host never counts both.
        let sets = [
            self.topdown.is_on().then(|| (counting::TOPDOWN, counting::topdown(paths))),
            self.l2_prefetch.is_on().then(|| (counting::L2_PREFETCH, counting::l2_prefetch(paths))),
        ];
        let mut absent = Vec::new();
        for (name, set) in sets.into_iter().flatten() {
            match set {
                Ok(set) => config.counting = Some(set),
                Err(error) => {
                    absent.push(CollectorStatus { name, fault: Some(error.reason()) });
                    let error: &dyn std::error::Error = &error;
                    tracing::warn!(collector = name, error, "going on without a collector");
                }
            }
        }
        (config, absent)
    }
}
