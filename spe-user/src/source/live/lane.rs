//! All that is open on one online CPU.

use std::time::Duration;

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_BPF_OUTPUT, PERF_SAMPLE_CGROUP, PERF_SAMPLE_RAW, PERF_SAMPLE_TIME,
};

use super::Error;
use super::counters::Counters;
use super::hooks::Hooks;
use super::lookout::Gauge;
use super::meter::Meter;
use super::ring::Ring;
use super::sys::{self, Event};
use super::timebase::Timebase;
use super::timeline::Timeline;
use super::trace::Trace;
use crate::host::{Cgroups, EventCode};
use crate::model::{Clock, Cpu, Sink};

pub struct Lane {
    cpu: Cpu,
    /// Receives the hooks' intervals, and the kernel's announcements of cgroups made on this CPU.
    output: Event,
    ring: Ring,
    /// Whether the hooks send anything. A CPU that is spared only announces.
    pub is_watched: bool,
    pub timeline: Timeline,
    pub trace: Option<Trace>,
    counters: Counters,
    /// The ring's head at the last look.
    seen: u64,
}

/// The lane's events will never run again, because its CPU has been offline.
pub struct Detached;

impl Lane {
    pub fn open(
        cpu: Cpu,
        cgroups: &Cgroups,
        timebase: Timebase,
        size: usize,
    ) -> Result<Self, Error> {
        let mut attr = sys::software(PERF_COUNT_SW_BPF_OUTPUT);
        attr.__bindgen_anon_1.sample_period = 1;
        let cgroup = if cgroups.is_v1 { PERF_SAMPLE_CGROUP } else { 0 };
        attr.sample_type = (PERF_SAMPLE_TIME | PERF_SAMPLE_RAW | cgroup).into();
        // The kernel overlooks an event that asks for cgroups and no other side-band record.
        attr.set_cgroup(cgroups.is_announced.into());
        attr.set_ksymbol(cgroups.is_announced.into());
        timebase.apply(&mut attr);

        let output = Event::open(attr, cpu, None)?;
        let ring = Ring::map(&output, size)?;
        output.enable()?;
        Ok(Self {
            cpu,
            output,
            ring,
            is_watched: false,
            timeline: Timeline::new(cpu, cgroups.is_v1),
            trace: None,
            counters: Counters::default(),
            seen: 0,
        })
    }

    /// Has the hooks report on this CPU from now on.
    pub fn watch(&mut self, hooks: &Hooks) -> Result<(), Error> {
        hooks.connect(self.cpu, &self.output)?;
        // The first interval has no known start, so it must hold no samples.
        hooks.end_interval(self.cpu);
        self.is_watched = true;
        Ok(())
    }

    /// Starts counters that are not yet open, or that lost their place to another user's.
    pub fn keep_counting(&mut self, codes: &[EventCode], hooks: &Hooks) -> Result<(), Error> {
        if self.is_watched && self.counters.open(codes, self.cpu, hooks) {
            self.timeline.meter = Some(Meter::new(codes.len()));
            // Growth is counted from the first reading.
            hooks.end_interval(self.cpu);
        }
        let is_stalled = self.timeline.meter.as_ref().is_some_and(|meter| meter.is_stalled);
        if is_stalled { self.counters.revive() } else { Ok(()) }
    }

    /// How the ring of switches has filled.
    pub fn look(&mut self) -> Gauge {
        let head = self.ring.head();
        let share = |from: u64| (head - from) as f64 / self.ring.size() as f64;
        let gauge = Gauge { written: share(self.seen), unread: share(self.ring.tail()) };
        self.seen = head;
        gauge
    }

    /// Yields what the kernel has published, while sampling goes on. Returns whether it does not.
    pub fn drain(&mut self, hooks: &Hooks, clock: Option<Clock>, sink: &mut impl Sink) -> bool {
        // Taking the head first means that the intervals of all trace before it can be had.
        let Some(head) = self.trace.as_ref().map(Trace::head) else { return false };
        if !hooks.follows_trace() {
            hooks.end_interval(self.cpu);
        }
        self.drain_switches(sink);
        self.trace.as_mut().is_some_and(|trace| trace.drain(head, clock, sink))
    }

    /// Stops sampling, yields everything up to now, and adds to the time `sampled`.
    pub fn flush(
        &mut self,
        hooks: &Hooks,
        clock: Option<Clock>,
        sampled: &mut Duration,
        sink: &mut impl Sink,
    ) -> Result<(), Detached> {
        let before = self.ring.head();
        let ran = self.trace.as_mut().map(Trace::stop);
        let stop_ended_interval = hooks.follows_trace() && self.ring.head() != before;
        self.drain_switches(sink);

        // The kprobe is skipped during a BPF system call, and its record is lost in a full ring.
        let mut is_alive = true;
        if self.is_watched && !(ran.is_some() && stop_ended_interval) {
            let before = self.ring.head();
            hooks.end_interval(self.cpu);
            is_alive = self.ring.head() != before;
            self.drain_switches(sink);
        }
        if let Some((trace, ran)) = self.trace.as_mut().zip(ran) {
            trace.drain(trace.head(), clock, sink);
            *sampled += trace.sampled(ran.map_err(|_| Detached)?);
        }
        if is_alive { Ok(()) } else { Err(Detached) }
    }

    fn drain_switches(&mut self, sink: &mut impl Sink) {
        self.timeline.yields_intervals = self.trace.is_some();
        self.ring.drain(|bytes| self.timeline.parse(bytes, sink));
    }
}
