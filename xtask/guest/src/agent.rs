//! The agent under test.

use std::fs::{self, File};
use std::process::{Child, Command};

use anyhow::{Result, bail, ensure};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process, prlimit, waitpid,
};
use serde_json::Value;

use crate::pmu::Pmu;
use crate::scrape::{self, Scrape};
use crate::{eventually, sh};

pub const ADDRESS: &str = "127.0.0.1:10912";
const RIVAL_ADDRESS: &str = "127.0.0.1:10999";

pub struct Agent {
    process: Child,
    address: &'static str,
}

impl Agent {
    /// Starts `spe-exporter run FLAGS`, and waits until it is ready.
    pub fn start(flags: &str) -> Result<Self> {
        Self::from_script(&format!("exec spe-exporter run {flags}"))
    }

    /// The same for a shell script that ends by becoming the agent.
    pub fn from_script(script: &str) -> Result<Self> {
        Self::spawn(script, ADDRESS)?.ready()
    }

    /// Starts a second agent, which stands in for any other user of a PMU, such as perf.
    pub fn rival(flags: &str) -> Result<Self> {
        let script = format!("exec spe-exporter run --control.socket /tmp/rival.sock {flags}");
        Self::spawn(&script, RIVAL_ADDRESS)?.ready()
    }

    fn ready(mut self) -> Result<Self> {
        let exit = eventually(|| match self.process.try_wait()? {
            None => scrape::get(self.address, "/-/ready").map(|_| None),
            exit => Ok(exit),
        })?;
        match exit {
            None => Ok(self),
            Some(status) => bail!("the agent ended with {status}"),
        }
    }

    /// Runs a script whose agent must exit with status 1, and say all of `words`.
    pub fn refuses(script: &str, words: &[&str]) -> Result<()> {
        let mut agent = Self::spawn(script, ADDRESS)?;
        let (code, log) = (agent.exit_code()?, agent.log()?);
        ensure!(code == Some(1), "{script}: exit code {code:?}");
        ensure!(words.iter().all(|word| log.contains(word)), "{script}: expected {words:?}");
        Ok(())
    }

    fn spawn(script: &str, address: &'static str) -> Result<Self> {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env("SPE_WEB_LISTEN_ADDRESS", address);
        Ok(Self { process: command.stderr(File::create(log_file(address))?).spawn()?, address })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(log_file(self.address))?)
    }

    pub fn scrape(&self) -> Result<Scrape> {
        Scrape::take(self.address)
    }

    /// Scrapes until `is_reached` holds.
    pub fn until(&self, goal: &str, is_reached: impl Fn(&Scrape) -> bool) -> Result<Scrape> {
        Scrape::until(|| self.scrape(), goal, is_reached)
    }

    /// Silences the PMU, and waits until every record that it ever wrote is counted.
    pub fn settle(&self, pmu: &Pmu) -> Result<Scrape> {
        pmu.set("operations", 0)?;
        eventually(|| {
            let scrape = self.scrape()?;
            let (counted, written) =
                (scrape.count("spe_samples_total", &[]), pmu.tally("records")?);
            ensure!(counted == written, "counted {counted} of {written} records\n{scrape}");
            Ok(scrape)
        })
    }

    /// Waits until that many CPUs are in a state.
    pub fn until_cpus(&self, count: u64, state: &str) -> Result<Scrape> {
        let goal = format!("{count} CPUs {state}");
        self.until(&goal, |scrape| scrape.count("spe_cpus", &[("state", state)]) == count)
    }

    /// Waits until a collector is down for this reason, or up if the reason is empty.
    pub fn until_collector(&self, collector: &str, reason: &str) -> Result<Scrape> {
        let labels = [("collector", collector), ("reason", reason)];
        self.until(&format!("{labels:?}"), |scrape| {
            let series = scrape.select("spe_collector_up", &labels);
            matches!(series[..], [(_, up)] if up == f64::from(reason.is_empty()))
        })
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.process), signal)?)
    }

    /// Stops the agent with SIGSTOP, but not within a flush, which turns a CPU's sampling off.
    pub fn freeze(&self, pmu: &Pmu, cpus: u64) -> Result<()> {
        eventually(|| {
            self.signal(Signal::STOP)?;
            waitpid(Some(Pid::from_child(&self.process)), WaitOptions::UNTRACED)?;
            let sampled = pmu.tally("open_windows")?;
            if sampled != cpus {
                self.signal(Signal::CONT)?;
                bail!("{sampled} of {cpus} CPUs are sampled");
            }
            Ok(())
        })
    }

    /// Lets the agent open only so many more files, and returns the limit that it had.
    pub fn leave_descriptors(&self, count: usize) -> Result<Rlimit> {
        let is_free = |fd: &u64| fs::read_link(format!("/proc/{}/fd/{fd}", self.pid())).is_err();
        let current = (0..).filter(is_free).nth(count);
        self.limit_descriptors(Rlimit { current, ..getrlimit(Resource::Nofile) })
    }

    pub fn limit_descriptors(&self, limit: Rlimit) -> Result<Rlimit> {
        Ok(prlimit(Some(Pid::from_child(&self.process)), Resource::Nofile, limit)?)
    }

    /// Ends the agent with a signal upon which it must exit cleanly.
    pub fn stop(mut self, signal: Signal) -> Result<()> {
        self.signal(signal)?;
        let code = self.exit_code()?;
        ensure!(code == Some(0), "{signal:?} gave exit code {code:?}");
        Ok(())
    }

    fn exit_code(&mut self) -> Result<Option<i32>> {
        eventually(|| match self.process.try_wait()? {
            Some(status) => Ok(status.code()),
            None => bail!("the agent still runs"),
        })
    }
}

/// What `spe-exporter report FLAGS` gives.
pub fn report(flags: &str) -> Result<Value> {
    Ok(serde_json::from_str(&sh(&format!("spe-exporter report --format json {flags}"))?)?)
}

fn log_file(address: &str) -> String {
    format!("/tmp/{address}.log")
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        print!("{}", self.log().unwrap_or_default());
    }
}
