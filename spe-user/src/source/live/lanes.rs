//! Keeps a lane open on every online CPU, and a trace on every one that should have it.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use rustix::event::{Timespec, epoll};
use rustix::param::page_size;

use super::hooks::Hooks;
use super::lane::Lane;
use super::lookout::{Gauge, Lookout};
use super::meter::Sums;
use super::sizes::RingSizes;
use super::slot::{Shared, Slot};
use super::timebase::Timebase;
use super::{Config, Error, SPE, rlimits};
use crate::host::{Cgroups, CpuList, EventCode, SpePmu};
use crate::model::{
    CollectorStatus, Cpu, CpuState, CpuStatus, Input, PerfTime, Period, Sink, Status,
};
use crate::source::Limits;

pub struct Lanes {
    pub is_paused: bool,
    slots: BTreeMap<Cpu, Slot>,
    shared: Shared,
    online: CpuList,
    lookout: Lookout,
}

/// The PMUs to sample with, each with its event. There are none only if none were asked for.
pub fn find_pmus(config: &Config) -> Result<Vec<(SpePmu, EventCode)>, Error> {
    let Some(sampling) = config.sampling else { return Ok(Vec::new()) };
    let pmus = config.paths.spe_pmus()?;
    if pmus.is_empty() {
        return Err(Error::NoSpe(config.paths.why_no_spe()));
    }
    let present = config.paths.present_cpus()?;
    let has_spe = |cpu| pmus.iter().any(|pmu| pmu.cpus.contains(cpu));
    if !present.iter().any(|cpu| has_spe(cpu) && config.selects(cpu)) {
        return Err(Error::NoCpus);
    }
    let with_event =
        |pmu: SpePmu| Ok((pmu.clone(), pmu.memory_event(sampling.physical_addresses)?));
    pmus.into_iter().map(with_event).collect()
}

impl Lanes {
    pub fn open(
        config: Config,
        pmus: Vec<(SpePmu, EventCode)>,
        cgroups: Cgroups,
    ) -> Result<Self, Error> {
        let (present, online) = (config.paths.present_cpus()?, config.paths.online_cpus()?);
        if !present.iter().any(|cpu| config.selects(cpu)) {
            return Err(Error::NoCpus);
        }
        let first = online.iter().find(|&cpu| config.selects(cpu)).or(online.iter().next());
        rlimits::raise(config.descriptors(present.len()))?;
        // This comes first, so that a try which perf refuses has disturbed nothing.
        let timebase = match config.sampling {
            Some(_) => Timebase::find(first.ok_or(Error::NoCpus)?)?,
            None => Timebase::Unused,
        };
        let mut hooks = Hooks::attach(config.counters().len())?;
        if config.sampling.is_some() {
            hooks.attach_to_trace();
        }
        let max_rate = config.sampling.map_or(0, |sampling| sampling.max_rate);
        let shared = Shared {
            sizes: RingSizes::plan(present.len(), page_size(), max_rate),
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)
                .map_err(|errno| Error::call("epoll_create", errno))?,
            config,
            pmus,
            cgroups,
            hooks,
            timebase,
            counts: Sums::default(),
            sampled: Duration::ZERO,
            flushes: 0,
        };
        let slots = present.iter().map(|cpu| (cpu, Slot::new(cpu, &shared))).collect();
        let lookout = Lookout::new(Instant::now());
        let mut lanes = Self { is_paused: false, slots, shared, online, lookout };
        lanes.open_all()?;
        Ok(lanes)
    }

    /// Shrinks the rings until they fit the limit on locked memory.
    fn open_all(&mut self) -> Result<(), Error> {
        let Self { slots, shared, online, .. } = self;
        let planned = shared.sizes;
        while let Err(error) =
            slots.values_mut().try_for_each(|slot| slot.mend(shared, online, false))
        {
            slots.values_mut().for_each(|slot| slot.close(shared));
            let can_shrink = matches!(error, Error::LockedMemory);
            shared.sizes = shared.sizes.shrink().filter(|_| can_shrink).ok_or(error)?;
        }
        let kib_per_cpu = shared.sizes.per_cpu() / 1024;
        if shared.sizes != planned {
            tracing::warn!(kib_per_cpu, "rings are smaller than planned; grant CAP_IPC_LOCK");
        }
        tracing::info!(cpus = %online, cgroups = %shared.cgroups.layout, kib_per_cpu, "collecting");
        Ok(())
    }

    /// Waits for a ring to fill, at the latest until `deadline`, and drains those that need it.
    pub fn drain(&mut self, deadline: Instant, sink: &mut impl Sink) {
        let wait = deadline.min(self.lookout.next()).saturating_duration_since(Instant::now());
        let wait = Timespec::try_from(wait).unwrap_or_default();
        let mut room = [MaybeUninit::uninit(); 64];
        // It fails only when a signal cuts the wait short.
        let (woken, _) =
            epoll::wait(&self.shared.epoll, &mut room, Some(&wait)).unwrap_or_default();

        let shared = &mut self.shared;
        for event in woken {
            if let Some(slot) = self.slots.get_mut(&Cpu(event.data.u64() as u32))
                && let Some(lane) = &mut slot.lane
                && lane.drain(&shared.hooks, shared.timebase.clock(), sink)
            {
                slot.flush(shared, true, sink);
            }
        }
        self.look_if_due(sink);
    }

    fn look_if_due(&mut self, sink: &mut impl Sink) {
        let now = Instant::now();
        if now < self.lookout.next() {
            return;
        }
        let mut worst = Gauge::default();
        for slot in self.slots.values_mut() {
            let gauge = slot.lane.as_mut().map(Lane::look).unwrap_or_default();
            worst = worst.max(gauge);
            // Intervals are yielded with their trace, so that nothing downstream has to hoard them.
            if gauge.needs_draining() {
                slot.flush(&mut self.shared, true, sink);
            }
        }
        self.lookout.plan(now..Instant::now(), worst);
    }

    /// Yields all that every CPU has sampled and counted so far.
    pub fn flush(&mut self, sink: &mut impl Sink) {
        self.shared.timebase.refresh();
        // Without a fresh list the old one serves: a lane notices by itself that it is detached.
        if let Ok(online) = self.shared.config.paths.online_cpus() {
            self.online = online;
        }
        let mut horizon = PerfTime::MAX;
        for cpu in self.slots.keys().copied().collect::<Vec<_>>() {
            // Going round hundreds of CPUs can take longer than a busy ring lasts.
            self.look_if_due(sink);
            let slot = self.slots.get_mut(&cpu).expect("no slot is ever removed");
            let sampled_until = slot.flush(&mut self.shared, !self.is_paused, sink);
            horizon = horizon.min(sampled_until.unwrap_or(PerfTime::MAX));
            if !self.online.contains(cpu) {
                slot.close(&self.shared);
            }
        }
        let shared = &mut self.shared;
        if horizon != PerfTime::MAX {
            sink.accept(Input::Horizon(horizon));
        }
        if let Some(set) = &shared.config.counting {
            for (cgroup, counts) in shared.counts.drain() {
                sink.accept(set.input(cgroup, &counts[..set.events.len()]));
            }
        }
        shared.hooks.forward_log();
    }

    /// Opens whatever is missing, and returns whether an online CPU had no lane.
    pub fn mend(&mut self) -> bool {
        for cpu in self.online.iter() {
            self.slots.entry(cpu).or_insert_with(|| Slot::new(cpu, &self.shared));
        }
        let mut was_deaf = false;
        for slot in self.slots.values_mut() {
            was_deaf |= slot.lane.is_none() && self.online.contains(slot.cpu);
            let outcome = slot.mend(&self.shared, &self.online, self.is_paused);
            if let (Err(error), None) = (&outcome, slot.fault) {
                let error: &dyn std::error::Error = error;
                tracing::warn!(cpu = %slot.cpu, error, "cannot collect on this CPU; retrying");
            }
            slot.fault = outcome.err().map(|error| error.reason());
        }
        was_deaf
    }

    pub fn set_period(&mut self, cpu: Cpu, period: Period, sink: &mut impl Sink) {
        let Some(slot) = self.slots.get_mut(&cpu) else { return };
        slot.period = self.shared.allowed_period(cpu, period);
        if slot.period_in_force().is_some_and(|in_force| in_force != slot.period) {
            slot.flush(&mut self.shared, true, sink);
            self.look_if_due(sink);
        }
    }

    pub fn limits(&self) -> Limits {
        let min_periods = self.shared.pmus.iter().map(|(pmu, _)| pmu.min_period);
        let min_period = min_periods.max().unwrap_or(Period::MIN);
        Limits { min_period, max_cpu_rate: self.shared.sizes.max_cpu_rate() }
    }

    pub fn status(&self) -> Status {
        let Shared { config, hooks, sampled, flushes, .. } = &self.shared;
        let (mut cpus, mut collectors) = (Vec::new(), Vec::new());
        if config.sampling.is_some() {
            collectors.push(CollectorStatus { name: SPE, fault: self.sampling_fault() });
            cpus.extend(self.slots.values().map(|slot @ &Slot { cpu, midr, state, .. }| {
                let time = slot.lane.as_ref().map(|lane| lane.timeline.time).unwrap_or_default();
                CpuStatus { cpu, midr, state, period: slot.period_in_force(), time }
            }));
        }
        if let Some(set) = &config.counting {
            collectors.push(CollectorStatus { name: set.collector, fault: self.counting_fault() });
        }
        Status { cpus, sampled: *sampled, flushes: *flushes, collectors, hooks: hooks.status() }
    }

    fn sampling_fault(&self) -> Option<&'static str> {
        let any_is = |state| self.slots.values().any(|slot| slot.state == state);
        let is_shut_out = any_is(CpuState::Busy) && !any_is(CpuState::Sampling);
        self.slots.values().find_map(|slot| slot.fault).or(is_shut_out.then_some("busy"))
    }

    fn counting_fault(&self) -> Option<&'static str> {
        let counts_here = |cpu| self.shared.config.selects(cpu) && self.online.contains(cpu);
        self.slots.values().filter(|slot| counts_here(slot.cpu)).find_map(|slot| {
            match slot.lane.as_ref().and_then(|lane| lane.timeline.meter.as_ref()) {
                None => Some("cannot_open"),
                Some(meter) => meter.is_stalled.then_some("unschedulable"),
            }
        })
    }
}
