//! Boots an emulated arm64 guest for each test that needs a kernel.
//!
//! The guest has HIP12's MIDR, a stock Debian kernel, busybox, the release agent, the virtual PMU
//! as `/vspe.ko`, and the tests of `xtask/guest`.

mod kernel;
mod plan;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;
use std::{iter, thread};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

pub use self::kernel::Kernel;
use self::plan::{Pace, Test};
use crate::tools::{Arch, Dependencies, debian, rust};

/// The most guests that run at once. Each may take 2 GiB.
const MAX_GUESTS: usize = 4;

/// Page table isolation and the ciphers' self-tests would take a fifth of an emulator's time. The
/// timer's event stream would wake a dozing workload thousands of times a second.
const BOOT_OPTIONS: &str = "console=ttyAMA0 quiet panic=-1 kpti=off cryptomgr.notests \
    clocksource.arm_arch_timer.evtstrm=0";

#[derive(clap::Args)]
#[group(id = "guest")]
#[command(next_help_heading = "Guest tests")]
pub struct Args {
    /// Run only the guest tests whose names contain one of these
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "")]
    only: Vec<String>,
    /// Run them on this kernel instead of their own: 5.10, 6.1, 6.12 or newest-16k
    #[arg(long, value_parser = kernel_named)]
    kernel: Option<Kernel>,
    /// Show each guest's console as it runs, and not only when it fails
    #[arg(long)]
    console: bool,
}

impl Args {
    /// Each wanted test, once for each kernel that it is to run on.
    fn guests(&self) -> Result<Vec<(&'static Test, Kernel)>> {
        let is_wanted = |test: &&Test| self.only.iter().any(|part| test.name.contains(part));
        let on_each_kernel = |test: &'static Test| {
            let kernels = if self.kernel.is_some() { self.kernel.as_slice() } else { test.kernels };
            kernels.iter().map(move |&kernel| (test, kernel))
        };
        let guests: Vec<_> =
            plan::TESTS.iter().filter(is_wanted).flat_map(on_each_kernel).collect();
        ensure!(!guests.is_empty(), "no guest test is named like {:?}", self.only);
        Ok(guests)
    }
}

fn kernel_named(name: &str) -> Result<Kernel> {
    plan::EVERY_KERNEL.iter().copied().find(|kernel| kernel.name == name).context("no such kernel")
}

pub fn test(sh: &Shell, args: &Args) -> Result<()> {
    let queue = Mutex::new(args.guests()?.into_iter());
    let programs = Programs::build(sh)?;
    let next = || queue.lock().ok()?.next();
    let work = |sh: Shell| {
        let mut failed = Vec::new();
        while let Some((test, kernel)) = next() {
            if !programs.boot(&sh, test, kernel, args.console)? {
                failed.push(format!("{} on {}", test.name, kernel.name));
            }
        }
        Ok(failed)
    };
    let cores = thread::available_parallelism()?.get();
    let jobs = if args.console { 1 } else { cores.min(MAX_GUESTS) };
    let failed = thread::scope(|scope| {
        let start = |sh| scope.spawn(|| work(sh));
        let workers: Vec<_> = iter::repeat_n(sh.clone(), jobs).map(start).collect();
        let outcomes = workers.into_iter().map(|it| it.join().expect("a worker does not panic"));
        outcomes.collect::<Result<Vec<_>>>()
    })?
    .concat();
    ensure!(failed.is_empty(), "guest tests failed: {}", failed.join(", "));
    Ok(())
}

/// Fetches and builds what the guests need, which [`test`] otherwise does as it goes.
pub fn prepare(sh: &Shell, args: &Args) -> Result<()> {
    let guests = args.guests()?;
    Programs::build(sh)?;
    guests.iter().try_for_each(|(_, kernel)| kernel.module(sh).map(drop))
}

pub fn soak(sh: &Shell) -> Result<()> {
    let passed = Programs::build(sh)?.boot(sh, &plan::SOAK, plan::SOAK.kernels[0], true)?;
    ensure!(passed, "the soak failed");
    Ok(())
}

/// What every guest needs.
struct Programs {
    qemu: PathBuf,
    /// For the guest's `/bin`.
    binaries: [PathBuf; 3],
}

impl Programs {
    fn build(sh: &Shell) -> Result<Self> {
        debian::install(sh, &["cpio"])?;
        let busybox = ["busybox-static"];
        let busybox = debian::unpack(sh, "trixie", Arch::Arm64, &busybox, Dependencies::Without)?;
        Ok(Self {
            qemu: debian::program(sh, "qemu-system-arm", "qemu-system-aarch64")?,
            binaries: [
                busybox.join("usr/bin/busybox"),
                rust::agent(sh, Arch::Arm64)?,
                rust::static_binary(sh, Arch::Arm64, "spe-guest", "spe-guest")?,
            ],
        })
    }

    /// Runs one test in a guest of its own, and returns whether it passed.
    fn boot(&self, sh: &Shell, test: &Test, kernel: Kernel, show_console: bool) -> Result<bool> {
        let folder = sh.create_temp_dir()?;
        let initramfs = self.pack(sh, test, kernel, folder.path())?;
        let (qemu, image) = (&self.qemu, kernel.image(sh)?);
        let (seconds, cpus) = (test.timeout_seconds.to_string(), test.cpus.to_string());
        let options = format!("{BOOT_OPTIONS} test={}", test.name);
        let pace = match test.pace {
            // An instruction takes 4 ns, and an idle guest skips to its next timer.
            Pace::Counted => ["-icount", "shift=2,sleep=off"],
            Pace::Parallel => ["-accel", "tcg,thread=multi"],
        };
        let qemu = cmd!(sh, "timeout --foreground {seconds} {qemu} -smp {cpus} -m 2048")
            .args(pace)
            .args(["-machine", "virt,gic-version=3"])
            .args(["-cpu", "neoverse-n1,midr=0x480fd060", "-no-reboot"])
            .args(["-nic", "none", "-display", "none", "-monitor", "none", "-serial", "stdio"])
            .args([Path::new("-kernel"), &image, Path::new("-initrd"), &initramfs])
            .args(["-append", &options]);

        let started = Instant::now();
        let mut qemu = Command::from(qemu).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut console = Vec::new();
        for line in BufReader::new(qemu.stdout.take().context("no console")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
            if show_console {
                eprintln!("{line}");
            }
            console.push(line);
        }
        // QEMU's own status does not depend on the test.
        let passed =
            qemu.wait()?.success() && console.iter().any(|line| line == "spe-guest: status 0");

        let verdict = if passed { "ok" } else { "FAILED" };
        let seconds = started.elapsed().as_secs();
        let mut summary =
            format!("guest {} on {} ... {verdict} ({seconds} s)", test.name, kernel.name);
        let is_shown = |line: &&String| !show_console && (!passed || line.starts_with("note: "));
        summary.extend(console.iter().filter(is_shown).flat_map(|line| ["\n    ", line]));
        eprintln!("{summary}");
        Ok(passed)
    }

    fn pack(&self, sh: &Shell, test: &Test, kernel: Kernel, folder: &Path) -> Result<PathBuf> {
        let (root, archive) = (folder.join("root"), folder.join("initramfs"));
        let bin = sh.create_dir(root.join("bin"))?;
        self.binaries.iter().try_for_each(|binary| sh.copy_file(binary, &bin))?;
        sh.copy_file("xtask/guest/init", &root)?;
        sh.copy_file(kernel.module(sh)?, &root)?;
        (test.files)(sh, kernel, &root)?;

        let _cwd = sh.push_dir(&root);
        let names = cmd!(sh, "find . -print0").output()?.stdout;
        cmd!(sh, "cpio --quiet -0 -o -H newc -R 0:0 -F {archive}").stdin(names).quiet().run()?;
        Ok(archive)
    }
}
