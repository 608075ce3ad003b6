//! Files of the checkout, and servers that live as long as a test.

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde::Deserialize;
use serde_json::Value;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

pub const CHART: &str = "deploy/helm/spe-exporter";
pub const RULES: &str = "deploy/prometheus/rules.yaml";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Far more than anything takes, so that only a failure meets it.
const PATIENCE: Duration = Duration::from_secs(180);

pub fn path_in(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).map(PathBuf::from);
    if path.is_none() {
        // The test harness would swallow `eprintln!`.
        let test = thread::current().name().unwrap_or_default().to_owned();
        writeln!(io::stderr().lock(), "SKIPPED {test}: {variable} is not set").unwrap();
    }
    path
}

/// A shell at the top of the checkout.
pub fn shell() -> Shell {
    let sh = Shell::new().unwrap();
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    sh
}

/// What a command printed, whether it succeeded or failed.
pub fn outcome(command: Cmd) -> Result<String, String> {
    let shown = command.to_string();
    let output = command.quiet().ignore_status().output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() { Ok(out.into()) } else { Err(format!("{shown}\n{out}{err}")) }
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn stdout(command: Cmd) -> String {
    match outcome(command) {
        Ok(text) => text,
        Err(text) => panic!("{text}"),
    }
}

/// Reads a YAML or JSON file of the checkout.
pub fn document(path: &str) -> Value {
    serde_norway::from_str(&shell().read_file(path).unwrap()).unwrap()
}

/// The elements of a list that may be left out.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The rules of a rule file, or of Prometheus's list of them.
pub fn rules(file: &Value) -> impl Iterator<Item = &Value> {
    items(&file["groups"]).iter().flat_map(|group| items(&group["rules"]))
}

/// The alerting rules of a rule file.
pub fn alerts(file: &Value) -> impl Iterator<Item = &Value> {
    rules(file).filter(|rule| rule["alert"].is_string())
}

/// The chart, rendered into the namespace `namespace`.
pub struct Rendered(pub String);

impl Rendered {
    pub fn new(helm: &Path, namespace: &str, values: &Value) -> Result<Self, String> {
        let sh = shell();
        let template = cmd!(sh, "{helm} template spe-exporter {CHART} -n {namespace} -f -");
        outcome(template.stdin(values.to_string())).map(Self)
    }

    pub fn object(&self, kind: &str) -> Value {
        let documents = serde_norway::Deserializer::from_str(&self.0);
        let mut objects = documents.map(|document| Value::deserialize(document).unwrap());
        objects.find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"))
    }

    /// How the PodMonitor has the agent scraped.
    pub fn endpoint(&self) -> Value {
        self.object("PodMonitor")["spec"]["podMetricsEndpoints"][0].take()
    }
}

/// A loopback address that stays free for a server.
///
/// A socket that is bound but never listens holds it until the tests end. The kernel then picks the
/// port for nobody else, and yet lets a server with `SO_REUSEADDR` listen on it.
pub fn free_address() -> SocketAddr {
    let holder = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    holder.set_reuse_address(true).unwrap();
    holder.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    ManuallyDrop::new(holder).local_addr().unwrap().as_socket().unwrap()
}

/// The body of a successful GET.
pub fn get(url: &str, query: &[(&str, &str)]) -> Option<String> {
    let request = ureq::get(url).config().proxy(None).timeout_global(Some(PATIENCE)).build();
    request.query_pairs(query.iter().copied()).call().ok()?.body_mut().read_to_string().ok()
}

/// Tries until `attempt` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(250));
    }
}

/// A process in a folder of its own. Dropping it ends it, and shows its log if the test failed.
pub struct Server {
    child: Child,
    pub address: SocketAddr,
    pub folder: TempDir,
}

impl Server {
    /// Writes `files` into the folder, and starts `program` there. In an argument, `{address}`,
    /// `{port}` and `{folder}` stand for the server's own.
    pub fn start(program: &Path, files: &[(&str, String)], arguments: &[&str]) -> Self {
        let (address, folder) = (free_address(), TempDir::new().unwrap());
        for (name, content) in files {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let log = File::create(folder.path().join("log")).unwrap();
        let expand = |argument: &&str| {
            let argument = argument.replace("{address}", &address.to_string());
            let argument = argument.replace("{folder}", folder.path().to_str().unwrap());
            argument.replace("{port}", &address.port().to_string())
        };
        let mut command = Command::new(program);
        command.args(arguments.iter().map(expand)).current_dir(&folder).env_clear();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { child, address, folder }
    }

    /// Waits until `path` answers.
    pub fn ready(mut self, path: &str) -> Self {
        eventually(path, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the server ended");
            self.get(path, &[])
        });
        self
    }

    pub fn get(&self, path: &str, query: &[(&str, &str)]) -> Option<String> {
        get(&format!("http://{}{path}", self.address), query)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
        if thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            eprintln!("the server on {} logged:\n{tail}", self.address);
        }
    }
}
