//! Reports from a running agent, which is the demo.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::{Child, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::{column, exporter, items, stdout};

pub const CHECKOUT: &str = "checkout-7d9c6b5f4-x2x7q";

pub struct Demo {
    child: Child,
    folder: TempDir,
}

impl Demo {
    /// Returns once each of the demo's four sites has been found.
    pub fn start() -> Self {
        Self::with(&[])
    }

    fn with(flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut demo = exporter("demo");
        demo.args(flags);
        demo.args(["--web.listen-address=127.0.0.1:0", "--web.inspect-address=127.0.0.1:0"]);
        demo.arg("--log.format=json").arg("--control.socket").arg(folder.path().join("socket"));
        let child = demo.stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap();
        let demo = Self { child, folder };
        eventually("four findings", || demo.logged("new finding").len() >= 4);
        demo
    }

    /// The fields of each log line with this message.
    fn logged(&self, message: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let fields = lines.map(|line| line.get("fields").unwrap_or(&line).clone());
        fields.filter(|fields| fields["message"] == message).collect()
    }

    pub fn url(&self) -> String {
        self.logged("serving the inspect page")[0]["url"].as_str().unwrap().into()
    }

    fn run(&self, flags: &[&str]) -> Output {
        let socket = self.folder.path().join("socket");
        exporter("report").arg("--control.socket").arg(socket).args(flags).output().unwrap()
    }

    fn pause(&self, time: &str) {
        let socket = self.folder.path().join("socket");
        stdout(exporter("pause").arg(time).arg("--control.socket").arg(socket).output().unwrap());
    }

    fn json(&self, flags: &[&str]) -> Value {
        serde_json::from_str(&stdout(self.run(&[&["--format=json"], flags].concat()))).unwrap()
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[track_caller]
pub fn eventually(goal: &str, mut is_reached: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_reached() {
        assert!(started.elapsed() < Duration::from_secs(120), "waited in vain for {goal}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn the_agent_reports_by_pod_and_namespace_on_both_listeners() {
    let demo = Demo::start();
    let report = demo.json(&["--namespace=shop", "--pod", CHECKOUT]);
    assert_eq!(column(&report["containers"], "pod"), [CHECKOUT]);
    assert_eq!(column(&report["lines"], "variable"), ["stats"]);
    let mut sources = column(&report["sites"][0]["writers"], "function");
    sources.sort_unstable();
    assert_eq!(sources, ["checkout::Stats::record_hit", "checkout::Stats::record_miss"]);
    assert!(items(&demo.json(&["--namespace=ingress", "--pod", CHECKOUT])["lines"]).is_empty());
    assert_eq!(demo.run(&["--fail-on=false-sharing", "--pod", CHECKOUT]).status.code(), Some(1));
    stdout(demo.run(&["--fail-on=false-sharing", "--pod=inventory-0"]));

    let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let get = |query: &str| client.get(format!("{}api/v1/report?{query}", demo.url())).call();
    let body = get(&format!("pod={CHECKOUT}&since=")).unwrap().into_body().read_to_string();
    let served: Value = serde_json::from_str(&body.unwrap()).unwrap();
    assert_eq!(served["sites"][0]["id"], report["sites"][0]["id"]);
    for query in ["top=-1", "since=soon", "colour=red"] {
        assert!(matches!(get(query), Err(ureq::Error::StatusCode(400))), "{query}");
    }
}

#[test]
fn the_shortest_past_still_has_the_present() {
    let demo = Demo::start();
    let check = |pod| demo.run(&["--since=1us", "--fail-on=false-sharing", "--pod", pod]);
    assert_eq!([CHECKOUT, "inventory-0"].map(|pod| check(pod).status.code()), [Some(1), Some(0)]);
}

#[test]
fn a_paused_agent_passes_no_check() {
    let demo = Demo::start();
    demo.pause("1h");
    let check = demo.run(&["--fail-on=false-sharing", "--pod=inventory-0"]);
    assert_eq!(check.status.code(), Some(1));
    assert_eq!(demo.json(&[])["blind_spots"], serde_json::json!(["not_sampling"]));
}

#[test]
fn a_report_of_the_past_tells_of_a_pause_within_it() {
    let demo = Demo::start();
    let tells = |since| demo.json(&[since])["notes"].to_string().contains("No CPU was sampled");
    assert!(!tells("--since=1h"));
    demo.pause("1h");
    assert!(!tells("--since=1h"), "it is a blind spot while it lasts");
    demo.pause("1ms");
    eventually("the pause to end", || !demo.logged("the pause is over").is_empty());
    assert!(tells("--since=1h"), "the very next report knows that sampling goes on");
    assert!(!tells("--since=1us"));
}

#[test]
fn a_finding_is_logged_once_without_addresses_and_can_be_asked_for_later() {
    let demo = Demo::start();
    let past = || demo.json(&["--since=1h", "--pod", CHECKOUT]);
    eventually("time for a second review", || {
        let site = &past()["sites"][0];
        let time = |name| humantime::parse_rfc3339(site[name].as_str().unwrap()).unwrap();
        time("last_seen") > time("first_seen") + Duration::from_secs(12)
    });

    let logged = demo.logged("new finding");
    assert_eq!(logged.len(), 4, "{logged:#?}");
    assert!(!format!("{logged:?}").contains("0x"));
    let finding = logged.iter().find(|finding| finding["pod"] == CHECKOUT).unwrap();
    assert!(finding["function"].as_str().unwrap().starts_with("checkout::Stats::record_"));
    assert!(finding["source"].as_str().unwrap().starts_with("src/stats.rs:4"));
    let past = past();
    assert_eq!(past["sites"][0]["id"], finding["site"]);
    assert_eq!(past["lines"][0]["accesses"][0]["fields"][0]["name"], "stats.hits");

    let check = stdout(demo.run(&["--since=1h", "--fail-on=false-sharing", "--pod=inventory-0"]));
    assert!(check.contains("Note: The agent started "), "{check}");
}

#[test]
fn a_site_in_the_kernel_is_logged_for_no_pod_and_reported_for_each() {
    let demo = Demo::with(&["--demo.scene=kernel", "--demo.cpus=4", "--demo.containers=4"]);
    let pods = |verdict: &str| {
        let found = demo.logged("new finding").into_iter().filter(|it| it["verdict"] == verdict);
        BTreeSet::from_iter(found.map(|it| it["pod"].as_str().map(String::from)))
    };
    for (verdict, pod) in [("false_sharing", "app-0-0"), ("true_sharing", "app-1-0")] {
        eventually(verdict, || pods(verdict).len() > 1);
        assert_eq!(pods(verdict), [None, Some(pod.into())].into());
    }
    // This pod shares nothing of its own.
    assert_eq!(demo.run(&["--fail-on=false-sharing", "--pod=app-2-0"]).status.code(), Some(1));
}
