//! A set of lines that may claim a few too many. Every sample asks it, so it is kept small.

use super::geometry::LineKey;

pub struct Filter {
    /// One bit for each hash. The number of words is a power of two.
    words: Box<[u64]>,
    lines: usize,
}

impl Filter {
    const MIN_WORDS: usize = 256;

    pub fn of(keys: impl Iterator<Item = LineKey> + Clone) -> Self {
        let words = (keys.clone().count() + 1).next_power_of_two().max(Self::MIN_WORDS);
        let mut filter = Self { words: vec![0; words].into(), lines: 0 };
        keys.for_each(|key| _ = filter.insert(key));
        filter
    }

    /// Returns whether it still errs on at most one line in 64.
    pub fn insert(&mut self, key: LineKey) -> bool {
        self.words[self.word(key)] |= 1 << (key.0 % 64);
        self.lines += 1;
        self.lines <= self.words.len()
    }

    #[inline]
    pub fn may_hold(&self, key: LineKey) -> bool {
        self.words[self.word(key)] >> (key.0 % 64) & 1 != 0
    }

    #[inline]
    fn word(&self, key: LineKey) -> usize {
        (key.0 >> 32) as usize & (self.words.len() - 1)
    }
}
