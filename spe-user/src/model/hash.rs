//! Fibonacci hashing, for tables that every sample asks.

/// 2^64 over the golden ratio. The high bits of its multiples spread evenly.
pub const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The place of `key` among `slots`, which is a power of two.
#[inline]
pub fn slot(key: u64, slots: usize) -> usize {
    (key.wrapping_mul(GOLDEN) >> (u64::BITS - slots.ilog2())) as usize
}
