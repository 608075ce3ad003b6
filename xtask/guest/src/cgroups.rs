//! The guest's cgroup hierarchies.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::sh;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    V2,
    V1,
    /// Controllers on v1, beside a v2 hierarchy whose paths and ids differ.
    Hybrid,
}

pub struct Cgroups {
    pub layout: Layout,
    /// The hierarchy that should name workloads.
    root: PathBuf,
    /// Every cgroup that was ever made there, by id.
    pub paths: HashMap<u64, String>,
}

impl Cgroups {
    /// Mounts `/sys/fs/cgroup` as systemd would.
    pub fn mount(layout: Layout) -> Result<Self> {
        let mut root = PathBuf::from("/sys/fs/cgroup");
        if layout == Layout::V2 {
            sh("mount -t cgroup2 cgroup2 /sys/fs/cgroup
                echo +cpu +memory +pids > /sys/fs/cgroup/cgroup.subtree_control")?;
        } else {
            sh("mount -t tmpfs tmpfs /sys/fs/cgroup; cd /sys/fs/cgroup
                for name in cpu perf_event; do mkdir $name; mount -t cgroup -o $name cgroup $name; done")?;
            root.push("perf_event");
        }
        if layout == Layout::Hybrid {
            // The decoy takes an id that the other hierarchy will hand out too.
            sh("cd /sys/fs/cgroup; mkdir unified; mount -t cgroup2 cgroup2 unified
                mkdir unified/decoy; echo $PPID > unified/decoy/cgroup.procs")?;
        }
        let paths = HashMap::from([(root.metadata()?.ino(), "/".to_owned())]);
        Ok(Self { layout, root, paths })
    }

    /// The folder of a cgroup, whose `path` starts with a slash.
    pub fn folder(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// Makes a cgroup, and any parents that it lacks.
    pub fn create(&mut self, path: &str) -> Result<()> {
        fs::create_dir_all(self.folder(path))?;
        self.paths.insert(self.folder(path).metadata()?.ino(), path.to_owned());
        Ok(())
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        Ok(fs::remove_dir(self.folder(path))?)
    }

    pub fn admit(&self, path: &str, pid: u32) -> Result<()> {
        Ok(fs::write(self.folder(path).join("cgroup.procs"), pid.to_string())?)
    }

    /// A command that runs `program` inside a cgroup, which is made if need be. As under a
    /// container runtime, another process moves it there while it waits.
    pub fn command(&mut self, path: &str, program: &str) -> Result<Command> {
        self.create(path)?;
        let mut command = Command::new("sh");
        let script = r#"(
            until read -r _ _ state _ < /proc/$$/stat && [ $state = S ]; do :; done
            echo $$ > "$0/cgroup.procs"
        ); exec "$@""#;
        command.args(["-ec", script]);
        command.arg(self.folder(path)).arg(program);
        Ok(command)
    }
}
