//! Ways to turn a record of a known layout into a sample.
//!
//! That is only a rearrangement of bytes, so a CPU with a byte shuffle does it in a few steps.

#![expect(unsafe_code, reason = "instructions that not every CPU has")]

use super::layouts::Layouts;
use crate::model::Sample;

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// Set only if the CPU can run it.
    is_vector: bool,
}

impl Default for Kernel {
    /// The fastest that this CPU has.
    fn default() -> Self {
        Self { is_vector: vector::is_supported() }
    }
}

impl Kernel {
    #[cfg(any(test, fuzzing))]
    pub const SCALAR: Self = Self { is_vector: false };

    /// Runs [`Layouts::fill`], as compiled for this kernel.
    #[inline]
    pub fn fill(
        self,
        layouts: &Layouts,
        bytes: &[u8],
        samples: &mut [Sample],
        finish: &mut impl FnMut(&mut Sample),
    ) -> (usize, usize) {
        match self.is_vector {
            // SAFETY: the CPU has the features which that function enables.
            true => unsafe { vector::fill(layouts, bytes, samples, finish) },
            false => scalar(layouts, bytes, samples, finish),
        }
    }
}

#[inline(never)]
fn scalar(
    layouts: &Layouts,
    bytes: &[u8],
    samples: &mut [Sample],
    finish: &mut impl FnMut(&mut Sample),
) -> (usize, usize) {
    layouts.fill(bytes, samples, finish, |layout, window, sample| {
        layout.read(window, &mut sample.record);
    })
}

#[cfg(target_arch = "x86_64")]
mod vector {
    use std::arch::x86_64::{
        __m256i, _mm256_blendv_epi8 as blend, _mm256_broadcastsi128_si256, _mm256_or_si256,
        _mm256_shuffle_epi8, _mm256_slli_epi16,
    };

    use bytemuck::{cast, pod_read_unaligned};

    use super::{Layouts, Sample};

    pub fn is_supported() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
    }

    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn fill(
        layouts: &Layouts,
        bytes: &[u8],
        samples: &mut [Sample],
        finish: &mut impl FnMut(&mut Sample),
    ) -> (usize, usize) {
        layouts.fill(bytes, samples, finish, |layout, window, sample| {
            let quarter =
                |at: usize| _mm256_broadcastsi128_si256(pod_read_unaligned(&window[at..][..16]));
            let (a, b, c, d) = (quarter(0), quarter(16), quarter(32), quarter(48));
            let shuffle: [__m256i; 2] = cast(layout.shuffle.0);
            let mut parts: [__m256i; 2] = cast(layout.blank);
            for (part, shuffle) in parts.iter_mut().zip(shuffle) {
                // A shuffle reaches only a quarter. Bits 4 and 5 of an offset say which.
                let pick = |quarter| _mm256_shuffle_epi8(quarter, shuffle);
                let (bit4, bit5) =
                    (_mm256_slli_epi16::<3>(shuffle), _mm256_slli_epi16::<2>(shuffle));
                let (low, high) = (blend(pick(a), pick(b), bit4), blend(pick(c), pick(d), bit4));
                *part = _mm256_or_si256(*part, blend(low, high, bit5));
            }
            *sample = cast(parts);
        })
    }
}

#[cfg(target_arch = "aarch64")]
mod vector {
    use std::arch::aarch64::{uint8x16_t, vorrq_u8, vqtbl4q_u8};

    use bytemuck::{cast, pod_read_unaligned};

    use super::{Layouts, Sample};
    use crate::decode::layout::SPAN;

    pub fn is_supported() -> bool {
        cfg!(target_feature = "neon")
    }

    #[inline(never)]
    #[target_feature(enable = "neon")]
    pub fn fill(
        layouts: &Layouts,
        bytes: &[u8],
        samples: &mut [Sample],
        finish: &mut impl FnMut(&mut Sample),
    ) -> (usize, usize) {
        layouts.fill(bytes, samples, finish, |layout, window, sample| {
            let bytes = pod_read_unaligned(&window[..SPAN]);
            let shuffle: [uint8x16_t; 4] = cast(layout.shuffle.0);
            let mut parts: [uint8x16_t; 4] = cast(layout.blank);
            for (part, shuffle) in parts.iter_mut().zip(shuffle) {
                *part = vorrq_u8(*part, vqtbl4q_u8(bytes, shuffle));
            }
            *sample = cast(parts);
        })
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod vector {
    pub(super) use super::scalar as fill;

    pub fn is_supported() -> bool {
        false
    }
}
