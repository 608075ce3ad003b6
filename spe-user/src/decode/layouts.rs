//! The layouts met so far, and a way to pick among them without guessing.
//!
//! Loads and stores come in random order, so trying layouts in turn would mispredict a branch on
//! every other record. Instead, any two layouts have a probe: an offset at which one byte tells
//! them apart. Each probe maps its byte to the set of layouts that allow it, and at most one
//! layout is in all of those sets.

use std::num::NonZero;

use super::layout::{Layout, Window};
use crate::model::Sample;

/// One bit for each layout.
type Set = u64;

/// With a full table, this many unfamiliar records start it afresh, so that layouts learnt from
/// damaged bytes cannot crowd out real ones for good.
const PATIENCE: u32 = 4096;

#[derive(Default)]
pub struct Layouts {
    layouts: Vec<Layout>,
    probes: Vec<Probe>,
    turned_away: u32,
}

struct Probe {
    offset: u8,
    allowed: [Set; 256],
}

impl Layouts {
    /// Moves records from the front of `bytes` into `samples`, for as long as they are familiar.
    #[inline(never)]
    pub fn fill<'a>(&self, bytes: &mut &'a [u8], samples: &mut [Sample]) -> usize {
        let guess = |bytes: &'a [u8]| {
            let window = bytes.first_chunk()?;
            Some((window, self.guess(window)?))
        };
        let (mut rest, mut next) = (*bytes, guess(bytes));
        let unfilled = samples.iter_mut().position(|sample| {
            let Some((window, layout)) = next else { return true };
            // Each record's place depends on the one before it. Working that out a record ahead
            // lets the CPU overlap the wait with reading this one.
            let after = &rest[layout.len()..];
            next = guess(after);
            if !layout.matches(window) {
                return true;
            }
            layout.read(window, &mut sample.record);
            rest = after;
            false
        });
        *bytes = rest;
        unfilled.unwrap_or(samples.len())
    }

    pub fn find(&self, window: &Window) -> Option<&Layout> {
        self.guess(window).filter(|layout| layout.matches(window))
    }

    /// The only layout that the record at the front of `window` can have.
    #[inline]
    fn guess(&self, window: &Window) -> Option<&Layout> {
        let mut candidates = NonZero::<Set>::MAX;
        for Probe { offset, allowed } in &self.probes {
            let allowed = allowed[usize::from(window[usize::from(*offset)])];
            candidates = NonZero::new(candidates.get() & allowed)?;
        }
        self.layouts.get(candidates.trailing_zeros() as usize)
    }

    /// Remembers the layout of the valid record at the front of `bytes`.
    pub fn learn(&mut self, bytes: &[u8]) {
        // The last records of a buffer, and one that follows damage, may well be familiar.
        if bytes.first_chunk().is_none_or(|window| self.find(window).is_some()) {
            return;
        }
        if self.layouts.len() == Set::BITS as usize {
            self.turned_away += 1;
            if self.turned_away == PATIENCE {
                *self = Self::default();
            }
            return;
        }
        let Some(new) = Layout::of(bytes) else { return };
        // A twin with more padding did not match this record. The shorter one matches both.
        let twin = self.layouts.iter().position(|old| old.first_difference(&new).is_none());
        let index = twin.unwrap_or(self.layouts.len());
        self.layouts.splice(index..index + usize::from(twin.is_some()), [new]);

        for probe in &mut self.probes {
            probe.admit(index, &self.layouts[index]);
        }
        for offset in
            self.layouts.iter().filter_map(|old| old.first_difference(&self.layouts[index]))
        {
            if self.probes.iter().all(|probe| probe.offset != offset) {
                let mut probe = Probe { offset, allowed: [0; 256] };
                self.layouts
                    .iter()
                    .enumerate()
                    .for_each(|(index, layout)| probe.admit(index, layout));
                self.probes.push(probe);
            }
        }
    }
}

impl Probe {
    fn admit(&mut self, index: usize, layout: &Layout) {
        for (set, byte) in self.allowed.iter_mut().zip(0..=u8::MAX) {
            *set |= Set::from(layout.allows(self.offset, byte)) << index;
        }
    }
}
