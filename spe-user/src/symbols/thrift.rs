//! Which passes over a file can wait.
//!
//! To name one more address takes a pass over its whole binary, perf map or kallsyms. A busy line
//! shows new instructions for hours, ever rarer ones, so each review would make one for each file.

use std::time::{Duration, Instant};

use crate::sharing::Address;

use super::Fault;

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
    /// Without it, nothing waits.
    pub share: Option<Share<'a>>,
}

/// Why a file is to be read.
#[derive(Clone, Copy)]
pub enum Want {
    Code(Address),
    Data,
    /// For an address that it did not list before.
    Retry,
}

impl Thrift<'_> {
    /// A site stays the same finding while three quarters of it are known, and can lie in two files.
    const PRESSING: f32 = 0.1;

    /// Makes the `pass`, unless little is wanted of it and the allowance is spent. A pass of which
    /// nothing is wanted reads nothing, and is free.
    pub fn pass(
        &mut self,
        wants: &[Want],
        pass: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Some(share) = self.share else { return pass() };
        let weight = |want: &Want| match *want {
            Want::Code(at) => share(at),
            Want::Data => 1.0,
            Want::Retry => 0.0,
        };
        if wants.is_empty() || wants.iter().map(weight).sum::<f32>() >= Self::PRESSING {
            return pass();
        }
        let start = Instant::now();
        if self.allowance.is_spent(start) {
            return Err(Fault::PutOff);
        }
        let outcome = pass();
        self.allowance.spend(start.elapsed(), start);
        outcome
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
