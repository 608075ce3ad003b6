//! The latest accesses to lines that are not tracked.
//!
//! A line is tracked from its first contended load, but a writer sees no contention of its own, and
//! its CPU's chunk may have come first. So every access goes into a ring, where it is linked to the
//! one before it in its hash bucket. Adding costs a sequential write and no branch.
//!
//! ```text
//! heads[bucket] ───────────────────────────┐
//! ring:  [ .. ][ a ][ .. ][ b ][ .. ][ .. ][ c ][ next ]
//!                ^─────────┘ ^──────────────┘
//! ```

use super::geometry::LineKey;
use super::touch::Touch;

#[derive(Clone, Copy, Default)]
struct Entry {
    touch: Touch,
    /// The half of the key that the bucket does not come from.
    tag: u32,
    /// The serial number of the bucket's previous entry.
    previous: u32,
}

pub struct Recent {
    heads: Box<[u32; Self::BUCKETS]>,
    ring: Box<[Entry]>,
    /// Serial numbers wrap. An entry lies at its number modulo the ring's length.
    next: u32,
}

impl Recent {
    const BUCKETS: usize = 1 << 14;
    /// The entries that one search visits. A busy private line can fill a bucket.
    const MAX_WALK: usize = 2048;

    /// `entries` is a power of two.
    pub fn new(entries: usize) -> Self {
        Self {
            heads: Box::new([0; _]),
            ring: vec![Entry::default(); entries].into(),
            // Far enough from zero that an unused head is out of reach.
            next: 1 << 31,
        }
    }

    fn locate(key: LineKey) -> (usize, u32) {
        (key.0 as usize % Self::BUCKETS, (key.0 >> 32) as u32)
    }

    #[inline]
    pub fn push(&mut self, key: LineKey, touch: Touch) {
        let (bucket, tag) = Self::locate(key);
        let previous = std::mem::replace(&mut self.heads[bucket], self.next);
        let slot = self.next as usize & (self.ring.len() - 1);
        self.ring[slot] = Entry { touch, tag, previous };
        self.next = self.next.wrapping_add(1);
    }

    /// The accesses to a line that are still in the ring, newest first.
    pub fn find(&self, key: LineKey) -> impl Iterator<Item = &Touch> {
        let (bucket, tag) = Self::locate(key);
        let (mut serial, mut newer) = (self.heads[bucket], 0);
        let chain = std::iter::from_fn(move || {
            let age = self.next.wrapping_sub(serial) as usize;
            if age <= newer || age > self.ring.len() {
                return None;
            }
            let entry = &self.ring[serial as usize & (self.ring.len() - 1)];
            (serial, newer) = (entry.previous, age);
            Some(entry)
        });
        chain.take(Self::MAX_WALK).filter(move |entry| entry.tag == tag).map(|entry| &entry.touch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PerfTime;

    #[test]
    fn a_line_finds_its_own_accesses_until_they_are_overwritten() {
        let mut recent = Recent::new(8);
        recent.next = u32::MAX - 5;
        let same_bucket = [LineKey(1 << 32 | 7), LineKey(2 << 32 | 7)];
        for time in 0..12 {
            let mut touch = Touch::default();
            touch.time = PerfTime(time);
            recent.push(same_bucket[time as usize % 2], touch);
        }
        let times = |key| recent.find(key).map(|touch| touch.time.0).collect::<Vec<_>>();
        assert_eq!(times(same_bucket[0]), [10, 8, 6, 4]);
        assert!(times(LineKey(3 << 32 | 7)).is_empty());
    }
}
