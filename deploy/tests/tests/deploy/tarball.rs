//! A tarball, unpacked outside the checkout.

use std::env;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

use crate::support::{Server, VERSION, shell, stdout};

const HOST_ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub struct Tarball {
    pub arch: &'static str,
    prefix: TempDir,
}

impl Tarball {
    /// Each one in the folder `dist`.
    pub fn all(dist: &Path) -> Vec<Self> {
        let all: Vec<_> =
            ["arm64", "amd64"].into_iter().filter_map(|arch| Self::unpack(dist, arch)).collect();
        assert!(!all.is_empty(), "{} holds no tarball", dist.display());
        all
    }

    /// The one for this machine, or else the arm64 one, which is then emulated.
    pub fn runnable(dist: &Path) -> Self {
        Self::unpack(dist, HOST_ARCH).or_else(|| Self::unpack(dist, "arm64")).expect("no tarball")
    }

    fn unpack(dist: &Path, arch: &'static str) -> Option<Self> {
        let (sh, prefix) = (shell(), TempDir::new().unwrap());
        let file = dist.join(format!("spe-exporter-{VERSION}-linux-{arch}.tar.gz"));
        file.exists().then(|| {
            stdout(cmd!(sh, "tar -xzf {file} --strip-components=1 -C").arg(prefix.path()));
            Self { arch, prefix }
        })
    }

    pub fn prefix(&self) -> &Path {
        self.prefix.path()
    }

    pub fn binary(&self) -> PathBuf {
        self.prefix().join("bin/spe-exporter")
    }

    /// A program that runs the binary which is its first argument.
    pub fn launcher(&self) -> PathBuf {
        if self.arch == HOST_ARCH {
            return "/usr/bin/env".into();
        }
        env::var_os("SPE_TEST_QEMU_AARCH64").expect("SPE_TEST_QEMU_AARCH64 is not set").into()
    }

    pub fn agent<'a>(&self, sh: &'a Shell) -> Cmd<'a> {
        sh.cmd(self.launcher()).arg(self.binary())
    }

    /// Starts the demo, with its control socket in the server's folder.
    pub fn demo(&self, arguments: &[&str]) -> Server {
        let binary = self.binary();
        let own = [
            binary.to_str().unwrap(),
            "demo",
            "--web.listen-address={address}",
            "--web.inspect-address=127.0.0.1:0",
            "--control.socket=control.sock",
        ];
        Server::start(&self.launcher(), &[], &[&own, arguments].concat()).ready("/-/ready")
    }
}
