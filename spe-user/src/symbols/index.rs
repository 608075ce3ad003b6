//! What a pass over a binary leaves for the next, which can then skip most of its DWARF.

use super::dwarf::Outline;
use super::store::Marks;

/// For the indexes of all binaries.
pub const MAX_BYTES: usize = 3 << 20;

/// It changes how long a pass takes, and not what that finds.
#[derive(Default)]
pub struct Index {
    pub marks: Marks,
    pub outline: Outline,
}

impl Index {
    pub fn bytes(&self) -> usize {
        self.marks.bytes() + self.outline.bytes()
    }

    /// The outline goes last, since a pass without it reads every unit.
    fn shrink(&mut self) {
        if !self.marks.thin() {
            self.outline = Outline::default();
        }
    }
}

/// Shrinks those that are largest for the DWARF that they stand for, until all fit.
pub fn fit<'a>(indexes: impl Iterator<Item = &'a mut Index>) {
    let mut indexes = Vec::from_iter(indexes.map(|index| (index.bytes(), index)));
    // The others need not make room for one that cannot fit.
    for (bytes, index) in indexes.iter_mut().filter(|(_, it)| it.outline.bytes() > MAX_BYTES) {
        (*bytes, **index) = Default::default();
    }
    // A section can claim any size.
    let price = |(bytes, index): &&mut (usize, &mut Index)| {
        (bytes << 30) / index.outline.dwarf_bytes.clamp(1, 1 << 30)
    };
    while indexes.iter().map(|(bytes, _)| bytes).sum::<usize>() > MAX_BYTES
        && let Some((bytes, dearest)) = indexes.iter_mut().max_by_key(price)
    {
        dearest.shrink();
        *bytes = dearest.bytes();
    }
}
