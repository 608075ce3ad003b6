//! The layouts met so far, and a way to pick among them without guessing.
//!
//! Loads and stores come in random order, so trying layouts in turn would mispredict a branch on
//! every other record. Instead, any two layouts have a probe: an offset at which one byte tells
//! them apart. Each probe maps its byte to the set of layouts that allow it, and at most one
//! layout is in all of those sets.

use super::layout::{Layout, SPAN, Window};
use crate::model::{Record, Sample};

/// One bit for each layout.
type Set = u64;

/// With a full table, this many unfamiliar records start it afresh, so that layouts learnt from
/// damaged bytes cannot crowd out real ones for good.
const PATIENCE: u32 = 4096;

pub struct Layouts {
    /// Those from `known` on are vacant.
    layouts: Box<[Layout; Set::BITS as usize]>,
    known: usize,
    probes: Vec<Probe>,
    turned_away: u32,
}

impl Default for Layouts {
    fn default() -> Self {
        Self {
            layouts: Box::new([Layout::VACANT; _]),
            known: 0,
            probes: Vec::new(),
            turned_away: 0,
        }
    }
}

struct Probe {
    offset: u8,
    allowed: [Set; 256],
}

impl Layouts {
    /// Moves records from the front of `bytes` into `samples`, for as long as they are familiar.
    #[inline(never)]
    pub fn fill(&self, bytes: &mut &[u8], samples: &mut [Sample]) -> usize {
        // Loads and stores are often the only two layouts. Their probe gets a loop of its own.
        match &self.probes[..] {
            probe @ [_] => self.fill_by(probe, bytes, samples),
            probes => self.fill_by(probes, bytes, samples),
        }
    }

    #[inline(always)]
    fn fill_by(&self, probes: &[Probe], bytes: &mut &[u8], samples: &mut [Sample]) -> usize {
        let Some(first) = bytes.first_chunk() else { return 0 };
        let (mut rest, mut next) = (*bytes, self.guess(probes, first));
        let mut filled = 0;
        while let (Some(window), Some(sample)) = (rest.first_chunk(), samples.get_mut(filled)) {
            // Each record's place depends on the one before it. Working that out a record ahead
            // lets the CPU overlap the wait with reading this one. The remainders, here and in
            // `guess`, spare bounds checks.
            let (layout, len) = (next, next.len() % (2 * SPAN));
            next = self.guess(probes, rest[len..].first_chunk().expect("a window has room"));
            if !layout.matches(window) {
                break;
            }
            layout.read(window, &mut sample.record);
            (rest, filled) = (&rest[len..], filled + 1);
        }
        *bytes = rest;
        filled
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
        Some(self.guess(&self.probes, window.first_chunk()?)).filter(|it| it.matches(window))
    }

    /// The only layout that the record at the front of `bytes` can have. If it can have none, any
    /// will do, since none matches.
    #[inline]
    fn guess(&self, probes: &[Probe], bytes: &[u8; SPAN]) -> &Layout {
        let mut candidates = Set::MAX;
        for Probe { offset, allowed } in probes {
            candidates &= allowed[usize::from(bytes[usize::from(*offset) % SPAN])];
        }
        &self.layouts[candidates.trailing_zeros() as usize % self.layouts.len()]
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
        let index = known.iter().take_while(|old| old.differences(&new).next().is_some()).count();
        self.layouts[index] = new;
        self.known = self.known.max(index + 1);

        let (known, new) = (&self.layouts[..self.known], &self.layouts[index]);
        self.probes.iter_mut().for_each(|probe| probe.admit(index, new));
        for old in known {
            let is_probed = |offset| self.probes.iter().any(|probe| probe.offset == offset);
            if let Some(offset) = old.differences(new).next()
                && !old.differences(new).any(is_probed)
            {
                let mut probe = Probe { offset, allowed: [0; 256] };
                known.iter().enumerate().for_each(|(index, layout)| probe.admit(index, layout));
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
