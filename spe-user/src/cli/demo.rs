//! `spe-exporter demo`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use spe_sim::{Format, Host, Symbol};

use super::flags::{Counting, L2Prefetch, Rate, Topdown, parse_delay};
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
    /// What the host does
    #[arg(long = "demo.scene", env = "SPE_DEMO_SCENE", value_enum, default_value_t = Scene::Shop)]
    scene: Scene,
    /// How long all is quiet before the scene's trouble begins
    #[arg(long = "demo.spike-after", env = "SPE_DEMO_SPIKE_AFTER", value_name = "DURATION")]
    #[arg(default_value = "0s", value_parser = parse_delay)]
    spike_after: Duration,
    /// The CPUs of any scene but the shop
    #[arg(long = "demo.cpus", env = "SPE_DEMO_CPUS", value_name = "N")]
    #[arg(default_value_t = 384, value_parser = value_parser!(u32).range(1..=4096))]
    cpus: u32,
    /// The containers of the fleet, and of the scenes that build on it
    #[arg(long = "demo.containers", env = "SPE_DEMO_CONTAINERS", value_name = "N")]
    #[arg(default_value_t = 500, value_parser = value_parser!(u32).range(1..=10_000))]
    containers: u32,
    /// Their context switches a second
    #[arg(long = "demo.switch-rate", env = "SPE_DEMO_SWITCH_RATE", value_name = "N")]
    #[arg(default_value_t = 10_000, value_parser = value_parser!(u64).range(1..=1_000_000))]
    switch_rate: u64,
    /// A procfs that has the scene's processes, to read symbols from [default: made-up symbols]
    #[arg(long = "demo.procfs", env = "SPE_DEMO_PROCFS", value_name = "DIR")]
    procfs: Option<PathBuf>,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scene {
    /// A few pods. The checkout pod falsely shares across the sockets
    Shop,
    /// A large, busy host
    Fleet,
    /// The fleet, with thirty times the contended lines
    Crowd,
    /// The fleet, whose threads come and go
    Churn,
    /// The fleet, whose lines are also used by many rare instructions
    Tail,
    /// The fleet, whose containers also contend in the kernel
    Kernel,
    /// The fleet, whose load rises a hundredfold
    Surge,
    /// Two CPUs falsely share a line, and all others hit L1
    Haystack,
}

pub fn run(args: Args) -> Result<()> {
    let listeners = args.listen.bind(Mode::Demo)?;
    tracing::info!("this is a simulated HIP12 host: none of its data is measured");
    let (mut host, symbols) = args.scene();
    host.memory_share = 0.25;
    let links = host.containers.iter().filter_map(|container| container.log_link.clone()).collect();
    let (observer, inspector) = inspect::start(inspect::Options {
        line_size: args.counting.line_size.unwrap_or_default(),
        evidence: Span::Recent,
        symbols: match args.procfs {
            _ if !args.counting.symbols.is_on() => Source::None,
            Some(procfs) => Source::Live { procfs, reserved: 0 },
            None => Source::Table(table(&symbols)),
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
        let (cpus, containers, after) = (self.cpus, self.containers as usize, self.spike_after);
        let mut host = match self.scene {
            Scene::Shop => return spe_sim::shop(after),
            Scene::Fleet => spe_sim::fleet(cpus, containers),
            Scene::Crowd => spe_sim::crowd(cpus, containers),
            Scene::Churn => spe_sim::churn(cpus, containers),
            Scene::Tail => spe_sim::tail(cpus, containers),
            Scene::Kernel => spe_sim::kernel(cpus, containers),
            Scene::Surge => spe_sim::surge(cpus, containers, after),
            Scene::Haystack => spe_sim::haystack(cpus, after),
        };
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
