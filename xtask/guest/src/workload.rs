//! Processes with a known way of using the CPU, and known accesses.

use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustix::process::{Pid, WaitOptions, setpriority_process, waitpid};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::cgroups::Cgroups;
use crate::pmu;

/// Workloads of every process claim accesses to this one line.
pub const LINE: u64 = 0x10_0000;

/// The instruction that a thread claims, which tells its samples from any other thread's.
pub fn pc_of(tid: u32) -> u64 {
    0x40_0000 + 4 * u64::from(tid)
}

pub struct Workload(Child);

impl Workload {
    /// Starts a process in `cgroup`, with one thread for each description `HABIT:SOURCE[@CPU]`.
    ///
    /// A thread takes turns to store, and to load from that data source. Its habit is `busy`,
    /// `waking` (it sleeps between bursts), `yielding` (it switches all the time), `brief` (it ends
    /// after 50 ms) or `fleeting` (after 2 ms).
    pub fn start(cgroups: &mut Cgroups, cgroup: &str, threads: &str) -> Result<Self> {
        let mut command = cgroups.command(cgroup, "spe-guest")?;
        Ok(Self(command.arg("work").args(threads.split(' ')).spawn()?))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn finish(mut self) -> Result<()> {
        ensure!(self.0.wait()?.success(), "a workload failed");
        Ok(())
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Runs one `fleeting` thread in a process of its own, in `cgroup`, which must exist. It only forks,
/// since starting a program takes an emulator many times as long.
#[expect(unsafe_code, reason = "fork")]
pub fn flit(cgroups: &Cgroups, cgroup: &str) -> Result<()> {
    // SAFETY: the child takes no lock but the allocator's, which the C library resets in it.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let outcome = cgroups.admit(cgroup, 0).and_then(|()| work_as(0, "fleeting:7"));
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(outcome.is_err().into()) }
    }
    ensure!(pid > 0, "cannot fork");
    let ended = waitpid(Pid::from_raw(pid), WaitOptions::empty())?;
    ensure!(ended.and_then(|(_, status)| status.exit_status()) == Some(0), "a workload failed");
    Ok(())
}

/// The body of a workload's process.
pub fn work(threads: &[String]) -> Result<()> {
    setpriority_process(None, 0)?;
    thread::scope(|scope| {
        let start = |(index, thread)| scope.spawn(move || work_as(index, thread));
        let threads: Vec<_> = (0..).zip(threads.iter().map(String::as_str)).map(start).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("workloads do not panic"))
    })
}

fn work_as(index: u64, description: &str) -> Result<()> {
    let fields: Vec<_> = description.split([':', '@']).collect();
    let [habit, source, ref cpu @ ..] = fields[..] else { bail!("bad workload {description}") };
    if let [cpu] = cpu {
        pin(&[cpu.parse()?])?;
    }
    let pc = pc_of(rustix::thread::gettid().as_raw_pid() as u32);
    for operation in ["load", "store"] {
        pmu::register(pc, LINE + 8 * index, operation, source.parse()?, 100)?;
    }
    loop {
        match habit {
            "busy" => doze(Duration::from_secs(1)),
            "waking" => {
                doze(Duration::from_micros(700));
                thread::sleep(Duration::from_micros(1500));
            }
            "yielding" => thread::yield_now(),
            "brief" | "fleeting" => {
                doze(Duration::from_millis(if habit == "brief" { 50 } else { 2 }));
                return Ok(());
            }
            _ => bail!("no habit is named {habit}"),
        }
    }
}

/// Keeps the calling thread, and whatever it starts from now on, on these CPUs.
pub fn pin(cpus: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    Ok(sched_setaffinity(None, &set)?)
}

/// Holds the CPU until the first interrupt after `duration`. The guest's kernel and the virtual PMU
/// see a thread that runs, and the emulator has nothing to do.
fn doze(duration: Duration) {
    let started = Instant::now();
    while started.elapsed() < duration {
        #[cfg(target_arch = "aarch64")]
        #[expect(unsafe_code, reason = "stable Rust has no intrinsic for it")]
        // SAFETY: it only waits.
        unsafe {
            std::arch::asm!("wfe");
        }
    }
}
