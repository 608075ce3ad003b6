//! The latest accesses to lines that are not tracked.
//!
//! A line is tracked from its first contended load, but a writer sees no contention of its own, and
//! its CPU's chunk may have come first. So an access goes into a ring, where it is linked to the
//! one before it in its hash bucket. Adding costs a sequential write and no branch.
//!
//! ```text
//! heads[bucket] ───────────────────────────┐
//! ring:  [ .. ][ a ][ .. ][ b ][ .. ][ .. ][ c ][ next ]
//!                ^─────────┘ ^──────────────┘
//! ```

use memmap2::{Advice, MmapMut};

use crate::model::{Class, Marks, Owner, Tid};

use super::Span;
use super::geometry::LineKey;
use super::touch::Touch;

#[derive(Clone, Copy, bytemuck::Zeroable, bytemuck::Pod)]
#[repr(C)]
struct Entry {
    touch: Touch,
    /// The half of the key that the bucket does not come from.
    tag: u32,
    /// The serial number of the bucket's previous entry.
    previous: u32,
}

pub struct Recent {
    /// Reads, then writes. Writes are kept longer, since a verdict cannot do without them.
    rings: [Ring; 2],
    /// How many more reads are worth their cost. A long recording has evidence enough without the
    /// reads that come before a line's contention, and most of its samples are such reads.
    reads_wanted: u64,
    /// What is known of the threads in the rings, by their ids modulo its length.
    owners: Box<[Owner; Self::OWNERS]>,
}

impl Recent {
    const OWNERS: usize = 4096;

    pub fn new(span: Span) -> Self {
        let (entries, reads_wanted) = match span {
            Span::Recent => ([1 << 14, 1 << 16], u64::MAX),
            Span::WholeInput => ([1 << 16, 1 << 17], 1 << 16),
        };
        Self {
            rings: entries.map(Ring::new),
            reads_wanted,
            owners: vec![Owner::default(); Self::OWNERS].try_into().expect("the length is right"),
        }
    }

    #[inline]
    pub fn meet(&mut self, owner: &Owner) {
        if let Some(tid) = owner.tid() {
            self.owners[tid.0 as usize % Self::OWNERS] = *owner;
        }
    }

    /// Remembers an access, unless it is not wanted.
    #[inline]
    pub fn push(&mut self, access: (LineKey, Touch), class: Class) {
        let writes = class.is(Marks::WRITES);
        if class.is(Marks::LOCATED) && (self.wants_reads() || writes) {
            self.reads_wanted -= u64::from(!writes);
            self.rings[usize::from(writes)].extend([access]);
        }
    }

    #[inline]
    pub fn push_writes(&mut self, writes: impl Iterator<Item = (LineKey, Touch)>) {
        self.rings[1].extend(writes);
    }

    #[inline]
    pub fn wants_reads(&self) -> bool {
        self.reads_wanted > 0
    }

    /// The accesses to a line that are still remembered.
    pub fn find(&self, key: LineKey) -> impl Iterator<Item = (&Touch, Owner)> {
        let touches = self.rings.iter().flat_map(move |ring| ring.find(key));
        touches.map(|touch| (touch, touch.tid().map(|tid| self.owner(tid)).unwrap_or_default()))
    }

    fn owner(&self, tid: Tid) -> Owner {
        let known = self.owners[tid.0 as usize % Self::OWNERS];
        if known.tid() == Some(tid) { known } else { Owner::thread(tid) }
    }
}

struct Ring {
    heads: Box<[u32; Self::BUCKETS]>,
    ring: MmapMut,
    /// Serial numbers wrap. An entry lies at its number modulo the ring's length.
    next: u32,
}

impl Ring {
    const BUCKETS: usize = 1 << 12;
    /// The entries that one search visits. A busy private line can fill a bucket.
    const MAX_WALK: usize = 2048;

    /// `entries` is a power of two.
    fn new(entries: usize) -> Self {
        let ring = MmapMut::map_anon(entries * size_of::<Entry>()).expect("memory is left");
        // Where it is granted, it spares a page fault for every 128 entries of the first lap.
        let _ = ring.advise(Advice::HugePage);
        Self {
            heads: Box::new([0; _]),
            ring,
            // Far enough from zero that an unused head is out of reach.
            next: 1 << 31,
        }
    }

    fn locate(key: LineKey) -> (usize, u32) {
        (key.0 as usize % Self::BUCKETS, (key.0 >> 32) as u32)
    }

    #[inline]
    fn extend(&mut self, accesses: impl IntoIterator<Item = (LineKey, Touch)>) {
        let ring: &mut [Entry] = bytemuck::cast_slice_mut(&mut self.ring);
        let (heads, mut next) = (&mut *self.heads, self.next);
        for (key, touch) in accesses {
            let (bucket, tag) = Self::locate(key);
            let previous = std::mem::replace(&mut heads[bucket], next);
            ring[next as usize & (ring.len() - 1)] = Entry { touch, tag, previous };
            next = next.wrapping_add(1);
        }
        self.next = next;
    }

    /// Newest first.
    fn find(&self, key: LineKey) -> impl Iterator<Item = &Touch> {
        let (bucket, tag) = Self::locate(key);
        let (mut serial, mut newer) = (self.heads[bucket], 0);
        let ring: &[Entry] = bytemuck::cast_slice(&self.ring);
        let chain = std::iter::from_fn(move || {
            let age = self.next.wrapping_sub(serial) as usize;
            if age <= newer || age > ring.len() {
                return None;
            }
            let entry = &ring[serial as usize & (ring.len() - 1)];
            (serial, newer) = (entry.previous, age);
            Some(entry)
        });
        chain.take(Self::MAX_WALK).filter(move |entry| entry.tag == tag).map(|entry| &entry.touch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{PerfTime, Sample};
    use crate::sharing::LineSize;
    use crate::sharing::touch::Taker;

    #[test]
    fn a_line_finds_its_own_accesses_until_they_are_overwritten() {
        let mut recent = Ring::new(8);
        recent.next = u32::MAX - 5;
        let same_bucket = [LineKey(1 << 32 | 7), LineKey(2 << 32 | 7)];
        for time in 0..12 {
            let sample = Sample { time: PerfTime(time), ..Sample::default() };
            let touch = Touch::new(&sample, Taker::new(None, None), LineSize::default());
            recent.extend([(same_bucket[time as usize % 2], touch)]);
        }
        let times = |key| recent.find(key).map(|touch| touch.time().0).collect::<Vec<_>>();
        assert_eq!(times(same_bucket[0]), [10, 8, 6, 4]);
        assert!(times(LineKey(3 << 32 | 7)).is_empty());
    }
}
