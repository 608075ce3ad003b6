//! `spe-exporter replay`.

use std::path::PathBuf;

use anyhow::Result;

use super::input::Replaying;
use super::listen::{Listen, block_on};
use crate::agent::{self, Feed};
use crate::export::Mode;

#[derive(clap::Args)]
pub struct Args {
    /// A perf.data, or - for standard input
    file: PathBuf,
    /// Print the metrics and exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    replaying: Replaying,
    #[command(flatten)]
    listen: Listen,
}

pub fn run(args: Args) -> Result<()> {
    let listeners = (!args.once).then(|| args.listen.bind(Mode::Replay)).transpose()?;
    let (exposition, inspector) = args.replaying.replay(&args.file, !args.once)?;
    match listeners.zip(inspector) {
        Some((listeners, inspector)) => block_on(async {
            Ok(agent::serve(listeners, Feed::Finished(exposition), inspector).await?)
        }),
        None => Ok(super::print(exposition.text())?),
    }
}
