//! The layouts met so far, and the loop over the records that have them.

use super::layout::{Layout, Offset, Window};
use super::probes::{Probes, Set};
use crate::model::{Record, Sample, prefetch};

/// With a full table, this many unfamiliar records start it afresh, so that layouts learnt from
/// damaged bytes cannot crowd out real ones for good.
const PATIENCE: u32 = 4096;

/// A sample is finished this many records after it is read. By then its fields can be loaded at
/// once, and no instruction holds a place in the CPU's queues while it waits for them.
const LAG: usize = 4;

pub struct Layouts {
    /// Those from `known` on are vacant.
    layouts: Box<[Layout; Set::BITS as usize]>,
    known: usize,
    /// Their lengths again, one load nearer. The last is for a record that can have no layout.
    lens: [Offset; Set::BITS as usize + 1],
    probes: Probes,
    turned_away: u32,
}

impl Default for Layouts {
    fn default() -> Self {
        Self {
            layouts: Box::new(std::array::from_fn(|_| Layout::vacant())),
            known: 0,
            lens: [Offset::MIN; _],
            probes: Probes::default(),
            turned_away: 0,
        }
    }
}

impl Layouts {
    /// Turns records at the front of `bytes` into `samples`, for as long as they are familiar.
    /// Returns the bytes that it took, and the samples that it filled.
    #[inline(always)]
    pub fn fill(
        &self,
        bytes: &[u8],
        samples: &mut [Sample],
        finish: &mut impl FnMut(&mut Sample),
        read: impl Fn(&Layout, &Window, &mut Sample),
    ) -> (usize, usize) {
        // Each record's place depends on the one before it, so the way from a record to its length
        // sets the pace. Loads and stores are often the only two layouts, and there it is short.
        match self.probes.only() {
            Some(probe) => walk(bytes, samples, finish, read, |window| {
                let (first, len) = probe.first(window);
                (&self.layouts[first % self.layouts.len()], len)
            }),
            None => walk(bytes, samples, finish, read, |window| {
                let set = self.probes.candidates(window);
                (self.first_of(set), self.lens[set.trailing_zeros() as usize])
            }),
        }
    }

    /// Takes a familiar record from `bytes` that are too few for a window.
    pub fn take_near_end(&self, bytes: &mut &[u8]) -> Option<Record> {
        let (mut window, mut record): (Window, _) = ([0; _], Record::default());
        window.get_mut(..bytes.len())?.copy_from_slice(bytes);
        let layout = self.find(&window)?;
        *bytes = bytes.get(layout.len()..)?;
        layout.read(&window, &mut record);
        Some(record)
    }

    pub fn find(&self, window: &Window) -> Option<&Layout> {
        Some(self.first_of(self.probes.candidates(window))).filter(|it| it.matches(window))
    }

    /// If the set is empty any layout will do, since none matches.
    #[inline]
    fn first_of(&self, set: Set) -> &Layout {
        &self.layouts[set.trailing_zeros() as usize % self.layouts.len()]
    }

    /// Remembers the layout of the valid record at the front of `bytes`.
    pub fn learn(&mut self, bytes: &[u8]) {
        // The last records of a buffer, and one that follows damage, may well be familiar.
        if bytes.first_chunk().is_none_or(|window| self.find(window).is_some()) {
            return;
        }
        if self.known == self.layouts.len() {
            self.turned_away += 1;
            if self.turned_away == PATIENCE {
                *self = Self::default();
            }
            return;
        }
        let Some(new) = Layout::of(bytes) else { return };
        // A twin with more padding did not match this record. The shorter one matches both.
        let known = &self.layouts[..self.known];
        let index = known.iter().take_while(|old| !old.differences(&new).is_empty()).count();
        (self.lens[index], self.layouts[index]) = (new.end, new);
        self.known = self.known.max(index + 1);
        self.probes.update(&self.layouts[..self.known], index);
    }
}

#[inline(always)]
fn walk<'a>(
    bytes: &[u8],
    samples: &mut [Sample],
    finish: &mut impl FnMut(&mut Sample),
    read: impl Fn(&Layout, &Window, &mut Sample),
    guess: impl Fn(&Window) -> (&'a Layout, Offset),
) -> (usize, usize) {
    let (mut rest, mut filled) = (bytes, 0);
    while let (Some(window), Some(sample)) = (rest.first_chunk(), samples.get_mut(filled)) {
        prefetch::ahead(rest);
        let (layout, len) = guess(window);
        if !layout.matches(window) {
            break;
        }
        read(layout, window, sample);
        if let Some(earlier) = filled.checked_sub(LAG) {
            finish(&mut samples[earlier]);
        }
        (rest, filled) = (&rest[len.get().into()..], filled + 1);
    }
    samples[filled.saturating_sub(LAG)..filled].iter_mut().for_each(finish);
    (bytes.len() - rest.len(), filled)
}
