//! What a pass over a binary leaves for the next, which can then skip most of its DWARF.

use std::time::Instant;

use super::dwarf::Outline;
use super::store::Marks;

/// For the indexes of all binaries.
pub const MAX_BYTES: usize = 3 << 20;

/// It changes how long a pass takes, and not what that finds.
#[derive(Default)]
pub struct Index {
    pub marks: Marks,
    pub outline: Outline,
    /// When the last pass ended.
    pub used: Option<Instant>,
}

impl Index {
    pub fn bytes(&self) -> usize {
        self.marks.bytes() + self.outline.bytes()
    }

    /// It grows with the DWARF that a pass is spared, and fades while none comes.
    fn worth(&self, now: Instant) -> usize {
        let idle_minutes = self.used.map_or(0, |used| now.duration_since(used).as_secs() / 60);
        // A section can claim any size.
        (self.outline.dwarf_bytes.min(1 << 30) / (1 + idle_minutes as usize)).max(1)
    }

    /// The outline goes last, since a pass without it reads every unit.
    fn shrink(&mut self) {
        if !self.marks.thin() {
            self.outline = Outline::default();
        }
    }
}

/// Shrinks those that are largest for their worth, until all fit.
pub fn fit<'a>(indexes: impl Iterator<Item = &'a mut Index>, now: Instant) {
    let mut indexes = Vec::from_iter(indexes.map(|index| (index.bytes(), index)));
    // The others need not make room for one that cannot fit.
    for (bytes, index) in indexes.iter_mut().filter(|(_, it)| it.outline.bytes() > MAX_BYTES) {
        (*bytes, **index) = Default::default();
    }
    let price = |(bytes, index): &&mut (usize, &mut Index)| (bytes << 30) / index.worth(now);
    while indexes.iter().map(|(bytes, _)| bytes).sum::<usize>() > MAX_BYTES
        && let Some((bytes, dearest)) = indexes.iter_mut().max_by_key(price)
    {
        dearest.shrink();
        *bytes = dearest.bytes();
    }
}
