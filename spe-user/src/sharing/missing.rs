//! The contended loads of one line that none of its parties lists: those of threads that are
//! unknown, have no seat or have left.
//!
//! A line with a verdict counts them in its site, and one without has them among the strays. It can
//! gain or lose its verdict, so they stay with it.

use super::line::push;
use super::strays::Stray;
use super::tally::Aging;

#[derive(Clone, Debug, Default)]
pub struct Missing(pub Vec<(Option<Stray>, Aging)>);

impl Missing {
    /// The loads of any further instructions are summed under `None`.
    const MAX_STRAYS: usize = 64;

    /// Returns the bytes that it allocated.
    pub fn add(&mut self, stray: Stray, tally: Aging) -> usize {
        let find = |key| self.0.iter().position(|&(known, _)| known == key);
        let is_listed = self.0.len() < Self::MAX_STRAYS || find(Some(stray)).is_some();
        let key = is_listed.then_some(stray);
        let Some(index) = find(key) else { return push(&mut self.0, (key, tally)) };
        self.0[index].1 += tally;
        0
    }

    pub fn age(&mut self) {
        self.0.retain_mut(|(_, tally)| tally.age());
    }
}
