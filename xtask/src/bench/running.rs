//! A running agent, seen from outside.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use serde_json::Value;

const SOCKET: &str = "control.sock";

pub struct Running {
    process: Child,
    url: String,
    findings: Arc<AtomicUsize>,
    sockets: tempfile::TempDir,
}

pub struct Scrape {
    pub text: String,
    pub took: Duration,
}

impl Running {
    pub fn demo(agent: &Path, flags: &str, procfs: Option<&Path>) -> Result<Self> {
        let mut command = Command::new(agent);
        command.arg("demo").args(flags.split_whitespace());
        command.envs(procfs.map(|path| ("SPE_DEMO_PROCFS", path)));
        Self::start(command)
    }

    pub fn start(mut command: Command) -> Result<Self> {
        let sockets = tempfile::tempdir()?;
        command.args(["--log.format=json", "--web.inspect-address=off"]);
        command.args(["--web.listen-address=127.0.0.1:0", "--control.socket"]);
        command.arg(sockets.path().join(SOCKET));
        let mut process = command.stderr(Stdio::piped()).spawn()?;
        let log = process.stderr.take().context("no log")?;
        let mut log = BufReader::new(log).lines().map_while(Result::ok);
        let address =
            |line: String| Some(line.parse::<Value>().ok()?["address"].as_str()?.to_owned());
        let url = format!("http://{}/metrics", log.find_map(address).context("the agent ended")?);
        let findings = Arc::new(AtomicUsize::new(0));
        let count = findings.clone();
        let named = log.filter(|line| {
            line.contains("new finding")
                && line.contains("\"function\"")
                && !line.contains("\"notes\"")
        });
        thread::spawn(move || named.for_each(|_| _ = count.fetch_add(1, Relaxed)));
        Ok(Self { process, url, findings, sockets })
    }

    pub fn socket(&self) -> PathBuf {
        self.sockets.path().join(SOCKET)
    }

    /// The findings that it has logged with the name of a function, and no note on missing names.
    pub fn named_findings(&self) -> usize {
        self.findings.load(Relaxed)
    }

    /// Asks for gzip, as Prometheus does, but leaves the time of inflating it out.
    pub fn scrape(&self) -> Result<Scrape> {
        let start = Instant::now();
        let mut reply = ureq::get(&self.url).header("accept-encoding", "gzip").call()?;
        let body = reply.body_mut().read_to_vec()?;
        let took = start.elapsed();
        Ok(Scrape { text: std::io::read_to_string(flate2::read::GzDecoder::new(&body[..]))?, took })
    }

    /// Its user and its system time.
    pub fn cpu_seconds(&self) -> Result<[f64; 2]> {
        cpu_seconds(&self.folder())
    }

    /// The same of one thread.
    pub fn thread_seconds(&self, name: &str) -> Result<[f64; 2]> {
        let has_name = |folder: &PathBuf| {
            fs::read_to_string(folder.join("comm")).is_ok_and(|comm| comm.trim_end() == name)
        };
        let mut threads = fs::read_dir(self.folder().join("task"))?.flatten().map(|it| it.path());
        cpu_seconds(&threads.find(has_name).with_context(|| format!("no thread is {name}"))?)
    }

    pub fn peak_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(self.folder().join("status"))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    fn folder(&self) -> PathBuf {
        format!("/proc/{}", self.process.id()).into()
    }
}

fn cpu_seconds(folder: &Path) -> Result<[f64; 2]> {
    let stat = fs::read_to_string(folder.join("stat"))?;
    let fields = Vec::from_iter(stat.rsplit_once(") ").context("no CPU times")?.1.split(' '));
    let ticks: [f64; 2] = [fields[11].parse()?, fields[12].parse()?];
    Ok(ticks.map(|ticks| ticks / rustix::param::clock_ticks_per_second() as f64))
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Scrape {
    /// The sum of the series that begin with `prefix`.
    pub fn sum(&self, prefix: &str) -> f64 {
        let series = self.text.lines().filter(|line| line.starts_with(prefix));
        series.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok()).sum()
    }

    /// How long the simulated host has run.
    pub fn seconds(&self) -> f64 {
        self.sum("spe_sampled_cpu_seconds_total") / self.sum("spe_cpus{")
    }

    /// By how much a counter has grown each second since `earlier`.
    pub fn rate(&self, earlier: &Self, prefix: &str) -> f64 {
        (self.sum(prefix) - earlier.sum(prefix)) / (self.seconds() - earlier.seconds())
    }
}
