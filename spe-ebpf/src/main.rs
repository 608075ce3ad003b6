//! Tells user space who ran on each CPU, and until when.
//!
//! All three programs do the same: they end the current task's interval. Since it is always the
//! current task, helpers know all about it, and no layout of a kernel structure is compiled in.
//! perf stamps each record with its own clock, which is the one that SPE's timestamps convert to.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "the kernel's helpers, and names that the loader looks up")]

use core::mem::MaybeUninit;
use core::ptr;

use aya_ebpf::bindings::BPF_F_CURRENT_CPU;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, generated as kernel};
use aya_ebpf::macros::{kprobe, map, raw_tracepoint};
use aya_ebpf::maps::PerfEventArray;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use aya_ebpf::{EbpfContext, Global};
use aya_log_ebpf::debug;
use spe_common::{MAX_COUNTERS, Switch};

/// Each CPU's output event.
#[map]
static INTERVALS: PerfEventArray<Message> = PerfEventArray::new(0);

/// Each CPU's event for each counter. One map would not do: aya allows it one slot for a CPU.
macro_rules! counters {
    ($($name:ident)*) => {
        $(#[map] static $name: PerfEventArray<()> = PerfEventArray::new(0);)*
        const COUNTERS: [&PerfEventArray<()>; MAX_COUNTERS as usize] = [$(&$name),*];
    };
}
counters!(COUNTER_0 COUNTER_1 COUNTER_2 COUNTER_3 COUNTER_4 COUNTER_5);

/// Set at load time, so the verifier removes the reads that are not needed.
#[unsafe(no_mangle)]
static COUNTERS_IN_USE: Global<u32> = Global::new(0);

#[repr(C)]
struct Message {
    switch: Switch,
    readings: [u64; MAX_COUNTERS as usize],
}

/// On `sched_switch`, where the current task is still the one that leaves. It never logs, since
/// that could wake a reader, and so cause a switch.
#[raw_tracepoint]
fn on_switch(context: RawTracePointContext) {
    end_interval(&context);
}

/// On `perf_aux_output_end`, just before trace is published. This is what ends the interval of a
/// task that never leaves its CPU.
#[kprobe]
fn on_aux_end(context: ProbeContext) {
    end_interval(&context);
}

/// Attached to nothing. User space runs it on a CPU when no other program has.
#[raw_tracepoint]
fn on_request(context: RawTracePointContext) {
    let status = end_interval(&context);
    debug!(&context, "ended the interval of thread {}, with status {}", context.pid(), status);
}

/// The kernel itself counts what a full ring loses.
#[inline(always)]
fn end_interval(context: &impl EbpfContext) -> i64 {
    let ids = bpf_get_current_pid_tgid();
    let in_use = COUNTERS_IN_USE.load().min(MAX_COUNTERS);
    let size = size_of::<Switch>() + in_use as usize * size_of::<u64>();
    // Zeroing it would be a loop over bytes, longer than the rest of the program.
    let mut message = MaybeUninit::<Message>::uninit();
    let message = message.as_mut_ptr();

    // SAFETY: the first `size` bytes of the message are written before they are sent, and each map
    // is of the kind that its helper takes. The verifier checks both.
    unsafe {
        (*message).switch.cgroup = kernel::bpf_get_current_cgroup_id();
        (*message).switch.tid = ids as u32;
        (*message).switch.pid = (ids >> 32) as u32;
        kernel::bpf_get_current_comm((&raw mut (*message).switch.comm).cast(), 16);
        // A fixed count unrolls the loop, so that each call names its map, as the verifier demands.
        for (index, counter) in COUNTERS.into_iter().enumerate() {
            if index < in_use as usize {
                // Unlike its successor, this helper works on every kernel that we support.
                let reading = kernel::bpf_perf_event_read(address(counter), BPF_F_CURRENT_CPU);
                (*message).readings[index] = reading;
            }
        }
        let (output, cpu) = (address(&INTERVALS), BPF_F_CURRENT_CPU);
        kernel::bpf_perf_event_output(context.as_ptr(), output, cpu, message.cast(), size as u64)
    }
}

fn address<T>(map: &PerfEventArray<T>) -> *mut core::ffi::c_void {
    ptr::from_ref(map).cast_mut().cast()
}

/// `bpf_perf_event_output` is offered only to programs whose licence suits the GPL.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// Never reached: the verifier would refuse a program that could get here.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
