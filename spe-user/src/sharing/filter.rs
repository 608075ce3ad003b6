//! A set of lines that may claim a few too many. Every sample asks it, so it knows a line by its
//! address alone, which is quicker to hash than its identity.

use super::geometry::LineSize;
use crate::model::Record;

pub struct Filter {
    /// A bit for each slot, so that it stays in the cache. Their number is a power of two.
    words: Box<[u64]>,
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
    const WORD: usize = u64::BITS as usize;

    pub fn of(size: LineSize, hints: impl Iterator<Item = Hint> + Clone) -> Self {
        let slots = (Self::SLOTS_PER_LINE * (hints.clone().count() + 1)).next_power_of_two();
        let words = vec![0; slots.clamp(Self::MIN_SLOTS, Self::MAX_SLOTS) / Self::WORD].into();
        let mut filter = Self { words, size, lines: 0 };
        hints.for_each(|hint| _ = filter.insert(hint));
        filter
    }

    /// Returns whether it is still large enough.
    pub fn insert(&mut self, hint: Hint) -> bool {
        let (word, bit) = self.slot(hint);
        self.words[word] |= 1 << bit;
        self.lines += 1;
        (Self::SLOTS_PER_LINE * self.lines).min(Self::MAX_SLOTS) <= Self::WORD * self.words.len()
    }

    #[inline]
    pub fn hint(&self, record: &Record) -> Hint {
        let address = std::hint::select_unpredictable(record.is_physical(), record.pa, record.va);
        // The factor's low zeros push the address's top byte, a tag, out of the product.
        Hint((self.size.base(address).wrapping_mul(0x9e37_79b9_7f4a_7d00) >> 45) as u32)
    }

    #[inline]
    pub fn may_hold(&self, record: &Record) -> bool {
        let (word, bit) = self.slot(self.hint(record));
        self.words[word] >> bit & 1 != 0
    }

    #[inline]
    fn slot(&self, hint: Hint) -> (usize, usize) {
        let slot = hint.0 as usize;
        ((slot / Self::WORD) & (self.words.len() - 1), slot % Self::WORD)
    }
}
