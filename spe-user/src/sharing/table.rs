//! The tracked lines, within a fixed amount of memory.
//!
//! While there are few, one contended load admits a line. After that it takes two,
//! so a flood of lines that are seen once costs a tag each and displaces nothing. When room must be
//! made, the weakest lines go. Most would soon go again, so few may return.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::Span;
use super::door::Door;
use super::filter::{Filter, Hint};
use super::geometry::{LineKey, LineSize};
use super::line::Line;
use super::ranking::weakest_first;

pub struct Table {
    pub lines: HashMap<LineKey, Box<Line>, FixedState>,
    /// Answers for most samples. It holds the lines that are [`Line::followed`].
    pub filter: Filter,
    /// The keys of those lines. They are few, and the only ones that a tick looks at.
    followed: Vec<LineKey>,
    pub door: Door,
    /// The events that a line keeps.
    pub depth: usize,
    pub bytes: usize,
    budget: usize,
    size: LineSize,
}

impl Table {
    const FEW_LINES: usize = 2048;
    /// As many as a hash table of 2^14 slots holds.
    const MAX_LINES: usize = 14_336;
    const MAX_DEPTH: usize = 768;
    const MIN_DEPTH: usize = 192;

    pub fn new(size: LineSize, budget: usize) -> Self {
        Self {
            lines: HashMap::default(),
            filter: Filter::of(size, [].into_iter()),
            followed: Vec::new(),
            door: Door::default(),
            depth: Self::MAX_DEPTH,
            bytes: 0,
            budget,
            size,
        }
    }

    /// Has the filter let through every sample of this line from now on.
    pub fn follow(&mut self, key: LineKey, hint: Hint) {
        self.followed.push(key);
        if !self.filter.insert(hint) {
            self.rebuild_filter();
        }
    }

    pub fn followed(&self) -> impl Iterator<Item = &Line> {
        self.followed.iter().map(|key| &*self.lines[key])
    }

    pub fn for_each_followed(&mut self, mut change: impl FnMut(&mut Line)) {
        for key in &self.followed {
            change(self.lines.get_mut(key).expect("a followed line is tracked"));
        }
    }

    /// Whether a line that has just had a contended load is worth tracking.
    pub fn admits(&mut self, key: LineKey, span: Span) -> bool {
        // A file cannot make up for the samples that a line misses meanwhile.
        if span == Span::Recent && self.bytes > self.budget / 2 && self.door.has_evicted(key) {
            return self.door.relents(key);
        }
        self.lines.len() < Self::FEW_LINES || self.door.knock(key)
    }

    pub fn insert(&mut self, key: LineKey, line: Line) {
        self.bytes += line.bytes();
        self.lines.insert(key, Box::new(line));
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes > self.budget || self.lines.len() >= Self::MAX_LINES
    }

    pub fn is_nearly_full(&self) -> bool {
        self.bytes > self.target()
    }

    /// The bytes that are left once room has been made.
    fn target(&self) -> usize {
        self.budget / 4 * 3
    }

    /// Frees a quarter of the table: by keeping fewer events if they fill it, or else by evicting.
    #[cold]
    pub fn make_room(&mut self, mut evicted: impl FnMut(&Line)) {
        let events = |table: &Self| table.lines.values().map(|l| l.event_bytes()).sum::<usize>();
        let target = self.target();
        self.lines.values_mut().for_each(|line| line.shrink());
        while self.depth > Self::MIN_DEPTH && events(self) > self.budget / 2 {
            self.depth /= 2;
            for line in self.lines.values_mut() {
                line.thin(self.depth);
                line.shrink();
            }
        }

        self.bytes = self.lines.values().map(|line| line.bytes()).sum();
        let lines = self.lines.iter().map(|(&key, line)| (key, &**line));
        for key in weakest_first(lines, target) {
            if self.bytes <= target && self.lines.len() <= Self::MAX_LINES / 4 * 3 {
                break;
            }
            if let Some(line) = self.lines.remove(&key) {
                self.bytes -= line.bytes();
                evicted(&line);
                if line.followed.is_some() {
                    self.door.show_out(key, line.bytes());
                }
            }
        }
        self.rebuild_filter();
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut Line) -> bool) {
        self.lines.retain(|_, line| keep(line));
        self.bytes = self.lines.values().map(|line| line.bytes()).sum();
        if self.bytes < self.budget / 4 && self.lines.len() < Self::MAX_LINES / 4 {
            self.depth = Self::MAX_DEPTH;
        }
        self.rebuild_filter();
    }

    fn rebuild_filter(&mut self) {
        self.followed.retain(|key| self.lines.contains_key(key));
        let hints = self.followed.iter().filter_map(|key| self.lines[key].followed);
        self.filter = Filter::of(self.size, hints);
    }
}
