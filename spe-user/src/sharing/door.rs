//! What is remembered of lines that are not tracked: a tag each, until another line takes its place.

use super::geometry::LineKey;

pub struct Door(Box<[u16; Self::PLACES]>);

impl Default for Door {
    fn default() -> Self {
        Self(Box::new([0; _]))
    }
}

impl Door {
    const PLACES: usize = 1 << 16;
    /// The bit of a tag that [`Door::show_out`] sets.
    const EVICTED: u16 = 1;

    /// Returns whether the line has been here before.
    pub fn knock(&mut self, key: LineKey) -> bool {
        let (place, tag) = Self::tag(key);
        let is_known = self.0[place] & !Self::EVICTED == tag;
        if !is_known {
            self.0[place] = tag;
        }
        is_known
    }

    pub fn show_out(&mut self, key: LineKey) {
        let (place, tag) = Self::tag(key);
        self.0[place] = tag | Self::EVICTED;
    }

    pub fn has_evicted(&self, key: LineKey) -> bool {
        let (place, tag) = Self::tag(key);
        self.0[place] == tag | Self::EVICTED
    }

    /// An empty place holds 0, which is no line's tag.
    fn tag(LineKey(key): LineKey) -> (usize, u16) {
        (key as usize % Self::PLACES, ((key >> 48) as u16 & !Self::EVICTED).max(2))
    }
}
