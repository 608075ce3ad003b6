//! The latest accesses to lines that are not tracked.
//!
//! A line is tracked from its first contended load, but a writer sees no contention of its own, and
//! its CPU's chunk may have come first. So an access goes into a ring, at the cost of a sequential
//! write. Most are never asked for, so only a search links each to the one before it in its bucket.
//!
//! ```text
//! heads[bucket] ───────────────────────────┐     linked      next
//! ring:  [ .. ][ a ][ .. ][ b ][ .. ][ .. ][ c ][ .. ][ .. ][    ]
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
    key: u64,
}

pub struct Recent {
    /// Reads, then writes. Writes are kept longer, since a verdict cannot do without them.
    rings: [Ring; 2],
    /// How many more reads are worth their cost. Most samples are reads of lines that are never
    /// contended. A line that misses its early ones needs a few more samples for its verdict.
    reads_wanted: usize,
    /// What is known of the threads in the rings, by their ids modulo its length.
    owners: Box<[Owner; Self::OWNERS]>,
}

impl Recent {
    const OWNERS: usize = 4096;

    pub fn new(span: Span) -> Self {
        let [reads, writes] = match span {
            Span::Recent => [1 << 14, 1 << 16],
            Span::WholeInput => [1 << 16, 1 << 17],
        };
        Self {
            rings: [reads, writes].map(Ring::new),
            reads_wanted: reads,
            owners: vec![Owner::default(); Self::OWNERS].try_into().expect("the length is right"),
        }
    }

    /// Lets the reads fill their ring once more.
    pub fn want_reads(&mut self) {
        self.reads_wanted = self.rings[0].previous.len();
    }

    #[cfg(test)]
    pub fn want_no_reads(&mut self) {
        self.reads_wanted = 0;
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
            self.reads_wanted -= usize::from(!writes);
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
    pub fn find(&mut self, key: LineKey) -> impl Iterator<Item = (&Touch, Owner)> {
        self.rings.iter_mut().for_each(Ring::link);
        let touches = self.rings.iter().flat_map(move |ring| ring.find(key));
        touches.map(|touch| (touch, touch.tid().map(|tid| self.owner(tid)).unwrap_or_default()))
    }

    fn owner(&self, tid: Tid) -> Owner {
        let known = self.owners[tid.0 as usize % Self::OWNERS];
        if known.tid() == Some(tid) { known } else { Owner::thread(tid) }
    }
}

/// Entries have serial numbers, and lie at their numbers modulo the ring's length.
struct Ring {
    entries: MmapMut,
    next: usize,
    /// The entries before this one can be found.
    linked: usize,
    /// The low half of the number of each bucket's latest entry, and of each entry's previous one.
    heads: Box<[u32; Self::BUCKETS]>,
    previous: Box<[u32]>,
}

impl Ring {
    const BUCKETS: usize = 1 << 12;
    /// The entries that one search visits. A busy private line can fill a bucket.
    const MAX_WALK: usize = 2048;
    /// Far enough from zero that an unused head is out of reach.
    const FIRST: usize = 1 << 31;

    /// `len` is a power of two.
    fn new(len: usize) -> Self {
        let entries = MmapMut::map_anon(len * size_of::<Entry>()).expect("memory is left");
        // Where it is granted, it spares a page fault for every 128 entries of the first lap.
        let _ = entries.advise(Advice::HugePage);
        let (heads, previous) = (Box::new([0; _]), vec![0; len].into());
        Self { entries, next: Self::FIRST, linked: Self::FIRST, heads, previous }
    }

    #[inline]
    fn extend(&mut self, accesses: impl IntoIterator<Item = (LineKey, Touch)>) {
        let entries: &mut [Entry] = bytemuck::cast_slice_mut(&mut self.entries);
        let mut next = self.next;
        for (LineKey(key), touch) in accesses {
            entries[next & (entries.len() - 1)] = Entry { touch, key };
            next += 1;
        }
        self.next = next;
    }

    fn link(&mut self) {
        let entries: &[Entry] = bytemuck::cast_slice(&self.entries);
        for serial in self.linked.max(self.next - entries.len())..self.next {
            let at = serial & (entries.len() - 1);
            let head = &mut self.heads[entries[at].key as usize % Self::BUCKETS];
            self.previous[at] = std::mem::replace(head, serial as u32);
        }
        self.linked = self.next;
    }

    /// Newest first. Call [`Ring::link`] before it.
    fn find(&self, LineKey(key): LineKey) -> impl Iterator<Item = &Touch> {
        let (mut serial, mut newer) = (self.heads[key as usize % Self::BUCKETS], 0);
        let entries: &[Entry] = bytemuck::cast_slice(&self.entries);
        let chain = std::iter::from_fn(move || {
            let age = (self.next as u32).wrapping_sub(serial) as usize;
            if age <= newer || age > entries.len() {
                return None;
            }
            let at = serial as usize & (entries.len() - 1);
            (serial, newer) = (self.previous[at], age);
            Some(&entries[at])
        });
        chain.take(Self::MAX_WALK).filter(move |entry| entry.key == key).map(|entry| &entry.touch)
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
        let same_bucket = [LineKey(1 << 32 | 7), LineKey(2 << 32 | 7)];
        for between_searches in 1..=20 {
            let mut ring = Ring::new(8);
            [ring.next, ring.linked] = [u32::MAX as usize - 14; 2];
            for time in 0..20 {
                let sample = Sample { time: PerfTime(time), ..Sample::default() };
                let touch = Touch::new(&sample, Taker::new(None, None), LineSize::default());
                ring.extend([(same_bucket[time as usize % 2], touch)]);
                if time % between_searches == 0 {
                    ring.link();
                }
            }
            ring.link();
            let times = |key| ring.find(key).map(|touch| touch.time().0).collect::<Vec<_>>();
            assert_eq!(times(same_bucket[0]), [18, 16, 14, 12]);
            assert!(times(LineKey(3 << 32 | 7)).is_empty());
        }
    }
}
