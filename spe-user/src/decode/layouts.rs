//! The layouts met so far, and a way to pick among them without guessing.
//!
//! Loads and stores come in random order, so trying layouts in turn would mispredict a branch on
//! every other record. Instead, any two layouts have a probe: an offset at which one byte tells
//! them apart. Each probe maps its byte to the set of layouts that allow it, and at most one
//! layout is in all of those sets.

use super::layout::{Layout, SPAN, Window};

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
    offset: usize,
    allowed: [Set; 256],
}

impl Layouts {
    #[inline]
    pub fn find(&self, window: &Window) -> Option<&Layout> {
        let allowed = |probe: &Probe| probe.allowed[usize::from(window[probe.offset % SPAN])];
        let candidates = self.probes.iter().fold(Set::MAX, |set, probe| set & allowed(probe));
        self.layouts
            .get(candidates.trailing_zeros() as usize)
            .filter(|layout| layout.matches(window))
    }

    /// Remembers the layout of the valid record at the front of `bytes`.
    pub fn learn(&mut self, bytes: &[u8]) {
        // The last records of a buffer are never looked up, so they may well be familiar.
        if bytes.len() < size_of::<Window>() {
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
