//! Which passes over a file can wait.
//!
//! To name one more address takes a pass over its whole binary, perf map or kallsyms. A busy line
//! shows new instructions for hours, ever rarer ones, so each review would make one for each file.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::sharing::Address;

/// The time that may go to passes which could wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// When all that has been spent will have been earned.
    earned: Instant,
}

impl Allowance {
    /// It is one part in so many.
    const PARTS: u32 = 1000;
    /// What is earned in this time can be saved up.
    const SAVING: Duration = Duration::from_mins(1);

    pub fn new(now: Instant) -> Self {
        Self { earned: now }
    }

    pub fn spend(&mut self, amount: Duration, now: Instant) {
        let lost = now.saturating_duration_since(self.earned).saturating_sub(Self::SAVING);
        self.earned += lost + amount * Self::PARTS;
    }

    fn is_spent(&self, now: Instant) -> bool {
        now < self.earned
    }
}

/// How much of a line an instruction accounts for.
pub type Share<'a> = &'a dyn Fn(Address) -> f32;

pub struct Thrift<'a> {
    pub allowance: &'a mut Allowance,
    pub share: Share<'a>,
    /// The instructions that have to wait.
    pub put_off: HashSet<Address>,
}

impl Thrift<'_> {
    /// Instructions whose shares add up to this do not wait.
    const PRESSING: f32 = 0.1;

    /// Makes the `pass` that would name this `code`, and perhaps data, unless that is nothing, or is
    /// little and the allowance is spent.
    pub fn pass<T>(
        &mut self,
        code: Vec<Address>,
        has_data: bool,
        pass: impl FnOnce() -> T,
    ) -> Option<T> {
        if code.is_empty() && !has_data {
            return None;
        }
        if has_data || code.iter().copied().map(self.share).sum::<f32>() >= Self::PRESSING {
            return Some(pass());
        }
        let start = Instant::now();
        if self.allowance.is_spent(start) {
            self.put_off.extend(code);
            return None;
        }
        let outcome = pass();
        self.allowance.spend(start.elapsed(), start);
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_get_a_thousandth_of_the_time_and_can_save_up_a_minute_of_that() {
        let start = Instant::now();
        let mut allowance = Allowance::new(start);
        let mut passes = |seconds: std::ops::Range<u64>| {
            let tries = seconds.flat_map(|second| [start + Duration::from_secs(second); 20]);
            let is_made = |&now: &Instant| {
                let is_made = !allowance.is_spent(now);
                allowance.spend(Duration::from_millis(if is_made { 10 } else { 0 }), now);
                is_made
            };
            tries.filter(is_made).count()
        };
        assert_eq!([passes(0..1000), passes(5000..5001)], [100, 7]);
    }
}
