//! What the guest tests of the packages need: something to run them, and a workload.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use xshell::{Shell, cmd};

use super::manifests::{CHART, helm};
use super::{NAME, image, install, tarball};
use crate::tools::{self, Arch, Dependencies, debian, rust};
use crate::vm::Kernel;

/// Each pod that the tests start, and the values that it is rendered with.
const PODS: [(&str, &[&str]); 4] = [
    ("default", &[]),
    ("symbols", &["--set=collectors.symbols=true,sampling.period=1024"]),
    ("sys-admin", &["--set=sysAdmin=true"]),
    ("sys-resource", &["--set=sysResource=true"]),
];

/// A runtime, the image and the chart's pods.
pub fn node(sh: &Shell, kernel: Kernel, root: &Path) -> Result<()> {
    runtime(sh, root)?;
    let folder = sh.create_dir(root.join("deploy"))?;
    image::archive(sh, &[(Arch::Arm64, rust::agent(sh, Arch::Arm64)?)], &folder)?;
    workload(sh, &folder)?;
    pods(sh, kernel, root)
}

/// The specifications of the chart's pods.
pub fn pods(sh: &Shell, _: Kernel, root: &Path) -> Result<()> {
    let helm = helm(sh)?;
    for (name, values) in PODS {
        let render = cmd!(sh, "{helm} template {NAME} {CHART} {values...}");
        let daemon_set = render.arg("--show-only=templates/daemonset.yaml").read()?;
        let pod = &serde_norway::from_str::<Value>(&daemon_set)?["spec"]["template"]["spec"];
        sh.write_file(root.join(format!("deploy/{name}.json")), pod.to_string())?;
    }
    Ok(())
}

/// systemd and the tarball. The workload has its debug information in a file of its own.
pub fn server(sh: &Shell, _: Kernel, root: &Path) -> Result<()> {
    let from = debian::unpack(sh, "trixie", Arch::Arm64, &["systemd"], Dependencies::With)?;
    let folder = sh.create_dir(root.join("deploy"))?;
    tarball(sh, Arch::Arm64, &rust::agent(sh, Arch::Arm64)?, &folder)?;
    workload(sh, &folder)?;

    let _cwd = sh.push_dir(root);
    sh.create_dir("usr/local")?;
    cmd!(sh, "cp -a {from}/usr/bin {from}/usr/lib usr").quiet().run()?;
    cmd!(sh, "ln -s usr/lib lib").quiet().run()?;
    for step in [
        "--only-keep-debug deploy/workload deploy/workload.debug",
        "--strip-all --add-gnu-debuglink=deploy/workload.debug deploy/workload",
    ] {
        cmd!(sh, "aarch64-linux-gnu-objcopy").args(step.split(' ')).quiet().run()?;
    }
    Ok(())
}

fn workload(sh: &Shell, folder: &Path) -> Result<()> {
    let gcc = tools::gcc(sh, Arch::Arm64)?;
    let compile =
        cmd!(sh, "{gcc} -g -O1 -Wall -Werror -static -fno-pie -pthread xtask/guest/workload.c");
    Ok(compile.arg("-o").arg(folder.join("workload")).quiet().run()?)
}

fn runtime(sh: &Shell, root: &Path) -> Result<()> {
    let unpack =
        |suite, packages| debian::unpack(sh, suite, Arch::Arm64, packages, Dependencies::Without);
    // trixie's runc copies itself at each start, and the emulator translates each copy anew.
    install(sh, unpack("bookworm", &["runc"])?.join("usr/sbin/runc"), &root.join("bin"))?;
    let from = unpack("trixie", &["containerd", "libc6", "libseccomp2"])?;
    for program in ["containerd", "containerd-shim-runc-v2", "ctr"] {
        install(sh, from.join("usr/bin").join(program), &root.join("bin"))?;
    }
    for library in ["ld-linux-aarch64.so.1", "libc.so.6", "libresolv.so.2", "libseccomp.so.2"] {
        install(sh, from.join("usr/lib/aarch64-linux-gnu").join(library), &root.join("lib"))?;
    }
    Ok(())
}
