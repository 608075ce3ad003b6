//! Whole runs over recordings.

use std::ffi::OsStr;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use spe_sim::{Format, Session};

use super::cost::Cost;
use super::{instructions, judge, median};

const SAMPLES: u64 = 2_000_000;
const CPUS: u32 = 16;
const CGROUPS: usize = 40;
/// In nanoseconds. It gives about 50 samples between switches.
const QUANTUM: u64 = 400_000;

const FORMATS: [Format; 3] = [Format::Packed, Format::Padded, Format::Mixed];

const REPLAY_TURNS: usize = 21;
/// perf takes half a minute for each.
const REPORT_TURNS: usize = 5;

const REPLAY: &[&str] = &["replay", "--once"];
const REPLAY_WITHOUT_SHARING: &[&str] = &["replay", "--once", "--no-collector.sharing"];
const REPORT: &[&str] = &["report"];
const PERF_REPORT: &[&str] = &["report", "--stdio", "--itrace=M", "--sort=comm", "-i"];
const PERF_C2C: &[&str] = &["c2c", "report", "--stats", "-i"];

struct Recording {
    path: PathBuf,
    samples: f64,
}

/// Our cost, and perf's.
type Turn = [Cost; 2];

impl Recording {
    fn write(format: Format, samples: u64) -> Result<Self> {
        let path = super::recording(&format!("{format:?}-{samples}").to_lowercase())?;
        let mut host = spe_sim::fleet(CPUS, CGROUPS);
        (host.format, host.quantum) = (format, QUANTUM);
        // perf writes whole buffers too, and the page cache reads those back faster.
        let file = BufWriter::with_capacity(2 << 20, File::create(&path)?);
        let samples = host.record(file, Session::hip12(CPUS as usize), samples)? as f64;
        Ok(Self { path, samples })
    }

    fn cost(&self, program: &Path, args: &[&str], runs: usize) -> Result<Cost> {
        Cost::of(Command::new(program).args(args).arg(&self.path), runs)
    }

    /// For each of our commands, its cost and perf's, by turn. The machine's neighbours change
    /// within seconds.
    fn take_turns<const N: usize>(
        &self,
        count: usize,
        (agent, ours): (&Path, [&[&str]; N]),
        (perf, theirs): (&Path, &[&str]),
    ) -> Result<[Vec<Turn>; N]> {
        let mut turns = [const { Vec::new() }; N];
        for _ in 0..count {
            let theirs = self.cost(perf, theirs, 1)?;
            for (turns, ours) in turns.iter_mut().zip(ours) {
                turns.push([self.cost(agent, ours, 5)?, theirs]);
            }
        }
        Ok(turns)
    }

    fn nanoseconds_each(&self, cost: &Cost) -> f64 {
        cost.seconds * 1e9 / self.samples
    }
}

/// The figure in words, and how many times less ours is. Each ratio is taken within one turn.
fn compare(turns: &[Turn], of: impl Fn(&Cost) -> f64, unit: &str) -> (String, f64) {
    let [ours, theirs] = [0, 1].map(|side| median(turns.iter().map(|turn| of(&turn[side]))));
    let ratios = turns.iter().map(|[ours, theirs]| of(theirs) / of(ours));
    let [worst, best] = [f64::min, f64::max].map(|pick| ratios.clone().fold(f64::NAN, pick));
    let ratio = median(ratios);
    let figure = format!(
        "{ours:.1} {unit} against {theirs:.0} {unit}, 1/{ratio:.0} (1/{worst:.0} to 1/{best:.0})"
    );
    (figure, ratio)
}

/// The target is that our figure is `factor` times less.
fn judge_ratio(name: &str, (figure, ratio): (String, f64), factor: f64) {
    judge(format!("{name}: {figure}"), &format!("1/{factor}"), ratio >= factor);
}

pub fn replay(agent: &Path, perf: &Path) -> Result<()> {
    println!("\n`replay --once` beside `perf report`: CPU time for each of 2 million samples");
    for format in FORMATS {
        let file = Recording::write(format, SAMPLES)?;
        let ours = (agent, [REPLAY, REPLAY_WITHOUT_SHARING]);
        let turns = file.take_turns(REPLAY_TURNS, ours, (perf, PERF_REPORT))?;
        let [whole, (without_sharing, _)] =
            turns.map(|turns| compare(&turns, |cost| file.nanoseconds_each(cost), "ns"));
        judge_ratio(&format!("{format:?}"), whole, 40.0);
        println!("    without sharing detection: {without_sharing}");
    }
    Ok(())
}

pub fn arm64(agent: &Path, qemu: &Path) -> Result<()> {
    println!(
        "\n`replay --once` on arm64: instructions in user space for each of 2 million samples"
    );
    for format in FORMATS {
        let file = Recording::write(format, SAMPLES)?;
        let mut program = vec![agent.as_os_str()];
        program.extend(REPLAY.iter().map(OsStr::new).chain([file.path.as_os_str()]));
        println!("  {format:?}: {:.0}", instructions::count(qemu, &program)? as f64 / file.samples);
    }
    Ok(())
}

pub fn report(agent: &Path, perf: &Path) -> Result<()> {
    println!("\n`report` beside `perf c2c report`, on 2 million samples");
    let file = Recording::write(Format::Packed, SAMPLES)?;
    let [turns] = file.take_turns(REPORT_TURNS, (agent, [REPORT]), (perf, PERF_C2C))?;
    judge_ratio("CPU time", compare(&turns, |cost| cost.seconds * 1e3, "ms"), 100.0);
    judge_ratio("Peak memory", compare(&turns, |cost| cost.peak_mib, "MiB"), 50.0);
    Ok(())
}

pub fn scale(agent: &Path) -> Result<()> {
    println!("\n`replay --once` on 2 and on 20 million samples");
    let small = Recording::write(Format::Packed, SAMPLES)?;
    let large = Recording::write(Format::Packed, 10 * SAMPLES)?;
    let (few, many) = (small.cost(agent, REPLAY, 15)?, large.cost(agent, REPLAY, 5)?);
    std::fs::remove_file(&large.path)?;
    let (before, after) = (small.nanoseconds_each(&few), large.nanoseconds_each(&many));
    judge(format!("{before:.1} and {after:.1} ns a sample"), "linear", after <= 1.1 * before);
    let (before, after) = (few.peak_mib, many.peak_mib);
    let is_flat = after <= 1.25 * before && after < 64.0;
    judge(format!("{before:.1} and {after:.1} MiB at the peak"), "flat, under 64", is_flat);
    Ok(())
}
