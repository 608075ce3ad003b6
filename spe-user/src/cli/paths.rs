//! The flags that say where the host's file systems are.

use std::path::PathBuf;

use crate::host::Paths;

#[derive(clap::Args)]
#[command(next_help_heading = "Paths", about = None, long_about = None)]
pub struct HostPaths {
    /// The host's sysfs
    #[arg(long = "path.sysfs", env = "SPE_PATH_SYSFS", value_name = "DIR")]
    #[arg(default_value = "/sys")]
    sysfs: PathBuf,
    /// The host's procfs
    #[arg(long = "path.procfs", env = "SPE_PATH_PROCFS", value_name = "DIR")]
    #[arg(default_value = "/proc")]
    procfs: PathBuf,
    /// The host's cgroup file systems [default: fs/cgroup under --path.sysfs]
    #[arg(long = "path.cgroupfs", env = "SPE_PATH_CGROUPFS", value_name = "DIR")]
    cgroupfs: Option<PathBuf>,
}

impl HostPaths {
    pub fn paths(&self) -> Paths {
        Paths {
            sysfs: self.sysfs.clone(),
            procfs: self.procfs.clone(),
            cgroupfs: self.cgroupfs.clone().unwrap_or_else(|| self.sysfs.join("fs/cgroup")),
        }
    }
}
