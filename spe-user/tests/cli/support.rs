//! Runs the binary, writes its input, and reads its output.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::path::PathBuf;

use assert_cmd::Command;
use serde_json::Value;
use spe_sim::{PerfData, Record, Session, Switch};

pub const BINARY: &str = env!("CARGO_BIN_EXE_spe-exporter");

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs the binary with `input` on a pipe.
pub fn run(args: &[&str], input: &[u8]) -> Outcome {
    let output = Command::new(BINARY).args(args).write_stdin(input).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Outcome { status: output.status.code().expect("it was killed"), stdout, stderr }
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// The one line with which it failed.
    #[track_caller]
    pub fn error(self) -> String {
        assert_eq!((self.status, self.stdout.as_str()), (1, ""), "{}", self.stderr);
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
        self.stderr
    }
}

pub fn replay(recording: &[u8], flags: &[&str]) -> Scrape {
    replay_with_warnings(recording, flags).0
}

pub fn replay_with_warnings(recording: &[u8], flags: &[&str]) -> (Scrape, String) {
    let outcome = run(&[&["replay", "--once", "-"], flags].concat(), recording);
    let warnings = outcome.stderr.clone();
    (Scrape(outcome.success()), warnings)
}

pub fn dump(recording: &[u8], flags: &[&str]) -> Vec<Value> {
    let lines = run(&[&["dump", "-"], flags].concat(), recording).success();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The path in `variable`. Without one, the test says that it is skipped.
pub fn provided(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable).map(PathBuf::from);
    if path.is_none() {
        // Unlike `eprintln!`, this is not captured.
        let thread = std::thread::current();
        let test = thread.name().unwrap_or_default();
        let notice = format!("SKIPPED {test}: {variable} is not set\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    path
}

pub struct Scrape(pub String);

impl Scrape {
    /// The values of `metric`, summed by the value of `label`, over series that contain `filter`.
    pub fn by(&self, metric: &str, filter: &str, label: &str) -> BTreeMap<String, f64> {
        let mut sums = BTreeMap::new();
        for (series, value) in self.0.lines().filter_map(|line| line.rsplit_once(' ')) {
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            if name == metric && labels.contains(filter) {
                let text = labels.split_once(&format!("{label}=\"")).map_or("", |(_, rest)| rest);
                let text = text.split_once("\",").or(text.split_once("\"}")).unwrap_or_default().0;
                *sums.entry(text.to_owned()).or_default() += value.parse::<f64>().unwrap();
            }
        }
        sums
    }

    pub fn sum(&self, metric: &str, filter: &str) -> f64 {
        self.by(metric, filter, "none").values().sum()
    }

    pub fn samples_by_cgroup(&self) -> BTreeMap<String, f64> {
        self.by("spe_samples_total", "", "cgroup")
    }
}

pub fn counts<const N: usize>(pairs: [(&str, u64); N]) -> BTreeMap<String, f64> {
    pairs.into_iter().map(|(name, count)| (name.to_owned(), count as f64)).collect()
}

pub type Writer = PerfData<Cursor<Vec<u8>>>;

pub fn record(session: Session, write: impl FnOnce(&mut Writer) -> std::io::Result<()>) -> Vec<u8> {
    let mut file = PerfData::new(Cursor::default(), session).unwrap();
    write(&mut file).unwrap();
    file.finish().unwrap().into_inner()
}

pub fn encode(records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let mut bytes = Vec::new();
    records.into_iter().for_each(|record| record.encode(&mut bytes));
    bytes
}

/// Loads from `source`, one at each of the `times`.
pub fn loads(source: u16, times: impl IntoIterator<Item = u64>) -> Vec<u8> {
    encode(times.into_iter().map(|time| Record::load(0x4000, 0x8000, source, 100).at(time)))
}

/// The switch that takes a thread of this cgroup off its CPU.
pub fn leaves(time: u64, tid: u32, cgroup: u64) -> Switch {
    Switch { time, from: (tid, tid), cgroup, comm: "app", to: (0, 0) }
}
