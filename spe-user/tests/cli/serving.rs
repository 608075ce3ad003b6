//! The running agent, on the demo's data.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::metrics::assert_promtool_accepts;
use crate::support::{BINARY, Scrape, counts, run};

const CHECKOUT: &str = r#"namespace="shop",pod="checkout-7d9c6b5f4-x2x7q",container="api""#;

struct Agent {
    process: Child,
    metrics: String,
    inspect: String,
    socket: String,
    _folder: TempDir,
}

impl Agent {
    fn start(flags: &[&str]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), flags)
    }

    fn start_in(folder: TempDir, flags: &[&str]) -> Self {
        let socket = folder.path().join("control.sock").to_str().unwrap().to_owned();
        let mut command = Command::new(BINARY);
        command.args(["demo", "--sampling.max-rate", "20000", "--control.socket", &socket]);
        command.args([
            "--web.listen-address",
            "127.0.0.1:0",
            "--web.inspect-address",
            "127.0.0.1:0",
        ]);
        command.args(flags).env("SPE_LOG_FORMAT", "json").stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut logged = |field| {
            let value =
                |line: String| Some(line.parse::<Value>().ok()?[field].as_str()?.to_owned());
            log.find_map(value).expect("the agent ended")
        };
        let (metrics, url) = (logged("address"), logged("url"));
        thread::spawn(move || log.count());
        let inspect = url.trim_start_matches("http://").trim_end_matches('/').to_owned();
        Self { process, metrics, inspect, socket, _folder: folder }
    }

    fn until(&self, goal: impl Fn(&Scrape) -> bool) -> Scrape {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let (_, body) = get(&self.metrics, "/metrics", "Host: agent");
            let scrape = Scrape(String::from_utf8(body).unwrap());
            if goal(&scrape) {
                return scrape;
            }
            assert!(Instant::now() < deadline, "{}", scrape.0);
            thread::sleep(Duration::from_millis(200));
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

/// The status and the body.
fn get(address: &str, path: &str, headers: &str) -> (u16, Vec<u8>) {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream.read_to_end(&mut reply).unwrap();
    let body = reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
    (str::from_utf8(&reply[9..12]).unwrap().parse().unwrap(), reply[body..].into())
}

#[test]
fn the_demo_names_the_pod_that_falsely_shares_across_sockets() {
    let agent = Agent::start(&["--collector.topdown", "--collector.l2-prefetch"]);
    let scrape = agent.until(|scrape| scrape.sum("spe_false_sharing_lines", CHECKOUT) > 0.0);
    assert!(scrape.by("spe_hitm_total", CHECKOUT, "level")["remote_socket"] > 0.0);
    assert_eq!(scrape.by("spe_pmu_topdown_slots_total", CHECKOUT, "category").len(), 4);
    assert_eq!(scrape.by("spe_build_info", "", "mode"), counts([("demo", 1)]));
    assert!(scrape.sum("process_resident_memory_bytes", "") > 0.0);
    agent.until(|scrape| scrape.sum("process_cpu_seconds_total", "").fract() > 0.0);
    assert_promtool_accepts(&scrape);

    let (_, gzip) = get(&agent.metrics, "/metrics", "Host: agent\r\nAccept-Encoding: gzip");
    assert!(
        std::io::read_to_string(flate2::read::GzDecoder::new(&gzip[..]))
            .unwrap()
            .contains(CHECKOUT)
    );
    let status = |path| get(&agent.metrics, path, "Host: agent").0;
    assert_eq!(["/-/healthy", "/-/ready", "/api/v1/report"].map(status), [200, 200, 404]);
}

#[test]
fn a_signal_stops_it_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut agent = Agent::start(&[]);
        kill_process(Pid::from_child(&agent.process), signal).unwrap();
        assert_eq!(agent.process.wait().unwrap().code(), Some(0));
        assert!(!fs::exists(&agent.socket).unwrap());
    }
}

#[test]
fn it_starts_over_the_socket_that_a_killed_agent_left() {
    let folder = tempfile::tempdir().unwrap();
    // A real listener could live on in a child that another test is starting.
    let socket = folder.path().join("control.sock");
    mknodat(CWD, socket, FileType::Socket, Mode::RWXU, 0).unwrap();
    let agent = Agent::start_in(folder, &[]);
    assert_eq!(fs::metadata(&agent.socket).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_pause_shows_in_the_metrics_and_ends_by_itself() {
    let agent = Agent::start(&[]);
    let pause = |duration| run(&["pause", duration, "--control.socket", &agent.socket], &[]);
    let has_verdicts = |scrape: &Scrape| scrape.0.contains("spe_false_sharing_lines");
    agent.until(has_verdicts);
    pause("10m").success();
    let paused = agent.until(|_| true);
    assert!(!has_verdicts(&paused));
    assert_eq!(paused.by("spe_cpus", "", "state"), counts([("paused", 16)]));
    let remaining = paused.sum("spe_pause_remaining_seconds", "");
    let later = agent.until(|scrape| scrape.sum("spe_pause_remaining_seconds", "") < remaining);
    for metric in ["spe_records_total", "spe_sampled_cpu_seconds_total"] {
        assert_eq!(later.sum(metric, ""), paused.sum(metric, ""), "{metric}");
    }
    pause("1s").success();
    agent.until(|scrape| scrape.sum("spe_records_total", "") > paused.sum("spe_records_total", ""));
    agent.until(has_verdicts);
}

#[test]
fn stalled_and_parallel_scrapers_keep_nobody_out() {
    let agent = Agent::start(&[]);
    let stall = |n: usize| {
        let mut stream = TcpStream::connect(&agent.metrics).unwrap();
        let request = ["", "GET /metr", "GET /metrics HTTP/1.1\r\nHost: agent\r\n\r\n"][n % 3];
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..450).map(stall).collect();
    thread::scope(|scope| {
        for _ in 0..32 {
            scope.spawn(|| assert_eq!(get(&agent.metrics, "/metrics", "Host: agent").0, 200));
        }
    });
}

#[test]
fn a_page_from_another_site_cannot_read_the_inspect_listener() {
    let agent = Agent::start(&[]);
    let status = |host| get(&agent.inspect, "/api/v1/report", &format!("Host: {host}")).0;
    let hosts = [agent.inspect.as_str(), "localhost:10913", "[::1]", "example.org:10913"];
    assert_eq!(hosts.map(status), [200, 200, 200, 403]);
}

#[test]
fn a_taken_port_is_named_with_its_flag() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let error = run(&["demo", "--web.listen-address", &address], &[]).error();
    assert!(
        error.contains(&format!("{address} (--web.listen-address): Address already in use")),
        "{error}"
    );
}
