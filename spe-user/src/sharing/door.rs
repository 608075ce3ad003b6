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
    /// The bit of a tag that [`Door::show_out`] sets.
    const EVICTED: u16 = 1;
    const PLEAS_TO_RETURN: u32 = 16;

    /// Returns whether the line has been here before.
    pub fn knock(&mut self, key: LineKey) -> bool {
        let (place, tag) = Self::tag(key);
        let is_known = self.tags[place] & !Self::EVICTED == tag;
        if !is_known {
            self.tags[place] = tag;
        }
        is_known
    }

    pub fn show_out(&mut self, key: LineKey) {
        let (place, tag) = Self::tag(key);
        self.tags[place] = tag | Self::EVICTED;
    }

    pub fn has_evicted(&self, key: LineKey) -> bool {
        let (place, tag) = Self::tag(key);
        self.tags[place] == tag | Self::EVICTED
    }

    /// Whether an evicted line may return this time. A line that has become hot soon does.
    pub fn relents(&mut self) -> bool {
        self.pleas += 1;
        lot(self.pleas).is_multiple_of(Self::PLEAS_TO_RETURN)
    }

    /// An empty place holds 0, which is no line's tag.
    fn tag(LineKey(key): LineKey) -> (usize, u16) {
        (key as usize % Self::PLACES, ((key >> 48) as u16 & !Self::EVICTED).max(2))
    }
}
