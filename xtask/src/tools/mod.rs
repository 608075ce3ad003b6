//! The programs that tasks need, fetched on first use into a cache that all checkouts share.

pub mod debian;
pub mod rust;

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

/// A CPU architecture that the agent is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Arch {
    Arm64,
    #[value(alias = "x86-64")]
    Amd64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// The name that Debian and OCI use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Arm64 => "arm64",
            Self::Amd64 => "amd64",
        }
    }

    /// The name that `uname -m` prints.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Arm64 => "aarch64",
            Self::Amd64 => "x86_64",
        }
    }

    pub fn triple(self) -> String {
        format!("{}-unknown-linux-gnu", self.machine())
    }
}

/// A perf that knows HIP12: `SPE_TEST_PERF`, or else Debian's newest.
pub fn perf(sh: &Shell) -> Result<PathBuf> {
    unless_set(sh, "SPE_TEST_PERF", || debian::program(sh, "linux-perf", "perf"))
}

pub fn promtool(sh: &Shell) -> Result<PathBuf> {
    unless_set(sh, "SPE_TEST_PROMTOOL", || debian::program(sh, "promtool", "promtool"))
}

pub fn chromium(sh: &Shell) -> Result<PathBuf> {
    unless_set(sh, "SPE_TEST_CHROMIUM", || {
        if which("chromium").is_none() {
            debian::install(sh, &["chromium"])?;
        }
        which("chromium").context("chromium is not on PATH")
    })
}

/// The name of a C compiler for `arch`, which can link statically.
pub fn gcc(sh: &Shell, arch: Arch) -> Result<String> {
    if arch != Arch::HOST {
        let compiler = format!("gcc-{}-linux-gnu", arch.machine().replace('_', "-"));
        debian::install(sh, &[&compiler, &format!("libc6-dev-{}-cross", arch.name())])?;
    }
    Ok(format!("{}-linux-gnu-gcc", arch.machine()))
}

/// What runs a static binary of `arch` on this machine, unless that needs no help.
pub fn emulator(sh: &Shell, arch: Arch) -> Result<Option<PathBuf>> {
    if arch == Arch::HOST {
        return Ok(None);
    }
    let root =
        debian::unpack(sh, debian::NEWEST, Arch::HOST, &["qemu-user"], Dependencies::Without)?;
    Ok(Some(root.join(format!("usr/bin/qemu-{}", arch.machine()))))
}

/// Installs a conda-forge package such as `etcd` or `rust-src=1.95.0`, and returns its prefix.
pub fn conda(sh: &Shell, package: &str, dependencies: Dependencies) -> Result<PathBuf> {
    once(&format!("conda-{}", package.replace('=', "-")), |prefix| {
        which("micromamba").with_context(|| format!("install micromamba, to fetch {package}"))?;
        // All prefixes share its cache of packages.
        let _lock = lock("micromamba")?;
        // micromamba makes the prefix itself.
        fs::remove_dir(prefix)?;
        let alone = (dependencies == Dependencies::Without).then_some("--no-deps");
        let create = cmd!(sh, "micromamba create -q -y -p {prefix} {alone...} {package}");
        Ok(create.args(["--override-channels", "-c", "conda-forge"]).run()?)
    })
}

/// Whether a package comes with those that it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependencies {
    With,
    Without,
}

/// Returns the cache's folder `name`, first calling `fill` on it unless that has ever succeeded.
pub fn once(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _lock = lock(name)?;
    let folder = cache()?.join(name);
    let complete = folder.join(".complete");
    if !complete.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        fill(&folder).with_context(|| format!("cannot prepare {}", folder.display()))?;
        File::create(complete)?;
    }
    Ok(folder)
}

/// Keeps other threads and processes from `name` until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let locks = cache()?.join("locks");
    fs::create_dir_all(&locks)?;
    let file = File::create(locks.join(name))?;
    file.lock()?;
    Ok(file)
}

fn cache() -> Result<PathBuf> {
    let home = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    Ok(cache.context("neither XDG_CACHE_HOME nor HOME is set")?.join("spe-exporter"))
}

/// A command that runs `program` as root, through sudo where needed.
pub fn as_root<'a>(sh: &'a Shell, program: &Path) -> Cmd<'a> {
    if rustix::process::geteuid().is_root() {
        return sh.cmd(program);
    }
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let settings = names.filter(|name| name.starts_with("SPE_"));
    sh.cmd("sudo").args(settings.map(|name| format!("--preserve-env={name}"))).arg(program)
}

/// Writes an executable file.
pub fn write_script(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

pub fn which(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// The program that `variable` names, or else the one that `fetch` gets. A named one is tried
/// here, so that a wrapper which installs on first use does so before tests run it in parallel.
fn unless_set(
    sh: &Shell,
    variable: &str,
    fetch: impl FnOnce() -> Result<PathBuf>,
) -> Result<PathBuf> {
    let Some(program) = env::var_os(variable) else { return fetch() };
    let _lock = lock(variable)?;
    cmd!(sh, "{program} --version").run().with_context(|| format!("{variable} does not run"))?;
    Ok(program.into())
}
