//! Asks for a ring's bytes before they are read.
//!
//! Other CPUs wrote them up to a second ago, so they are in no cache of ours, and the hardware's
//! own prefetcher falls behind. Nothing past the end of a slice is fetched: that may be where a
//! workload's CPU writes next, and it would have to take the line back.

#![expect(unsafe_code, reason = "stable Rust has no portable prefetch")]

/// A reader takes longer over this many bytes than memory takes to answer.
const LEAD: usize = 4096;
const LINE: usize = 64;

/// Fetches the front of `bytes`, which [`ahead`] never reaches.
#[inline]
pub fn start(bytes: &[u8]) {
    bytes[..bytes.len().min(LEAD)].iter().step_by(LINE).for_each(line);
}

/// Fetches one line that a reader of `rest` will soon need. Call it for each record. Records
/// that are longer than a line leave some lines to the hardware.
#[inline]
pub fn ahead(rest: &[u8]) {
    if let Some(byte) = rest.get(LEAD) {
        line(byte);
    }
}

#[inline]
fn line(byte: &u8) {
    cfg_select! {
        target_arch = "aarch64" => {
            // SAFETY: a hint, which changes nothing and cannot fault.
            unsafe {
                std::arch::asm!(
                    "prfm pldl1keep, [{}]",
                    in(reg) byte,
                    options(readonly, nostack, preserves_flags),
                );
            }
        }
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: the same, and every x86-64 CPU has it.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) }
        }
        _ => {
            let _ = byte;
        }
    }
}
