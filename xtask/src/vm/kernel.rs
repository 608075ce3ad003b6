//! Debian's arm64 kernels, and the virtual PMU built for each.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools::debian::{self, Archive};
use crate::tools::{self, Arch, Dependencies};

/// The current kernel of a Debian suite. The suite fixes the series, and the archive the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub name: &'static str,
    suite: &'static str,
    flavour: &'static str,
}

pub const V5_10: Kernel = Kernel { name: "5.10", suite: "bullseye", flavour: "arm64" };
pub const V6_1: Kernel = Kernel { name: "6.1", suite: "bookworm", flavour: "arm64" };
pub const V6_12: Kernel = Kernel { name: "6.12", suite: "trixie", flavour: "arm64" };
pub const NEWEST_16K: Kernel =
    Kernel { name: "newest-16k", suite: debian::NEWEST, flavour: "arm64-16k" };

impl Kernel {
    pub fn image(self, sh: &Shell) -> Result<PathBuf> {
        Ok(self.unpack(sh)?.join("vmlinuz"))
    }

    /// Builds the virtual PMU, once for each state of its source.
    pub fn module(self, sh: &Shell) -> Result<PathBuf> {
        let sources = sh.read_dir("xtask/guest/pmu")?;
        let headers = self.unpack(sh)?.join("headers").canonicalize()?;
        let mut hasher = DefaultHasher::new();
        headers.hash(&mut hasher);
        sources.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.hash(&mut hasher);

        let folder = tools::once(&format!("pmu-{}-{:x}", self.name, hasher.finish()), |folder| {
            debian::install(sh, &["make"])?;
            let gcc = tools::gcc(sh, Arch::Arm64)?;
            cmd!(sh, "cp {sources...} {folder}").quiet().run()?;
            cmd!(sh, "make -s -C {headers} M={folder} ARCH=arm64 CC={gcc} modules")
                .arg("CROSS_COMPILE=aarch64-linux-gnu-")
                // These would need pahole, and a compiler as new as the kernel's own.
                .args(["CONFIG_DEBUG_INFO_BTF_MODULES=", "CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT="])
                .quiet()
                .run()?;
            Ok(())
        })?;
        Ok(folder.join("vspe.ko"))
    }

    /// Returns a folder with `vmlinuz`, and `headers` against which this machine can build.
    fn unpack(self, sh: &Shell) -> Result<PathBuf> {
        tools::once(&format!("linux-{}-{}", self.suite, self.flavour), |root| {
            let arm64 = Archive::open(sh, self.suite, Arch::Arm64)?;
            let meta = arm64.depends(&format!("linux-headers-{}", self.flavour))?;
            let headers = find(&meta, "linux-headers-").context("no kernel headers")?;
            let release = &headers["linux-headers-".len()..];
            let image = format!("linux-image-{release}");
            let (for_headers, for_image) = (arm64.depends(headers)?, arm64.depends(&image)?);

            // Newer kernels are split into more packages. An older one's image is mostly modules.
            let mut packages = vec![headers];
            match find(&for_image, "linux-binary-") {
                Some(binary) => packages.push(binary),
                None => arm64.unpack_only(&format!("boot/vmlinuz-{release}"), &image, root)?,
            }
            packages.extend(find(&for_headers, "linux-headers-"));
            packages.extend(find(&for_headers, &format!("linux-base-{release}")));
            arm64.unpack(&packages, Dependencies::Without, root)?;
            drop(arm64);

            let kbuild = find(&for_headers, "linux-kbuild-").context("no kbuild package")?;
            let host = Archive::open(sh, self.suite, Arch::HOST)?;
            host.unpack(&[kbuild], Dependencies::Without, root)?;
            drop(host);
            relocate(sh, root, release, kbuild)
        })
    }
}

fn find<'a>(packages: &'a [String], prefix: &str) -> Option<&'a str> {
    packages.iter().map(String::as_str).find(|package| package.starts_with(prefix))
}

/// Makes packages that expect to lie under `/` work under `root`.
fn relocate(sh: &Shell, root: &Path, release: &str, kbuild: &str) -> Result<()> {
    let _cwd = sh.push_dir(root);
    let images = [format!("boot/vmlinuz-{release}"), format!("usr/lib/modules/{release}/vmlinuz")];
    let image = images.iter().find(|image| sh.path_exists(image)).context("no kernel image")?;
    sh.copy_file(image, "vmlinuz")?;

    cmd!(sh, "ln -s usr/src/linux-headers-{release} headers").quiet().run()?;
    let makefile = sh.read_file("headers/Makefile")?;
    let sources = format!("{}/usr/src/", root.display());
    sh.write_file("headers/Makefile", makefile.replace("/usr/src/", &sources))?;

    // Kbuild's own programs may need a newer C library than this machine has.
    let libraries = ["libc6", "libelf1t64"];
    let libraries = debian::unpack(sh, debian::NEWEST, Arch::HOST, &libraries, Dependencies::With)?;
    let scripts = root.join("usr/lib").join(kbuild).join("scripts");
    for program in cmd!(sh, "find {scripts} -type f -executable").read()?.lines().map(Path::new) {
        if fs::read(program)?.starts_with(b"\x7fELF") {
            let moved = program.with_added_extension("elf");
            fs::rename(program, &moved)?;
            debian::wrap(&moved, &libraries, program)?;
        }
    }
    Ok(())
}
