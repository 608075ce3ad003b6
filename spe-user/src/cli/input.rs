//! Reads the recording that a command names.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use strum::VariantArray;

use super::flags::{ContainerLogs, Counting, parse_period};
use crate::agent::{Intake, Pipeline};
use crate::classify::Encoding;
use crate::export::{Exposition, Mode};
use crate::inspect::{self, Inspector};
use crate::model::{CollectorStatus, Loss, Midr, Period, Status};
use crate::sharing::{LineSize, Span};
use crate::source::recording::{self, Recording, Summary};
use crate::symbols;

/// How to read a recording.
#[derive(clap::Args)]
#[command(next_help_heading = "Recording", about = None, long_about = None)]
pub struct Reading {
    /// The file is bare SPE bytes, not a perf.data
    #[arg(long)]
    raw: bool,
    /// The CPU model, such as 0x480fd060, where the file lacks it or has it wrong
    #[arg(long, value_name = "HEX")]
    midr: Option<Midr>,
    /// The period at which bare SPE bytes were sampled. Without it, estimates are not scaled
    #[arg(long = "sampling.period", env = "SPE_SAMPLING_PERIOD", value_name = "N", value_parser = parse_period)]
    period: Option<Period>,
}

impl Reading {
    /// Opens `path`, or standard input for `-`. A terminal shows the progress, unless `quiet`.
    pub fn open(&self, path: &Path, quiet: bool) -> Result<Recording<'static>> {
        let file = if path == "-" {
            io::stdin().as_fd().try_clone_to_owned().map(File::from)
        } else {
            File::open(path)
        };
        let open = || -> Result<_, recording::Error> {
            let file = file?;
            let bar = if quiet { ProgressBar::hidden() } else { progress_bar(&file.metadata()?) };
            Recording::open(
                bar.wrap_read(file),
                recording::Options { raw: self.raw, midr: self.midr, period: self.period },
            )
        };
        open().with_context(|| cannot_read(path))
    }
}

fn progress_bar(file: &std::fs::Metadata) -> ProgressBar {
    let (bar, template) = match file.is_file() {
        true => (ProgressBar::new(file.len()), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        false => (ProgressBar::new_spinner(), "{spinner} {bytes} read"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn cannot_read(path: &Path) -> String {
    if path == "-" {
        "cannot read standard input".into()
    } else {
        format!("cannot read {}", path.display())
    }
}

/// Fails if a recording yielded nothing, and otherwise warns of what it lacked.
pub fn review(path: &Path, summary: &Summary, intake: &Intake) -> Result<()> {
    let damaged = intake.damaged_records();
    if intake.samples() == 0 {
        let cause = match summary.cut {
            Some(cut) => format!("{cut}, before its first complete SPE record"),
            None if damaged > 0 => {
                format!("it holds no complete SPE record, only {damaged} incomplete or damaged")
            }
            None => "it holds no SPE records".into(),
        };
        bail!("{}: {cause}", cannot_read(path));
    }
    if let Some(cut) = summary.cut {
        tracing::warn!("{cut}; using its complete records");
    }
    summary.caveats.iter().for_each(|caveat| tracing::warn!("{caveat}"));
    if damaged > 0 {
        tracing::warn!("dropped {damaged} incomplete or damaged SPE records");
    }
    match summary.cpus.iter().map(|cpu| cpu.midr).find(|midr| midr.and_then(Encoding::of).is_none())
    {
        Some(None) => tracing::warn!(
            "the CPU model is unknown, so levels come from event bits alone; see --midr"
        ),
        Some(Some(midr)) => tracing::warn!(
            "CPU model {midr} has no known data source codes, so its levels come from event bits"
        ),
        None => {}
    }
    Ok(())
}

/// How to run a recording through the pipeline.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Replaying {
    #[command(flatten)]
    reading: Reading,
    /// A copy of the recorded machine's files, in which to look for binaries
    #[arg(long, value_name = "DIR", help_heading = "Recording")]
    symfs: Option<PathBuf>,
    #[command(flatten)]
    logs: ContainerLogs,
    #[command(flatten)]
    counting: Counting,
}

impl Replaying {
    /// Reads the whole recording. Evidence for reports is kept only if they are to be `inspected`.
    pub fn replay(
        &self,
        path: &Path,
        inspected: bool,
    ) -> Result<(Arc<Exposition>, Option<Inspector>)> {
        let recording = self.reading.open(path, false)?;
        let recorded = recording.line_size().and_then(|size| LineSize::new(size).ok());
        let (observer, inspector) = inspect::start(inspect::Options {
            line_size: self.counting.line_size.or(recorded).unwrap_or_default(),
            evidence: Span::WholeInput,
            symbols: match self.counting.symbols.is_on() {
                true => symbols::Source::Recording { symfs: self.symfs.clone() },
                false => symbols::Source::None,
            },
        });
        let inspector = inspected.then_some(inspector);
        let mut pipeline = Pipeline::new(self.counting.settings(self.logs.names()), observer);
        let summary = recording.read(&mut pipeline).with_context(|| cannot_read(path))?;
        let snapshot = pipeline.finish();

        review(path, &summary, pipeline.intake())?;
        for &loss in Loss::VARIANTS.iter().filter(|&&loss| loss != Loss::DamagedRecord) {
            if let count @ 1.. = pipeline.losses(loss) {
                tracing::warn!(
                    reason = <&str>::from(loss),
                    count,
                    "the recording tells of lost data"
                );
            }
        }
        let status = Status {
            cpus: summary.cpus,
            sampled: pipeline.intake().time_covered(),
            collectors: vec![CollectorStatus { name: "spe", fault: None }],
            ..Status::default()
        };
        pipeline.serve_reports(&snapshot, &status);
        Ok((
            Arc::new(Exposition {
                mode: Mode::Replay,
                snapshot,
                status,
                pause_remaining: Duration::ZERO,
            }),
            inspector,
        ))
    }
}
