//! How the kernel is built and set up.

use std::fs::File;
use std::io;

use flate2::read::GzDecoder;

use super::{Finding, fail, pass};
use crate::host::{Paths, read};

const OLDEST: (u32, u32) = (5, 10);

pub fn version(paths: &Paths) -> Option<(u32, u32)> {
    let release: String = read(&paths.procfs.join("sys/kernel/osrelease")).ok()?;
    let mut numbers = release.split(['.', '-']).map_while(|number| number.parse().ok());
    numbers.next().zip(numbers.next())
}

pub fn release(paths: &Paths) -> Finding {
    match version(paths) {
        Some(version @ (major, minor)) if version < OLDEST => {
            fail(format!("Linux {major}.{minor} is too old"), "use Linux 5.10 or later")
        }
        Some((major, minor)) => pass(format!("Linux {major}.{minor}")),
        None if !paths.procfs.is_dir() => fail(
            format!("{} is not a folder", paths.procfs.display()),
            "point --path.procfs at the host's /proc",
        ),
        None => pass("procfs does not tell the release"),
    }
}

/// Attribution works either way, so this only informs.
pub fn context_packets(paths: &Paths) -> Finding {
    let config = File::open(paths.procfs.join("config.gz")).map(GzDecoder::new);
    pass(match config.and_then(io::read_to_string) {
        Ok(config) if config.lines().any(|line| line == "CONFIG_PID_IN_CONTEXTIDR=y") => {
            "on: each record names its thread"
        }
        Ok(_) => "off: records are matched to threads by time",
        Err(_) => "procfs has no config.gz to tell; records are matched to threads either way",
    })
}

pub fn clock(paths: &Paths) -> Finding {
    let path = paths.sysfs.join("devices/system/clocksource/clocksource0/current_clocksource");
    match read::<String>(&path).as_deref() {
        Ok("arch_sys_counter") => pass("the kernel keeps time by the counter that stamps records"),
        Ok(other) => fail(
            format!("the clock source is {other}, not the Arm counter that stamps records"),
            "on Arm, boot with clocksource=arch_sys_counter",
        ),
        Err(_) => pass("sysfs does not tell the clock source"),
    }
}

pub fn cgroups(paths: &Paths) -> Finding {
    let fix = "mount the host's /sys/fs/cgroup, and point --path.cgroupfs at it";
    let Some(cgroups) = paths.cgroups() else {
        let place = paths.cgroupfs.display();
        return fail(format!("{place} holds neither cgroup v2 nor v1's perf_event"), fix);
    };
    let (layout, root) = (cgroups.layout, cgroups.root.display());
    if cgroups.starts_at_host_root() {
        pass(format!("{layout} layout; workloads are named by their paths under {root}"))
    } else {
        fail(format!("{layout} layout, but {root} shows only a part of the host's cgroups"), fix)
    }
}

/// openEuler's kernel can use SPE itself, to place memory.
pub fn mem_sampling(paths: &Paths) -> Finding {
    match read::<u32>(&paths.procfs.join("sys/kernel/mem_sampling_enable")) {
        Ok(0) => pass("openEuler's own use of SPE is off"),
        Ok(_) => fail(
            "openEuler's memory sampling uses SPE too, and the two cannot run at once",
            "run `sysctl kernel.mem_sampling_enable=0`, if this host can do without it",
        ),
        Err(_) => pass("this kernel does not use SPE itself"),
    }
}
