//! The system calls that no safe crate offers.

#![expect(unsafe_code, reason = "perf_event_open, its ioctls, and bpf")]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::ioctls;

use super::Error;
use crate::host::EventCode;
use crate::model::{Cpu, Period};

/// The attributes of an event that starts disabled.
pub fn attributes(code: EventCode) -> perf_event_attr {
    let mut attr = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: code.kind,
        config: code.config[0],
        read_format: bindings::PERF_FORMAT_TOTAL_TIME_RUNNING.into(),
        ..Default::default()
    };
    attr.__bindgen_anon_3.config1 = code.config[1];
    attr.__bindgen_anon_4.config2 = code.config[2];
    attr.set_disabled(1);
    attr
}

/// The attributes of one of the kernel's software events.
pub fn software(event: u32) -> perf_event_attr {
    attributes(EventCode { kind: bindings::PERF_TYPE_SOFTWARE, config: [event.into(), 0, 0] })
}

/// A perf event that watches one CPU, whatever runs there.
pub struct Event(OwnedFd);

impl Event {
    pub fn open(mut attr: perf_event_attr, cpu: Cpu, leader: Option<&Self>) -> Result<Self, Error> {
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is as large as its `size` says, and holds no pointers.
        let fd = unsafe {
            perf_event_open_sys::perf_event_open(&mut attr, -1, cpu.0 as i32, leader, flags)
        };
        check("perf_event_open", fd.into())?;
        // SAFETY: the call returned a new descriptor, which nothing else owns.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Also revives an event that the kernel disabled or could not schedule.
    pub fn enable(&self) -> Result<(), Error> {
        // SAFETY: the descriptor is a perf event, and the argument is a plain number.
        check("PERF_EVENT_IOC_ENABLE", unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }.into())
    }

    /// Returns once the event has stopped on its CPU.
    pub fn disable(&self) -> Result<(), Error> {
        // SAFETY: as in `enable`.
        check("PERF_EVENT_IOC_DISABLE", unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) }.into())
    }

    pub fn set_period(&self, period: Period) -> Result<(), Error> {
        let period = u64::from(period.get());
        // SAFETY: this request reads one u64 through its argument, and `period` outlives the call.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), bindings::PERIOD as _, &period) };
        check("PERF_EVENT_IOC_PERIOD", result.into())
    }

    /// How long the event has run. Asking interrupts its CPU, unless the event is disabled.
    pub fn time_running(&self) -> Result<Duration, Error> {
        let mut count_and_time = [0u64; 2];
        rustix::io::read(&self.0, bytemuck::bytes_of_mut(&mut count_and_time))
            .map_err(|errno| Error::call("read", errno))?;
        Ok(Duration::from_nanos(count_and_time[1]))
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Fills or empties one slot of a `PERF_EVENT_ARRAY`. aya fills them only with events of its own.
pub fn set_slot(map: BorrowedFd<'_>, index: u32, event: Option<&Event>) -> Result<(), Error> {
    const BPF_MAP_UPDATE_ELEM: libc::c_int = 2;
    const BPF_MAP_DELETE_ELEM: libc::c_int = 3;

    let fd = event.map(|event| event.0.as_raw_fd());
    let (command, value) = match &fd {
        Some(fd) => (BPF_MAP_UPDATE_ELEM, std::ptr::from_ref(fd) as u64),
        None => (BPF_MAP_DELETE_ELEM, 0),
    };
    // `union bpf_attr`, on a little-endian machine: the map, the key, the value and flags.
    let attr = [map.as_raw_fd() as u64, (&raw const index) as u64, value, 0];
    // SAFETY: the kernel reads four bytes through each pointer, and both outlive the call.
    check("bpf", unsafe { libc::syscall(libc::SYS_bpf, command, &attr, size_of_val(&attr)) })
}

fn check(call: &'static str, result: i64) -> Result<(), Error> {
    if result < 0 { Err(Error::call(call, io::Error::last_os_error())) } else { Ok(()) }
}
