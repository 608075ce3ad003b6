//! A node: containerd, and as much of a kubelet as it takes to start the chart's pod.

use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use crate::scrape::{self, Scrape};
use crate::{eventually, sh};

/// What ctr grants unless told otherwise, and so what `drop: [ALL]` drops.
const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

pub struct Node {
    containerd: Child,
}

impl Node {
    /// Starts containerd, and imports the image. The cgroups must be mounted.
    pub fn start() -> Result<Self> {
        fs::create_dir_all("/var/log/containers")?;
        fs::write(
            "/tmp/containerd.toml",
            "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri']",
        )?;
        // Containers inherit the limit on locked memory that systemd long gave every service.
        let start = "ulimit -l 64; exec containerd --config /tmp/containerd.toml --log-level error";
        let node = Self { containerd: Command::new("sh").args(["-ec", start]).spawn()? };
        eventually(|| sh("test -S /run/containerd/containerd.sock"))?;
        sh("ctr --connect-timeout 90s image import --snapshotter native /deploy/*-image.tar")?;
        Ok(node)
    }

    /// Starts `/deploy/workload` as the container `api` of the pod `shop/checkout-0`.
    ///
    /// Its binary is private to its own user, and is deleted once it runs, as an upgrade would.
    pub fn workload(&self, kernel_pc: &str) -> Result<Workload> {
        sh("mkdir /tmp/rootfs; install -o 1000 -m 500 /deploy/workload /tmp/rootfs")?;
        let options = ["--rootfs", "--user=1000:1000"].map(String::from);
        let container = Container::start(&options, "/tmp/rootfs", &["/workload", kernel_pc])?;
        eventually(|| {
            sh(&format!(
                "grep -x 'Threads:.2' /proc/{}/status; grep -x workload /proc/{0}/comm",
                container.pid
            ))
        })?;
        sh("rm /tmp/rootfs/workload")?;
        container.link("checkout-0_shop_api")?;
        container.signal(Signal::STOP)?;
        Ok(Workload(container))
    }

    /// Starts the agent as a pod's specification describes it, and waits for its probes to pass.
    pub fn agent(&self, pod: &Value) -> Result<Agent> {
        let spec = &pod["containers"][0];
        // ctr lets arguments replace the image's entry point, where Kubernetes appends them.
        let mut command = vec!["spe-exporter"];
        command.extend(strings(&spec["args"]));
        let options = [rights(pod)?, surroundings(pod)?].concat();
        let container = Container::start(&options, text(&spec["image"])?, &command)?;
        container.link("spe-exporter-x2x7q_spe-exporter_spe-exporter")?;

        let address = format!("127.0.0.1:{}", spec["ports"][0]["containerPort"]);
        let probes = ["startupProbe", "livenessProbe", "readinessProbe"];
        let probes = probes.iter().map(|probe| Ok(text(&spec[probe]["httpGet"]["path"])?.into()));
        let agent = Agent { container, address, probes: probes.collect::<Result<_>>()? };
        eventually(|| agent.probe())?;
        Ok(agent)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.containerd.kill().and_then(|()| self.containerd.wait());
    }
}

/// ctr's options for a pod's security contexts and namespaces.
fn rights(pod: &Value) -> Result<Vec<String>> {
    // A pod that is not privileged has its own cgroup namespace. ctr makes the other four itself.
    let mut options = vec!["--with-ns=cgroup:".to_owned()];
    let contexts = [pod, &pod["securityContext"], &pod["containers"][0]["securityContext"]];
    let [pod, contexts @ ..] = contexts.map(|object| object.as_object().into_iter().flatten());
    let namespaces = pod.filter(|(name, _)| name.starts_with("host"));
    for (name, value) in namespaces.chain(contexts.into_iter().flatten()) {
        match (name.as_str(), value.to_string().as_str()) {
            ("hostPID", "true") => options.push("--with-ns=pid:/proc/1/ns/pid".into()),
            ("readOnlyRootFilesystem", "true") => options.push("--read-only".into()),
            ("allowPrivilegeEscalation", "true") => options.push("--allow-new-privs".into()),
            ("seccompProfile", r#"{"type":"RuntimeDefault"}"#) => options.push("--seccomp".into()),
            ("capabilities", _) if value["drop"][0] == "ALL" => {
                let dropped = DEFAULT_CAPABILITIES.split_whitespace();
                options.extend(dropped.map(|name| format!("--cap-drop=CAP_{name}")));
                options.extend(strings(&value["add"]).map(|name| format!("--cap-add=CAP_{name}")));
            }
            ("hostPID" | "privileged" | "allowPrivilegeEscalation", "false") => {}
            ("runAsUser" | "runAsGroup", "0") => {}
            _ => bail!("this test cannot yet start a pod with {name}: {value}"),
        }
    }
    Ok(options)
}

/// ctr's options for a pod's variables, volumes and limits.
fn surroundings(pod: &Value) -> Result<Vec<String>> {
    let spec = &pod["containers"][0];
    let limits = &spec["resources"]["limits"];
    let mebibytes: u64 = text(&limits["memory"])?.trim_end_matches("Mi").parse()?;
    let mut options = vec![
        format!("--memory-limit={}", mebibytes << 20),
        format!("--cpus={}", text(&limits["cpu"])?),
    ];
    for variable in items(&spec["env"]) {
        options.push(format!("--env={}={}", text(&variable["name"])?, text(&variable["value"])?));
    }
    for mount in items(&spec["volumeMounts"]) {
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
        let source = match volume.context("a mount has no volume")?["hostPath"]["path"].as_str() {
            Some(path) => path.to_owned(),
            None => sh("folder=$(mktemp -d); chmod 777 $folder; printf $folder")?,
        };
        let target = text(&mount["mountPath"])?;
        let mode = if mount["readOnly"] == true { "ro" } else { "rw" };
        options.push(format!(
            "--mount=type=bind,src={source},dst={target},options=rbind:rprivate:{mode}"
        ));
    }
    Ok(options)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("expected a string, and found {value}"))
}

/// A container in a pod of its own, whose cgroup is named as under the systemd driver.
pub struct Container {
    ctr: Child,
    id: String,
    cgroup: String,
    pub pid: i32,
}

impl Container {
    fn start(options: &[String], image: &str, command: &[&str]) -> Result<Self> {
        static STARTED: AtomicU32 = AtomicU32::new(1);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let id = format!("{number:08x}").repeat(8);
        let cgroup =
            format!("/kubepods.slice/kubepods-pod{number}.slice/cri-containerd-{id}.scope");
        let pid_file = format!("/tmp/{id}.pid");

        let mut ctr = Command::new("ctr");
        ctr.args(["run", "--snapshotter=native", "--cgroup", &cgroup, "--pid-file", &pid_file]);
        let mut ctr =
            ctr.args(options).args([image, &id]).args(command).stdin(Stdio::null()).spawn()?;
        let pid = eventually(|| match ctr.try_wait()? {
            None => Ok(Some(fs::read_to_string(&pid_file)?.parse()?)),
            Some(_) => Ok(None),
        })?;
        Ok(Self { ctr, id, cgroup, pid: pid.context("the container did not start")? })
    }

    /// Makes the kubelet's link, which comes only after the container has started.
    fn link(&self, names: &str) -> Result<()> {
        sh(&format!("ln -s /var/log/pods/0.log /var/log/containers/{names}-{}.log", self.id))?;
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_raw(self.pid).context("no pid")?, signal)?)
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if matches!(self.ctr.try_wait(), Ok(None)) && self.signal(Signal::KILL).is_ok() {
            let _ = self.ctr.wait();
        }
    }
}

/// Runs only when asked to, since it would take the guest's CPUs from the runtime.
pub struct Workload(Container);

impl Workload {
    pub fn cgroup(&self) -> &str {
        &self.0.cgroup
    }

    pub fn run_during<T>(&self, watch: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.signal(Signal::CONT)?;
        let seen = watch()?;
        self.0.signal(Signal::STOP)?;
        Ok(seen)
    }
}

pub struct Agent {
    pub container: Container,
    address: String,
    probes: Vec<String>,
}

impl Agent {
    pub fn probe(&self) -> Result<()> {
        let get = |path: &String| scrape::get(&self.address, path).map(drop);
        self.in_network(|| self.probes.iter().try_for_each(get))
    }

    /// Scrapes until `is_reached` holds.
    pub fn until(&self, goal: &str, is_reached: impl Fn(&Scrape) -> bool) -> Result<Scrape> {
        Scrape::until(|| self.in_network(|| Scrape::take(&self.address)), goal, is_reached)
    }

    /// What `kubectl exec` would print.
    pub fn exec(&self, command: &str) -> Result<String> {
        sh(&format!("ctr task exec --exec-id $$ {} {command}", self.container.id))
    }

    /// Ends it as the kubelet does. The first process of a PID namespace can ignore that signal.
    pub fn stop(mut self) -> Result<()> {
        self.container.signal(Signal::TERM)?;
        let status = eventually(|| self.container.ctr.try_wait()?.context("the agent still runs"))?;
        ensure!(status.success(), "the agent ended with {status}");
        Ok(())
    }

    fn in_network<T: Send>(&self, request: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let network = fs::File::open(format!("/proc/{}/ns/net", self.container.pid))?;
        let inside = || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
            request()
        };
        thread::scope(|scope| scope.spawn(inside).join().expect("requests do not panic"))
    }
}
