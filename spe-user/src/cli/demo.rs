//! `spe-exporter demo`.

use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use spe_sim::{Format, Host, Symbol};

use super::flags::{Counting, L2Prefetch, Rate, Topdown};
use super::listen::{Listen, block_on};
use crate::agent::{self, Feed, Pipeline};
use crate::export::Mode;
use crate::inspect;
use crate::naming::Names;
use crate::sharing::Span;
use crate::source::demo::{self, Demo};
use crate::symbols::{KnownCode, KnownData, Source, Table};

#[derive(clap::Args)]
pub struct Args {
    /// Keep the checkout pod quiet for this long, before it falsely shares across the sockets
    #[arg(
        long = "demo.spike-after",
        env = "SPE_DEMO_SPIKE_AFTER",
        default_value = "0s",
        value_name = "DURATION"
    )]
    #[arg(value_parser = humantime::parse_duration)]
    spike_after: Duration,
    /// Simulate a busy host with this many CPUs, in place of the shop
    #[arg(long = "demo.cpus", env = "SPE_DEMO_CPUS", value_name = "N", value_parser = value_parser!(u32).range(1..=4096))]
    cpus: Option<u32>,
    /// The containers of that host
    #[arg(
        long = "demo.containers",
        env = "SPE_DEMO_CONTAINERS",
        default_value_t = 500,
        value_name = "N"
    )]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    containers: u32,
    /// The context switches a second of that host
    #[arg(
        long = "demo.switch-rate",
        env = "SPE_DEMO_SWITCH_RATE",
        default_value_t = 10_000,
        value_name = "N"
    )]
    #[arg(value_parser = value_parser!(u64).range(1..=1_000_000))]
    switch_rate: u64,
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    rate: Rate,
    #[command(flatten)]
    counting: Counting,
    #[command(flatten)]
    topdown: Topdown,
    #[command(flatten)]
    l2_prefetch: L2Prefetch,
}

pub fn run(args: Args) -> Result<()> {
    let listeners = args.listen.bind(Mode::Demo)?;
    tracing::info!("this is a simulated HIP12 host: none of its data is measured");
    let (host, symbols) = args.scene();
    let links = host.containers.iter().filter_map(|container| container.log_link.clone()).collect();
    let (observer, inspector) = inspect::start(inspect::Options {
        line_size: args.counting.line_size.unwrap_or_default(),
        evidence: Span::Recent,
        symbols: if args.counting.symbols.is_on() {
            Source::Table(table(&symbols))
        } else {
            Source::None
        },
    });
    let pipeline = Box::new(Pipeline::new(args.counting.settings(Names::fixed(links)), observer));
    let options = demo::Options {
        period: args.rate.initial_period(host.cpus() as usize),
        topdown: args.topdown.is_on(),
        l2_prefetch: args.l2_prefetch.is_on(),
    };
    let sampler = Box::new(Demo::start(host, options)?);
    let feed = Feed::Sampler { sampler, pipeline, mode: Mode::Demo, pacing: args.rate.pacing() };
    block_on(async { Ok(agent::serve(listeners, feed, inspector).await?) })
}

impl Args {
    fn scene(&self) -> (Host, Vec<Symbol>) {
        let Some(cpus) = self.cpus else { return spe_sim::shop(self.spike_after) };
        let mut host = spe_sim::fleet(cpus, self.containers as usize);
        host.quantum = u64::from(cpus) * 1_000_000_000 / self.switch_rate;
        host.format = Format::Padded;
        (host, Vec::new())
    }
}

fn table(symbols: &[Symbol]) -> Table {
    let code = symbols.iter().flat_map(
        |&Symbol { line: shared, module, code: (function, file, line), .. }| {
            [shared.pc, shared.pc + 8].map(|pc| KnownCode {
                pc,
                width: 8,
                module,
                function,
                file,
                line,
            })
        },
    );
    let data = symbols.iter().filter_map(|symbol| {
        Some(KnownData { address: symbol.line.address, size: 8, name: symbol.data? })
    });
    Table { code: code.collect(), data: data.collect() }
}
