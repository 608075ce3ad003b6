//! Typed readers of sysfs, procfs and cgroupfs. They read only under the [`Paths`] given.

mod cgroups;
mod cpu_list;
mod cpus;
mod pmu;
mod spe;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

pub use self::cgroups::Cgroups;
pub use self::cpu_list::CpuList;
pub use self::cpus::Stint;
pub use self::pmu::{EventCode, Pmu};
pub use self::spe::{NoSpe, SpePmu};

// The kernel gives the initial namespaces fixed inode numbers.
pub const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
pub const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;

/// Where the host's file systems are mounted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub sysfs: PathBuf,
    pub procfs: PathBuf,
    pub cgroupfs: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("cannot understand {}: {reason}", path.display())]
    Malformed { path: PathBuf, reason: String },
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Unreadable { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }
}

/// Reads a file that holds one value.
pub fn read<T: FromStr<Err: Display>>(path: &Path) -> Result<T, Error> {
    read_with(path, str::parse)
}

/// The first value of `name` in a file of `name: value` lines.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

fn read_with<T, E: Display>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Error> {
    let text = fs::read_to_string(path)
        .map_err(|source| Error::Unreadable { path: path.into(), source })?;
    parse(text.trim())
        .map_err(|reason| Error::Malformed { path: path.into(), reason: reason.to_string() })
}

/// For a file that only some kernels or CPUs have.
fn optional<T>(value: Result<T, Error>) -> Result<Option<T>, Error> {
    match value {
        Err(error) if error.is_not_found() => Ok(None),
        value => value.map(Some),
    }
}

/// A host made of files, for tests.
#[cfg(test)]
pub struct Fixture {
    pub paths: Paths,
    root: tempfile::TempDir,
}

#[cfg(test)]
impl Fixture {
    /// Takes files by their paths under `sys`, `proc` and `cgroup`, each with its one line.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [sysfs, procfs, cgroupfs] = ["sys", "proc", "cgroup"].map(|top| root.path().join(top));
        let fixture = Self { paths: Paths { sysfs, procfs, cgroupfs }, root };
        files.iter().for_each(|(path, line)| fixture.write(path, line));
        fixture
    }

    pub fn write(&self, path: &str, line: &str) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{line}\n")).unwrap();
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.root.path().join(path)).unwrap();
    }
}
