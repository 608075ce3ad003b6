//! Debian's packages: installed on this machine, or unpacked in private from any suite.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, TempDir, cmd};

use super::{Arch, Dependencies, as_root, cache, lock, once, write_script};

/// Where programs come from that this machine's own suite may be too old for.
pub const NEWEST: &str = "trixie-backports";

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Installs those of `packages` that this machine lacks. It never removes one.
pub fn install(sh: &Shell, packages: &[&str]) -> Result<()> {
    let _lock = lock("apt")?;
    let is_missing = |package: &&str| {
        let query = cmd!(sh, "dpkg-query --show --showformat '${db:Status-Status}' {package}");
        !query.ignore_stderr().read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> = packages.iter().copied().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    // The lock timeout waits out a package manager that someone else is running.
    let apt = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDPkg::Lock::Timeout=600"];
    let apt = || as_root(sh, Path::new("env")).args(apt);
    let install = apt().args(["install", "-y", "--no-remove", "--no-install-recommends"]);
    update("this machine's", || Ok(apt().arg("update").run()?))
        .and_then(|()| Ok(install.args(&missing).ignore_stdout().run()?))
        .with_context(|| format!("cannot install Debian's {}", missing.join(", ")))
}

/// Fetches these lists of packages, unless this run already has. The caller holds their lock.
fn update(lists: &str, fetch: impl FnOnce() -> Result<()>) -> Result<()> {
    static FRESH: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let fresh = || FRESH.lock().expect("a set does not panic");
    if !fresh().contains(lists) {
        fetch()?;
        fresh().insert(lists.into());
    }
    Ok(())
}

/// Unpacks packages of any suite and architecture into one private tree, and returns its root.
pub fn unpack(
    sh: &Shell,
    suite: &str,
    arch: Arch,
    packages: &[&str],
    dependencies: Dependencies,
) -> Result<PathBuf> {
    let alone = if dependencies == Dependencies::Without { "-alone" } else { "" };
    once(&format!("{suite}-{}-{}{alone}", arch.name(), packages.join("+")), |root| {
        Archive::open(sh, suite, arch)?.unpack(packages, dependencies, root)
    })
}

/// Unpacks the [`NEWEST`] `package`, and returns a script that runs its `/usr/bin/{name}`.
pub fn program(sh: &Shell, package: &str, name: &str) -> Result<PathBuf> {
    let root = unpack(sh, NEWEST, Arch::HOST, &[package], Dependencies::With)?;
    let folder = once(&format!("bin-{name}"), |folder| {
        wrap(&root.join("usr/bin").join(name), &root, &folder.join(name))
    })?;
    Ok(folder.join(name))
}

/// Writes a `script` that runs `program` with the loader and libraries unpacked under `root`.
pub fn wrap(program: &Path, root: &Path, script: &Path) -> Result<()> {
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", Arch::HOST.machine()));
    let (libraries, program) = (libraries.display(), program.display());
    let loader = format!("'{libraries}'/ld-linux-*.so.? --library-path '{libraries}'");
    write_script(script, &format!("#!/bin/sh\nexec {loader} --argv0 \"$0\" '{program}' \"$@\"\n"))
}

/// One suite for one architecture, as apt sees it from a machine with nothing installed.
pub struct Archive<'a> {
    sh: &'a Shell,
    suite: &'a str,
    options: Vec<String>,
    _lock: fs::File,
}

impl<'a> Archive<'a> {
    pub fn open(sh: &'a Shell, suite: &'a str, arch: Arch) -> Result<Self> {
        let name = format!("apt-{suite}-{}", arch.name());
        let _lock = lock(&name)?;
        let folder = cache()?.join(&name);
        let (state, arch) = (folder.display(), arch.name());
        let options = vec![
            format!("-oAPT::Architecture={arch}"),
            format!("-oAPT::Architectures={arch}"),
            format!("-oAPT::Sandbox::User={}", cmd!(sh, "id -un").read()?),
            "-oAcquire::IndexTargets::deb::DEP-11::DefaultEnabled=false".into(),
            "-oAcquire::Languages=none".into(),
            format!("-oDir::Cache={state}"),
            // Container images turn these off, and each command then parses every list again.
            "-oDir::Cache::pkgcache=pkgcache.bin".into(),
            "-oDir::Cache::srcpkgcache=srcpkgcache.bin".into(),
            format!("-oDir::Etc::SourceList={state}/sources.list"),
            "-oDir::Etc::SourceParts=-".into(),
            format!("-oDir::State={state}"),
            format!("-oDir::State::status={state}/status"),
        ];
        let archive = Self { sh, suite, options, _lock };
        update(&name, || archive.fetch_lists(&folder))?;
        Ok(archive)
    }

    fn fetch_lists(&self, state: &Path) -> Result<()> {
        let (sh, mirror) = (self.sh, mirror(self.sh)?);
        let source = |suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
        let suites = self.suite.strip_suffix("-backports").into_iter().chain([self.suite]);
        sh.write_file(state.join("sources.list"), suites.map(source).collect::<String>())?;
        sh.write_file(state.join("status"), "")?;
        sh.create_dir(state.join("lists/partial"))?;
        // In many container images, an update deletes the downloads of a running `install`.
        let _no_install = lock("apt")?;
        Ok(self.apt("apt-get").arg("update").run()?)
    }

    /// The packages that `package` directly depends on.
    pub fn depends(&self, package: &str) -> Result<Vec<String>> {
        let package = format!("{package}/{}", self.suite);
        let listing = self.apt("apt-cache").args(["-q=0", "depends", &package]).read()?;
        let names = listing.lines().filter_map(|line| line.split_once("Depends: "));
        Ok(names.map(|(_, name)| name.to_owned()).collect())
    }

    pub fn unpack(&self, packages: &[&str], dependencies: Dependencies, root: &Path) -> Result<()> {
        let (sh, downloads) = (self.sh, self.download(packages, dependencies)?);
        for file in sh.read_dir(downloads.path())? {
            if file.extension().is_some_and(|extension| extension == "deb") {
                cmd!(sh, "dpkg-deb -x {file} {root}").quiet().run()?;
            }
        }
        Ok(())
    }

    /// Unpacks one `file` of a package, and decompresses nothing that comes after it.
    pub fn unpack_only(&self, file: &str, package: &str, root: &Path) -> Result<()> {
        const SCRIPT: &str =
            r#"dpkg-deb --fsys-tarfile *.deb | tar -x --occurrence -C "$0" "./$1""#;
        let (sh, downloads) = (self.sh, self.download(&[package], Dependencies::Without)?);
        let _cwd = sh.push_dir(downloads.path());
        // Even when all goes well, dpkg-deb complains that tar has stopped reading.
        let output = cmd!(sh, "sh -c {SCRIPT} {root} {file}").ignore_status().output()?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot unpack {file} from {package}:\n{complaints}");
        Ok(())
    }

    fn download(&self, packages: &[&str], dependencies: Dependencies) -> Result<TempDir> {
        eprintln!("fetching {} from {}", packages.join(", "), self.suite);
        let downloads = self.sh.create_temp_dir()?;
        let _cwd = self.sh.push_dir(downloads.path());
        let apt = self.apt("apt-get").args(["-t", self.suite]);
        let fetch = match dependencies {
            Dependencies::Without => apt.arg("download"),
            Dependencies::With => apt
                .arg(format!("-oDir::Cache::Archives={}", downloads.path().display()))
                .args(["install", "-y", "--download-only", "--no-install-recommends"]),
        };
        fetch.args(packages).run()?;
        Ok(downloads)
    }

    fn apt(&self, program: &str) -> Cmd<'a> {
        self.sh.cmd(program).arg("-qq").args(&self.options).quiet()
    }
}

/// `SPE_DEBIAN_MIRROR`, or else the mirror in this machine's own apt sources.
fn mirror(sh: &Shell) -> Result<String> {
    if let Ok(mirror) = env::var("SPE_DEBIAN_MIRROR") {
        return Ok(mirror);
    }
    let sources = cmd!(sh, "apt-get indextargets --no-release-info --format $(REPO_URI)").read()?;
    let mirror = sources.lines().find(|uri| uri.ends_with("/debian/") || uri.contains("/debian."));
    Ok(mirror.context("apt's sources name no Debian mirror: set SPE_DEBIAN_MIRROR")?.into())
}
