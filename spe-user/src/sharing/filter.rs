//! A set of lines that may claim a few too many. Every sample asks it, so it knows a line by its
//! address alone, which is quicker to hash than its identity.

use super::geometry::LineSize;
use crate::model::Record;

pub struct Filter {
    /// The number of slots is a power of two.
    slots: Box<[bool]>,
    size: LineSize,
    lines: usize,
}

/// A hash of a line's address: the physical one if it is known.
#[derive(Clone, Copy, Debug)]
pub struct Hint(u32);

impl Filter {
    /// It errs on one line in this many, until it has all the slots that it may have.
    const SLOTS_PER_LINE: usize = 64;
    const MIN_SLOTS: usize = 1 << 12;
    const MAX_SLOTS: usize = 1 << 19;

    pub fn of(size: LineSize, hints: impl Iterator<Item = Hint> + Clone) -> Self {
        let slots = (Self::SLOTS_PER_LINE * (hints.clone().count() + 1)).next_power_of_two();
        let slots = vec![false; slots.clamp(Self::MIN_SLOTS, Self::MAX_SLOTS)].into();
        let mut filter = Self { slots, size, lines: 0 };
        hints.for_each(|hint| _ = filter.insert(hint));
        filter
    }

    /// Returns whether it is still large enough.
    pub fn insert(&mut self, hint: Hint) -> bool {
        self.slots[self.slot(hint)] = true;
        self.lines += 1;
        (Self::SLOTS_PER_LINE * self.lines).min(Self::MAX_SLOTS) <= self.slots.len()
    }

    #[inline]
    pub fn hint(&self, record: &Record) -> Hint {
        let address = std::hint::select_unpredictable(record.is_physical(), record.pa, record.va);
        // The factor's low zeros push the address's top byte, a tag, out of the product.
        Hint((self.size.base(address).wrapping_mul(0x9e37_79b9_7f4a_7d00) >> 45) as u32)
    }

    #[inline]
    pub fn may_hold(&self, record: &Record) -> bool {
        self.slots[self.slot(self.hint(record))]
    }

    #[inline]
    fn slot(&self, hint: Hint) -> usize {
        hint.0 as usize & (self.slots.len() - 1)
    }
}
