//! `cargo xtask dist`: the tarballs and the image. The same sources and toolchain give the same
//! bytes, wherever and whenever they are built.

pub mod check;
pub mod guest;
mod image;
pub mod manifests;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools::{Arch, emulator, rust};

const NAME: &str = "spe-exporter";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// The date of every packed file. It is not zero, of which tar warns.
const MTIME: &str = "2000-01-01T00:00:00Z";

#[derive(clap::Args)]
pub struct Args {
    /// The architectures to build
    #[arg(long, value_delimiter = ',', default_value = "arm64,amd64")]
    arch: Vec<Arch>,
}

pub fn run(sh: &Shell, args: Args) -> Result<()> {
    let out = crate::root().join("target/dist");
    build(sh, &args.arch, &out)?;
    for file in sh.read_dir(out)? {
        println!("{}", file.display());
    }
    Ok(())
}

/// Replaces the folder `out` with one that holds the packages and their checksums.
fn build(sh: &Shell, architectures: &[Arch], out: &Path) -> Result<()> {
    let binaries = architectures.iter().map(|&arch| Ok((arch, rust::agent(sh, arch)?)));
    let binaries = binaries.collect::<Result<Vec<_>>>()?;

    sh.remove_path(out)?;
    sh.create_dir(out)?;
    let mut files = vec![image::archive(sh, &binaries, out)?];
    for (arch, binary) in &binaries {
        files.push(tarball(sh, *arch, binary, out)?);
    }
    let _cwd = sh.push_dir(out);
    let names = files.iter().filter_map(|file| file.file_name());
    Ok(sh.write_file("SHA256SUMS", cmd!(sh, "sha256sum {names...}").quiet().output()?.stdout)?)
}

/// Packs a tree that is laid out as `/usr/local` is, so that unpacking it there installs it.
fn tarball(sh: &Shell, arch: Arch, binary: &Path, out: &Path) -> Result<PathBuf> {
    let name = format!("{NAME}-{VERSION}-linux-{}", arch.name());
    let stage = sh.create_temp_dir()?;
    let prefix = stage.path().join(&name);
    install(sh, binary, &prefix.join("bin"))?;
    let unit = format!("deploy/systemd/{NAME}.service");
    install(sh, unit, &prefix.join("lib/systemd/system"))?;
    for licence in LICENCES {
        install(sh, licence, &prefix.join("share/doc").join(NAME))?;
    }
    let emulator = emulator(sh, arch)?;
    let agent = || emulator.as_ref().map_or_else(|| sh.cmd(binary), |it| sh.cmd(it).arg(binary));
    for (command, path) in [
        ("man", format!("man/man1/{NAME}.1")),
        ("completions bash", format!("bash-completion/completions/{NAME}")),
        ("completions fish", format!("fish/vendor_completions.d/{NAME}.fish")),
        ("completions zsh", format!("zsh/site-functions/_{NAME}")),
    ] {
        let text = agent().args(command.split(' ')).quiet().output()?.stdout;
        sh.write_file(prefix.join("share").join(path), text)?;
    }

    let tar = out.join(format!("{name}.tar"));
    pack(sh, stage.path(), &tar)?;
    gzip(sh, &tar)
}

fn install(sh: &Shell, file: impl AsRef<Path>, folder: &Path) -> Result<()> {
    Ok(sh.copy_file(file, sh.create_dir(folder)?)?)
}

/// Archives what is in `folder`, with no trace of this machine's clock, user or umask.
fn pack(sh: &Shell, folder: &Path, tar: &Path) -> Result<()> {
    let entries = sh.read_dir(folder)?;
    cmd!(sh, "tar --create --file {tar} --directory {folder} --format=ustar --sort=name")
        .args(["--owner=0", "--group=0", "--numeric-owner", "--mode=a=rX,u+w,a-s"])
        .args(["--mtime", MTIME])
        .args(entries.iter().filter_map(|entry| entry.file_name()))
        .quiet()
        .run()
        .context("packing needs GNU tar")
}

/// Replaces `file` with its compressed form, and returns that one's path.
fn gzip(sh: &Shell, file: &Path) -> Result<PathBuf> {
    cmd!(sh, "gzip --no-name {file}").quiet().run()?;
    Ok(file.with_added_extension("gz"))
}
