//! Turns a story about containers and their agent into series, and has promtool judge the spike
//! alert on them. Times are minutes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use xshell::cmd;

use crate::support::{RULES, shell, stdout};

/// The seconds between scrapes, and between evaluations, at which each story is played.
const INTERVALS: [(u32, u32); 4] = [(15, 60), (60, 60), (120, 120), (30, 300)];

/// Each story is played under two jobs at once. This one lacks the node's own metrics.
const BARE: &str = "bare";
const FULL: &str = "full";

/// The node whose agent a story is about. Other nodes' agents always sample.
const HERE: &str = "a";

/// What a container does each second.
#[derive(Clone, Copy)]
pub struct Load {
    pub hitm: f64,
    pub level: &'static str,
    pub period: f64,
    /// The cycles of all its other loads.
    pub other_cycles: f64,
}

const HITM_LATENCY: f64 = 400.0;

pub const fn load(hitm: f64) -> Load {
    Load { hitm, level: "remote_socket", period: 4096.0, other_cycles: 4e9 }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Sampling,
    /// Counters stand still.
    Paused,
    /// Counters move, and nobody scrapes them.
    Unreachable,
    /// Counters will start again from zero.
    Down,
}

#[derive(Clone)]
pub struct Container {
    node: &'static str,
    cgroup: String,
    pod: &'static str,
    /// Each load with its start. The first is the container's start.
    loads: Vec<(u32, Load)>,
    end: u32,
}

pub fn pod(pod: &'static str, loads: &[(u32, Load)]) -> Container {
    let cgroup = format!("/kubepods/{pod}/started-{}", loads[0].0);
    Container { node: HERE, cgroup, pod, loads: loads.into(), end: u32::MAX }
}

pub fn cgroup(cgroup: &str, loads: &[(u32, Load)]) -> Container {
    Container { cgroup: cgroup.into(), ..pod("", loads) }
}

impl Container {
    pub fn until(self, end: u32) -> Self {
        Self { end, ..self }
    }

    pub fn on(self, node: &'static str) -> Self {
        Self { node, ..self }
    }

    fn labels(&self) -> String {
        let Self { cgroup, pod, node, .. } = self;
        let (namespace, container) = if pod.is_empty() { ("", "") } else { ("shop", "api") };
        format!(
            "instance={node:?},cgroup={cgroup:?},namespace={namespace:?},pod={pod:?},\
             container={container:?}"
        )
    }

    /// Each counter's rate at `minute`.
    fn rates(&self, minute: u32) -> Vec<(Series, f64)> {
        let Some(load) = at(&self.loads, minute).filter(|_| minute < self.end) else {
            return Vec::new();
        };
        let series = |name, level| (name, format!("{},level={level:?}", self.labels()));
        let mut rates = vec![(series("spe_load_cycles_total", "l1"), load.other_cycles)];
        for level in ["peer_cluster", "remote_socket"] {
            let hitm = if level == load.level { load.hitm } else { 0.0 };
            rates.extend([
                (series("spe_hitm_total", level), hitm),
                (series("spe_hitm_samples_total", level), hitm / load.period),
                (series("spe_hitm_cycles_total", level), hitm * HITM_LATENCY),
                (series("spe_load_cycles_total", level), hitm * HITM_LATENCY),
            ]);
        }
        rates
    }
}

/// A metric's name and labels.
type Series = (&'static str, String);

const SAMPLED: &str = "spe_sampled_cpu_seconds_total";

pub struct Story {
    containers: Vec<Container>,
    agent: Vec<(u32, Agent)>,
    /// Metrics that are never stored.
    dropped: &'static [&'static str],
    jobs: &'static [&'static str],
}

pub fn story(containers: impl Into<Vec<Container>>) -> Story {
    Story { containers: containers.into(), agent: Vec::new(), dropped: &[], jobs: &[BARE, FULL] }
}

impl Story {
    /// Puts the agent in `state` between two times.
    pub fn agent(mut self, state: Agent, from: u32, to: u32) -> Self {
        self.agent.extend([(from, state), (to, Agent::Sampling)]);
        self
    }

    pub fn without(self, dropped: &'static [&'static str]) -> Self {
        Self { dropped, ..self }
    }

    /// For a story that the workloads' series alone cannot tell from one that ends the other way.
    pub fn given_node_metrics(self) -> Self {
        Self { jobs: &[FULL], ..self }
    }

    /// Nothing fires up to `end`.
    #[track_caller]
    pub fn is_silent_until(&self, end: u32) {
        self.judge(end, &[never(end, "")]);
    }

    /// `culprit` fires from ten minutes after `start` until the spike is no longer fresh, and
    /// nothing else ever does.
    #[track_caller]
    pub fn fires(&self, culprit: &Container, start: u32) {
        self.fires_between(culprit, start, start + 26, start + 42);
    }

    /// The same, where the alert still fires at `last`, and no longer at `over`.
    #[track_caller]
    pub fn fires_between(&self, culprit: &Container, start: u32, last: u32, over: u32) {
        let firing = |minute, jobs: &[&str]| {
            let sample = |job| json!({ "labels": format!("{{job={job:?}}}"), "value": 1 });
            json!({
                "expr": format!("count by (job) (ALERTS{{{FIRING},{}}})", culprit.labels()),
                "eval_time": format!("{minute}m"),
                "exp_samples": jobs.iter().map(sample).collect::<Vec<_>>(),
            })
        };
        let mut checks = vec![never(start, ""), firing(over, &[])];
        checks.push(never(over, &format!("cgroup!={:?}", culprit.cgroup)));
        checks.extend((start + 10..=last).map(|minute| firing(minute, self.jobs)));
        self.judge(over, &checks);
    }

    #[track_caller]
    fn judge(&self, end: u32, checks: &[Value]) {
        let promtool = need!("SPE_TEST_PROMTOOL");
        let sh = shell();
        let folder = sh.create_temp_dir().unwrap();
        // The rules must have had input, or silence would prove nothing.
        let sane = json!({
            "expr": format!("group(count_over_time(cgroup:spe_remote_hitm:rate[{end}m]))"),
            "eval_time": format!("{end}m"),
            "exp_samples": [{ "labels": "{}", "value": 1 }],
        });
        let checks = [checks, &[sane]].concat();
        for (scrape, evaluation) in INTERVALS {
            let file = folder.path().join(format!("scrape-{scrape}s-evaluate-{evaluation}s.json"));
            let test = json!({
                "rule_files": [sh.current_dir().join(RULES)],
                "evaluation_interval": format!("{evaluation}s"),
                "tests": [{
                    "interval": format!("{scrape}s"),
                    "input_series": self.series(scrape, end),
                    "promql_expr_test": checks,
                }],
            });
            sh.write_file(&file, test.to_string()).unwrap();
            stdout(cmd!(sh, "{promtool} test rules {file}"));
        }
    }

    fn series(&self, scrape: u32, end: u32) -> Vec<Value> {
        let scrapes = (end * 60 / scrape + 1) as usize;
        let mut totals = BTreeMap::<Series, f64>::new();
        let mut stored = BTreeMap::<Series, Vec<Option<f64>>>::new();
        for index in 0..scrapes {
            let minute = index as u32 * scrape / 60;
            let mut rates = BTreeMap::new();
            for container in &self.containers {
                let agent = at(&self.agent, minute).filter(|_| container.node == HERE);
                let agent = agent.unwrap_or(Agent::Sampling);
                let node = ((SAMPLED, format!("instance={:?}", container.node)), 64.0);
                let all = container.rates(minute).into_iter().chain([node]);
                rates.extend(all.map(|(series, rate)| (series, (agent, rate))));
            }
            for (series, (agent, rate)) in rates {
                let total = totals.entry(series.clone()).or_default();
                if matches!(agent, Agent::Sampling | Agent::Paused) {
                    stored.entry(series).or_insert(vec![None; scrapes])[index] = Some(*total);
                }
                match agent {
                    Agent::Sampling | Agent::Unreachable => *total += rate * f64::from(scrape),
                    Agent::Paused => {}
                    Agent::Down => *total = 0.0,
                }
            }
        }

        let mut input = Vec::new();
        for ((name, labels), values) in stored {
            let is_stored = |job: &&&str| **job == FULL || name != SAMPLED;
            for job in self.jobs.iter().filter(is_stored).filter(|_| !self.dropped.contains(&name))
            {
                let series = format!("{name}{{job={job:?},{labels}}}");
                input.push(json!({ "series": series, "values": notation(&values) }));
            }
        }
        input
    }
}

const FIRING: &str = r#"alertname="SpeRemoteSocketHitmSpike",alertstate="firing""#;

/// A check that no alert with those labels has fired up to `end`.
fn never(end: u32, labels: &str) -> Value {
    let expr = format!("count_over_time(ALERTS{{{FIRING},{labels}}}[{end}m])");
    json!({ "expr": expr, "eval_time": format!("{end}m"), "exp_samples": [] })
}

/// The last of `steps` that has begun.
fn at<T: Copy>(steps: &[(u32, T)], minute: u32) -> Option<T> {
    steps.iter().rfind(|(start, _)| *start <= minute).map(|(_, step)| *step)
}

/// Values as promtool reads them, with the mark that Prometheus leaves where a series vanishes.
fn notation(values: &[Option<f64>]) -> String {
    let previous = [&None].into_iter().chain(values);
    let words = previous.zip(values).map(|pair| match pair {
        (_, Some(value)) => value.floor().to_string(),
        (Some(_), None) => "stale".into(),
        (None, None) => "_".into(),
    });
    words.collect::<Vec<_>>().join(" ")
}
