//! A way to pick among layouts without guessing.
//!
//! Loads and stores come in random order, so trying layouts in turn would mispredict a branch on
//! every other record. Instead, any two layouts have a probe: an offset at which one byte tells
//! them apart. Each probe maps its byte to the set of layouts that allow it, and at most one
//! layout is in all of those sets.

use super::layout::{Layout, SPAN, Window};

/// One bit for each layout.
pub type Set = u64;

#[derive(Default)]
pub struct Probes {
    /// Of every two layouts that can be told apart.
    pairs: Vec<Pair>,
    probes: Vec<Probe>,
}

struct Pair {
    layouts: [usize; 2],
    differences: Vec<usize>,
}

pub struct Probe {
    offset: u8,
    allowed: [Set; 256],
    /// The length of the first layout in each set.
    lens: [u8; 256],
}

impl Probes {
    /// Takes in that the layout at `new` has been added or replaced.
    pub fn update(&mut self, layouts: &[Layout], new: usize) {
        self.pairs.retain(|pair| !pair.layouts.contains(&new));
        let pairs = layouts.iter().enumerate().map(|(old, layout)| Pair {
            layouts: [old, new],
            differences: layout.differences(&layouts[new]),
        });
        self.pairs.extend(pairs.filter(|pair| !pair.differences.is_empty()));

        // Each probe costs time on every record, so each goes where it tells the most pairs apart.
        self.probes.clear();
        let mut left: Vec<_> = self.pairs.iter().map(|pair| &pair.differences).collect();
        while !left.is_empty() {
            let mut parted = [0; SPAN];
            left.iter().copied().flatten().for_each(|&offset| parted[offset] += 1);
            let best = (0..SPAN).max_by_key(|&offset| parted[offset]).expect("there are offsets");
            left.retain(|differences| !differences.contains(&best));
            self.probes.push(Probe::new(best, layouts));
        }
    }

    /// The probe, if one is enough.
    #[inline]
    pub fn only(&self) -> Option<&Probe> {
        if let [probe] = &self.probes[..] { Some(probe) } else { None }
    }

    /// The layouts that the record at the front of `window` can have.
    #[inline]
    pub fn candidates(&self, window: &Window) -> Set {
        // Two at a time halves the chain of dependent steps.
        let allowed = |probe: &Probe| probe.look(window).0;
        let (twos, odd) = self.probes.as_chunks();
        let sets = twos.iter().map(|[one, other]| allowed(one) & allowed(other));
        sets.fold(odd.first().map_or(Set::MAX, allowed), |all, set| all & set)
    }
}

impl Probe {
    fn new(offset: usize, layouts: &[Layout]) -> Self {
        let (mut by_header, mut any) = ([0; 256], 0);
        for (index, layout) in layouts.iter().enumerate() {
            match layout.header(offset) {
                Some(byte) => by_header[usize::from(byte)] |= 1 << index,
                None => any |= 1 << index,
            }
        }
        let allowed = by_header.map(|set: Set| set | any);
        let len = |set: Set| layouts.get(set.trailing_zeros() as usize).map_or(0, Layout::len);
        Self { offset: offset as u8, allowed, lens: allowed.map(|set| len(set) as u8) }
    }

    /// The layouts that allow the record at the front of `window`, and the length of the first.
    #[inline]
    pub fn look(&self, window: &Window) -> (Set, u8) {
        let byte = usize::from(window[usize::from(self.offset)]);
        (self.allowed[byte], self.lens[byte])
    }
}
