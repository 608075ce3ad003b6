//! One clock for both SPE's timestamps and the switches.

use perf_event_open_sys::bindings::{PERF_COUNT_SW_DUMMY, perf_event_attr};
use rustix::param::page_size;
use rustix::time::{ClockId, clock_gettime};

use super::Error;
use super::ring::Ring;
use super::sys::{self, Event};
use crate::model::{Clock, Cpu, Ticks};

#[derive(Clone, Copy, Debug)]
pub enum Timebase {
    /// perf's own clock, to which the kernel gives the exact conversion.
    Perf(Clock),
    /// `CLOCK_MONOTONIC_RAW`, which also follows the counter unslewed. The kernel withholds that
    /// conversion where it works around a timer erratum.
    Raw(Clock),
    /// There is no trace to match.
    Unused,
}

impl Timebase {
    /// Call it before any sampling: the conversion holds only for later timestamps.
    pub fn find(cpu: Cpu) -> Result<Self, Error> {
        const USER_TIME_ZERO: u64 = 1 << 4;
        const USER_TIME_SHORT: u64 = 1 << 5;

        let event = Event::open(sys::software(PERF_COUNT_SW_DUMMY), cpu, None)?;
        let page = Ring::map(&event, page_size())?.control();
        #[expect(unsafe_code, reason = "a C union")]
        // SAFETY: both members of the union are the same 64 bits.
        let capabilities = unsafe { page.__bindgen_anon_1.capabilities };
        if capabilities & USER_TIME_ZERO == 0 {
            tracing::info!(
                "perf hides its clock, so timestamps are matched to CLOCK_MONOTONIC_RAW"
            );
            return Ok(Self::Raw(calibrate()));
        }
        let (shift, mult, zero) = (page.time_shift as u8, page.time_mult, page.time_zero);
        let mask = if capabilities & USER_TIME_SHORT == 0 { u64::MAX } else { page.time_mask };
        Ok(Self::Perf(Clock { shift, mult, zero, cycles: page.time_cycles, mask }))
    }

    /// Makes an event stamp its records by this clock.
    pub fn apply(self, attr: &mut perf_event_attr) {
        if let Self::Raw(_) = self {
            attr.set_use_clockid(1);
            attr.clockid = libc::CLOCK_MONOTONIC_RAW;
        }
    }

    /// Call it about once a second, since our rounding of the rate is not the kernel's.
    pub fn refresh(&mut self) {
        if let Self::Raw(clock) = self {
            *clock = calibrate();
        }
    }

    pub fn clock(self) -> Option<Clock> {
        match self {
            Self::Perf(clock) | Self::Raw(clock) => Some(clock),
            Self::Unused => None,
        }
    }
}

/// Reads the counter on both sides of the clock, and trusts the closest of several such pairs.
fn calibrate() -> Clock {
    /// The most that leaves room for the architecture's slowest counter, 1 MHz.
    const SHIFT: u8 = 22;

    let bracket = |_| {
        let (before, _) = counter();
        let now = clock_gettime(ClockId::MonotonicRaw);
        let (after, hertz) = counter();
        let nanoseconds = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
        (after.wrapping_sub(before), before.midpoint(after), nanoseconds, hertz)
    };
    let (_, ticks, nanoseconds, hertz) = (0..32).map(bracket).fold(bracket(0), Ord::min);
    let mult = ((1_000_000_000 << SHIFT) / hertz) as u32;
    let unshifted = Clock { shift: SHIFT, mult, ..Clock::NANOSECONDS };
    Clock { zero: nanoseconds.wrapping_sub(unshifted.time(Ticks(ticks)).0), ..unshifted }
}

/// The generic timer's count and frequency.
#[cfg(target_arch = "aarch64")]
#[expect(unsafe_code, reason = "system registers")]
fn counter() -> (u64, u64) {
    let (count, hertz);
    // SAFETY: Linux lets user space read both registers, by emulation if need be.
    unsafe {
        std::arch::asm!("isb", "mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) count, out(reg) hertz);
    }
    (count, hertz)
}

/// Only arm64 has SPE, so nothing is ever converted by this.
#[cfg(not(target_arch = "aarch64"))]
fn counter() -> (u64, u64) {
    (0, 1_000_000_000)
}
