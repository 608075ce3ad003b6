//! One CPU's way between offline, busy, paused and sampling.

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::epoll;

use super::hooks::Hooks;
use super::lane::{Detached, Lane};
use super::meter::Sums;
use super::sizes::RingSizes;
use super::timebase::Timebase;
use super::trace::Trace;
use super::{Config, Error};
use crate::host::{Cgroups, CpuList, EventCode, SpePmu, Stint};
use crate::model::{Cpu, CpuState, Midr, PerfTime, Period, Sink};

/// What every CPU uses, and adds to.
pub struct Shared {
    pub config: Config,
    pub pmus: Vec<(SpePmu, EventCode)>,
    pub cgroups: Cgroups,
    pub hooks: Hooks,
    pub timebase: Timebase,
    pub sizes: RingSizes,
    pub epoll: OwnedFd,
    pub counts: Sums,
    pub sampled: Duration,
    pub flushes: u64,
}

/// What outlasts a CPU's going offline.
pub struct Slot {
    pub cpu: Cpu,
    pub midr: Option<Midr>,
    pub period: Period,
    pub state: CpuState,
    /// Why the last attempt to open something failed.
    pub fault: Option<&'static str>,
    pub lane: Option<Lane>,
    /// The one in which the lane was opened.
    stint: Option<Stint>,
}

impl Shared {
    fn pmu(&self, cpu: Cpu) -> Option<&(SpePmu, EventCode)> {
        self.pmus.iter().find(|(pmu, _)| pmu.cpus.contains(cpu))
    }

    /// Kernels differ in whether they enforce the hardware's minimum, so we never go below it.
    pub fn allowed_period(&self, cpu: Cpu, wanted: Period) -> Period {
        self.pmu(cpu).map_or(wanted, |(pmu, _)| wanted.max(pmu.min_period))
    }
}

impl Slot {
    pub fn new(cpu: Cpu, shared: &Shared) -> Self {
        let period = shared.config.sampling.map_or(Period::MAX, |sampling| sampling.period);
        let period = shared.allowed_period(cpu, period);
        let (midr, fault, lane, stint) = Default::default();
        Self { cpu, midr, period, state: CpuState::Offline, fault, lane, stint }
    }

    pub fn period_in_force(&self) -> Option<Period> {
        Some(self.lane.as_ref()?.trace.as_ref()?.period())
    }

    pub fn mend(
        &mut self,
        shared: &Shared,
        online: &CpuList,
        is_paused: bool,
    ) -> Result<(), Error> {
        let is_online = online.contains(self.cpu);
        let state = if is_online { self.open(shared, is_paused) } else { Ok(CpuState::Offline) };
        let state = match state {
            Err(error) if error.is_errno(libc::EBUSY) => Ok(CpuState::Busy),
            Err(error) if error.is_errno(libc::ENODEV) => Ok(CpuState::Offline),
            state => state,
        };
        self.state = *state.as_ref().unwrap_or(&CpuState::Unsupported);
        state.map(drop)
    }

    fn open(&mut self, shared: &Shared, is_paused: bool) -> Result<CpuState, Error> {
        let Shared { config, hooks, sizes, .. } = shared;
        let (cpu, pmu) = (self.cpu, shared.pmu(self.cpu));
        let lane = match &mut self.lane {
            Some(lane) => lane,
            None => {
                (self.midr, self.stint) = (config.paths.midr(cpu), config.paths.stint(cpu));
                let mut lane = Lane::open(cpu, &shared.cgroups, shared.timebase, sizes.switches)?;
                if config.selects(cpu) && (pmu.is_some() || config.counting.is_some()) {
                    lane.watch(hooks)?;
                }
                self.lane.insert(lane)
            }
        };
        lane.keep_counting(config.counters(), hooks)?;

        let pmu = match pmu {
            _ if !config.selects(cpu) => return Ok(CpuState::Excluded),
            None => return Ok(CpuState::Unsupported),
            Some(_) if is_paused => return Ok(CpuState::Paused),
            Some(pmu) => pmu,
        };
        if lane.trace.is_none() {
            let mut trace = Trace::open(pmu, cpu, self.midr, self.period, sizes.trace)?;
            let token = epoll::EventData::new_u64(cpu.0.into());
            epoll::add(
                &shared.epoll,
                &trace.event,
                token,
                epoll::EventFlags::IN | epoll::EventFlags::ET,
            )
            .map_err(|errno| Error::call("epoll_ctl", errno))?;
            trace.start(self.period)?;
            lane.trace = Some(trace);
        }
        Ok(CpuState::Sampling)
    }

    /// Yields all that the CPU has, and then samples on or releases the PMU. If it was sampling,
    /// returns the time up to which everything is now yielded.
    pub fn flush(
        &mut self,
        shared: &mut Shared,
        go_on: bool,
        sink: &mut impl Sink,
    ) -> Option<PerfTime> {
        let lane = self.lane.as_mut()?;
        let outcome = lane.flush(&shared.hooks, shared.timebase.clock(), &mut shared.sampled, sink);
        if let Some(meter) = &mut lane.timeline.meter {
            meter.hand_over(&mut shared.counts);
        }
        // A watched lane notices that it is detached. Asking any other would interrupt its CPU.
        let has_been_offline =
            !lane.is_watched && shared.config.paths.stint(self.cpu) != self.stint;
        if matches!(outcome, Err(Detached)) || has_been_offline {
            self.close(shared);
            return None;
        }
        let trace = lane.trace.as_mut()?;
        shared.flushes += 1;
        // One that does not restart is opened afresh by the next `mend`.
        if !go_on || trace.start(self.period).is_err() {
            lane.trace = None;
        }
        Some(lane.timeline.end)
    }

    pub fn close(&mut self, shared: &Shared) {
        if self.lane.take().is_some() {
            shared.hooks.disconnect(self.cpu);
        }
    }
}
