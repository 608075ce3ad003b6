//! The eBPF programs of `spe-ebpf`, loaded and attached. Nothing is pinned, so they leave the
//! kernel with this process however it ends.

use std::os::fd::{AsFd, BorrowedFd};

use aya::maps::Map;
use aya::programs::{KProbe, Program, RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Ebpf, EbpfLoader};
use aya_log::{EbpfLogger, Level};
use tracing_log::LogTracer;

use super::Error;
use super::sys::{self, Event};
use crate::model::Cpu;

static OBJECT: &[u8] = aya::include_bytes_aligned!("hooks.bpf.o");

/// Before Linux 5.11, maps count against a limit on locked memory that is often 64 KiB.
const LOG_BYTES: u32 = 16 * 1024;

pub struct Hooks {
    ebpf: Ebpf,
    log: EbpfLogger<LogTracer>,
    counters: u32,
    /// Whether the kprobe is attached, if it was asked for.
    on_aux_end: Option<bool>,
}

impl Hooks {
    /// Hooks each switch, to read that many `counters` there.
    pub fn attach(counters: usize) -> Result<Self, Error> {
        let counters = counters as u32;
        let level =
            if tracing::enabled!(tracing::Level::DEBUG) { Level::Debug } else { Level::Warn };
        let mut ebpf = EbpfLoader::new()
            // The programs read no kernel structure.
            .btf(None)
            .override_global("COUNTERS_IN_USE", &counters, true)
            .override_global(aya_log::LEVEL, &(level as u8), true)
            .map_max_entries("AYA_LOGS", LOG_BYTES)
            .load(OBJECT)
            .map_err(Error::ebpf)?;
        let log = EbpfLogger::init_with_logger(&mut ebpf, LogTracer::new()).map_err(Error::ebpf)?;

        program::<RawTracePoint>(&mut ebpf, "on_request").load().map_err(Error::ebpf)?;
        let on_switch = program::<RawTracePoint>(&mut ebpf, "on_switch");
        on_switch.load().and_then(|()| on_switch.attach("sched_switch")).map_err(Error::ebpf)?;
        Ok(Self { ebpf, log, counters, on_aux_end: None })
    }

    /// Also ends an interval whenever trace is published. Failing that costs an interrupt each time.
    pub fn attach_to_trace(&mut self) {
        let probe = program::<KProbe>(&mut self.ebpf, "on_aux_end");
        let outcome = probe.load().and_then(|()| probe.attach("perf_aux_output_end", 0));
        if let Err(error) = &outcome {
            tracing::warn!(%error, "no kprobe on perf_aux_output_end; interrupting CPUs instead");
        }
        self.on_aux_end = Some(outcome.is_ok());
    }

    pub fn follows_trace(&self) -> bool {
        self.on_aux_end == Some(true)
    }

    pub fn status(&self) -> Vec<(&'static str, bool)> {
        let kprobe = self.on_aux_end.map(|is_up| ("perf_aux_output_end", is_up));
        [("sched_switch", true)].into_iter().chain(kprobe).collect()
    }

    /// Sends a CPU's intervals to this event.
    pub fn connect(&self, cpu: Cpu, output: &Event) -> Result<(), Error> {
        sys::set_slot(self.map("INTERVALS"), cpu.0, Some(output))
    }

    pub fn connect_counters(&self, cpu: Cpu, counters: &[Event]) -> Result<(), Error> {
        let mut pairs = self.counter_maps().zip(counters);
        pairs.try_for_each(|(map, event)| sys::set_slot(map, cpu.0, Some(event)))
    }

    /// Lets go of a CPU's events, which the maps would otherwise keep alive.
    pub fn disconnect(&self, cpu: Cpu) {
        for map in self.counter_maps().chain([self.map("INTERVALS")]) {
            // It fails only for a slot that is already empty.
            let _ = sys::set_slot(map, cpu.0, None);
        }
    }

    /// Interrupts a CPU to end its interval now. Nothing comes of it on a CPU that is offline.
    pub fn end_interval(&self, cpu: Cpu) {
        let Some(Program::RawTracePoint(program)) = self.ebpf.program("on_request") else {
            unreachable!("the object has this program")
        };
        let options = RawTracePointRunOptions { cpu: Some(cpu.0), ..Default::default() };
        if let Err(error) = program.test_run(options) {
            tracing::debug!(%cpu, ?error, "cannot end the interval");
        }
    }

    /// Passes on what the programs have logged.
    pub fn forward_log(&mut self) {
        self.log.flush();
    }

    fn counter_maps(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        (0..self.counters).map(|index| self.map(&format!("COUNTER_{index}")))
    }

    fn map(&self, name: &str) -> BorrowedFd<'_> {
        let Some(Map::PerfEventArray(map)) = self.ebpf.map(name) else {
            unreachable!("the object has this map")
        };
        map.fd().as_fd()
    }
}

fn program<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> &'a mut P
where
    &'a mut P: TryFrom<&'a mut Program>,
{
    let program = ebpf.program_mut(name).and_then(|program| program.try_into().ok());
    program.expect("the object has this program")
}
