//! What is remembered of lines that are not tracked: a tag each, until another line takes its place.

use super::geometry::{LineKey, lot};

pub struct Door {
    tags: Box<[u16; Self::PLACES]>,
    pleas: u64,
}

impl Default for Door {
    fn default() -> Self {
        Self { tags: Box::new([0; _]), pleas: 0 }
    }
}

impl Door {
    const PLACES: usize = 1 << 16;
    /// The bits of a tag that [`Door::show_out`] sets. To return takes 8 pleas, doubled so often.
    const DOUBLINGS: u16 = 0b111;
    /// A line that returns is built anew. With a plea for so many bytes, that is constant time a load.
    const BYTES_PER_PLEA: usize = 64;

    /// Returns whether the line has been here before.
    pub fn knock(&mut self, key: LineKey) -> bool {
        let (place, tag) = Self::tag(key);
        let is_known = self.tags[place] & !Self::DOUBLINGS == tag;
        if !is_known {
            self.tags[place] = tag;
        }
        is_known
    }

    pub fn show_out(&mut self, key: LineKey, bytes: usize) {
        let (place, tag) = Self::tag(key);
        let doublings = (bytes / Self::BYTES_PER_PLEA / 8).max(2).ilog2() as u16;
        self.tags[place] = tag | doublings.min(Self::DOUBLINGS);
    }

    pub fn has_evicted(&self, key: LineKey) -> bool {
        self.doublings(key) > 0
    }

    /// Whether an evicted line may return this time. If so, its size no longer counts against it.
    pub fn relents(&mut self, key: LineKey) -> bool {
        self.pleas += 1;
        let relents = lot(self.pleas).is_multiple_of(8 << self.doublings(key));
        if relents {
            self.show_out(key, 0);
        }
        relents
    }

    fn doublings(&self, key: LineKey) -> u16 {
        let (place, tag) = Self::tag(key);
        if self.tags[place] & !Self::DOUBLINGS == tag { self.tags[place] - tag } else { 0 }
    }

    /// An empty place holds 0, which is no line's tag.
    fn tag(LineKey(key): LineKey) -> (usize, u16) {
        let tag = (key >> 48) as u16 & !Self::DOUBLINGS;
        (key as usize % Self::PLACES, tag.max(Self::DOUBLINGS + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_larger_a_line_was_the_more_seldom_it_returns() {
        let (mut door, key) = (Door::default(), LineKey(7));
        for (bytes, pleas) in [(0, 16), (1000, 16), (5000, 64), (70_000, 1024), (1 << 30, 1024)] {
            let mut pleads = || {
                door.show_out(key, bytes);
                door.knock(key) && door.relents(key)
            };
            let returns = (0..400 * pleas).filter(|_| pleads()).count();
            assert!((340..460).contains(&returns), "{returns} times for {bytes} bytes");
        }
        while !door.relents(key) {}
        assert_eq!(door.doublings(key), 1);
        assert!(!door.has_evicted(LineKey(7 | 1 << 60)), "it only has the same place");
    }
}
