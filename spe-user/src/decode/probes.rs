//! A way to pick among layouts without guessing.
//!
//! Loads and stores come in random order, so trying layouts in turn would mispredict a branch on
//! every other record. Instead, any two layouts have a probe: an offset at which one byte tells
//! them apart. Each probe maps its byte to the set of layouts that allow it, and at most one
//! layout is in all of those sets.

use super::layout::{self, Layout, Offset, SPAN, Window};

/// One bit for each layout.
pub type Set = u64;

#[derive(Default)]
pub struct Probes {
    /// Of every two layouts that can be told apart.
    pairs: Vec<Pair>,
    /// Two at a time halves the chain of dependent steps. An odd one out is there twice.
    probes: Vec<[Probe; 2]>,
}

struct Pair {
    layouts: [usize; 2],
    differences: Vec<usize>,
}

/// In this order, its fields take fewer instructions to address.
#[repr(C)]
pub struct Probe {
    offset: Offset,
    allowed: [Set; 256],
    /// The first layout in each set, and its length.
    firsts: [u8; 256],
    lens: [Offset; 256],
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
        let mut offsets = Vec::new();
        let mut left: Vec<_> = self.pairs.iter().map(|pair| &pair.differences).collect();
        while !left.is_empty() {
            let mut parted = [0; SPAN];
            left.iter().copied().flatten().for_each(|&offset| parted[offset] += 1);
            let best = (0..SPAN).max_by_key(|&offset| parted[offset]).expect("there are offsets");
            left.retain(|differences| !differences.contains(&best));
            offsets.push(best);
        }
        let two = |at: &[usize]| [at[0], at[at.len() - 1]].map(|at| Probe::new(at, layouts));
        self.probes.clear();
        self.probes.extend(offsets.chunks(2).map(two));
    }

    /// The probe, if one is enough.
    #[inline]
    pub fn only(&self) -> Option<&Probe> {
        let [[one, other]] = &self.probes[..] else { return None };
        (one.offset == other.offset).then_some(one)
    }

    /// The layouts that the record at the front of `window` can have.
    #[inline]
    pub fn candidates(&self, window: &Window) -> Set {
        let allowed = |probe: &Probe| probe.allowed[probe.byte(window)];
        let mut left = Set::MAX;
        for [one, other] in &self.probes {
            left &= allowed(one) & allowed(other);
            // This also keeps the compiler from gathering the sets into vectors, which is slower.
            if left == 0 {
                break;
            }
        }
        left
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
        let firsts = allowed.map(|set| set.trailing_zeros() as u8);
        let lens =
            firsts.map(|first| layouts.get(usize::from(first)).map_or(Offset::MIN, |it| it.end));
        Self { offset: layout::offset(offset), allowed, firsts, lens }
    }

    /// The first layout that allows the record at the front of `window`, and its length.
    #[inline]
    pub fn first(&self, window: &Window) -> (usize, Offset) {
        let byte = self.byte(window);
        (self.firsts[byte].into(), self.lens[byte])
    }

    #[inline]
    fn byte(&self, window: &Window) -> usize {
        window[usize::from(self.offset.get())].into()
    }
}
