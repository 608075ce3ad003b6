//! A figure of ours beside a peer's.
//!
//! The machine's neighbours change within seconds, so the two take turns, and each ratio is taken
//! within one turn.

use super::{judge, median};

/// Our figure and the peer's, for each turn.
pub struct Turns(Vec<[f64; 2]>);

impl Turns {
    pub fn of<T>(turns: &[[T; 2]], figure: impl Fn(&T) -> f64) -> Self {
        Self(turns.iter().map(|turn| turn.each_ref().map(&figure)).collect())
    }

    /// The target is that ours is `factor` times less.
    pub fn judge(&self, name: &str, unit: &str, factor: f64) {
        let [ours, theirs] = [0, 1].map(|side| median(self.0.iter().map(|turn| turn[side])));
        let ratios = self.0.iter().map(|[ours, theirs]| theirs / ours);
        let [worst, best] = [f64::min, f64::max].map(|pick| ratios.clone().fold(f64::NAN, pick));
        let ratio = median(ratios);
        let figure = format!(
            "{name}: {ours:.1} {unit} against {theirs:.0} {unit}, \
             1/{ratio:.0} (1/{worst:.0} to 1/{best:.0})"
        );
        judge(figure, &format!("1/{factor}"), ratio >= factor);
    }
}
