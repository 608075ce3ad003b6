//! Which passes over a file can wait.
//!
//! To name one more address takes a pass over its whole binary, perf map or kallsyms. A busy line
//! shows new instructions for hours, ever rarer ones, so each review would make one for each file.
//! And a pass over a large binary takes seconds, so even those that matter have a limit.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::sharing::Address;

use super::debt::Debt;

/// The time that may go to the passes that could wait, over all files.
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

    /// Books the time that `pass` takes.
    fn time<T>(&mut self, pass: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = pass();
        self.spend(start.elapsed(), start);
        outcome
    }

    fn is_spent(&self, now: Instant) -> bool {
        now < self.earned
    }
}

/// How much of a line an instruction accounts for.
pub type Share<'a> = &'a dyn Fn(Address) -> f32;

/// Whether these instructions and variables matter too much for a finding to do without them.
pub fn is_pressing(code: &[Address], has_data: bool, share: Share<'_>) -> bool {
    has_data || code.iter().copied().map(share).sum::<f32>() >= 0.1
}

/// What all files share for their rare instructions.
pub struct Spare {
    pub allowance: Allowance,
    /// The files that asked at the last review, if it did not last for them all.
    rivals: usize,
}

impl Spare {
    pub fn new(now: Instant) -> Self {
        Self { allowance: Allowance::new(now), rivals: 0 }
    }
}

pub struct Thrift<'a> {
    spare: &'a mut Spare,
    /// How many files are passed over before one gets its turn. Files come in a fixed order, and the
    /// first could otherwise take all of the allowance for good.
    turn: usize,
    asked: usize,
    /// Without it, nothing waits.
    share: Option<Share<'a>>,
    /// The instructions that have to wait.
    pub put_off: HashSet<Address>,
    /// The instructions and variables that have to, however much they matter.
    pub held_back: HashSet<Address>,
}

impl<'a> Thrift<'a> {
    pub fn new(spare: &'a mut Spare, share: Option<Share<'a>>) -> Self {
        let rivals = share.map_or(0, |_| std::mem::take(&mut spare.rivals));
        let turn = fastrand::usize(..rivals.max(1));
        let (asked, put_off, held_back) = Default::default();
        Self { spare, turn, asked, share, put_off, held_back }
    }

    /// Makes the `pass` that would name this `code`, and perhaps data, unless that is nothing, or is
    /// little and has to wait.
    pub fn pass<T>(
        &mut self,
        code: Vec<Address>,
        has_data: bool,
        pass: impl FnOnce() -> T,
    ) -> Option<T> {
        if code.is_empty() && !has_data {
            return None;
        }
        if self.share.is_none_or(|share| is_pressing(&code, has_data, share)) {
            return Some(pass());
        }
        self.asked += 1;
        let is_spent = self.spare.allowance.is_spent(Instant::now());
        if is_spent {
            self.spare.rivals = self.asked;
        }
        if is_spent || self.asked <= self.turn {
            self.put_off.extend(code);
            return None;
        }
        Some(self.spare.allowance.time(pass))
    }

    /// The same for a binary, and only while its `debt` allows.
    pub fn pass_over_binary(
        &mut self,
        debt: &mut Debt,
        [code, data]: [Vec<Address>; 2],
        pass: impl FnOnce(),
    ) -> Option<()> {
        if self.share.is_none() {
            self.pass(code, !data.is_empty(), pass)
        } else if debt.is_excessive() {
            self.held_back.extend(code.iter().chain(&data));
            self.put_off.extend(code);
            None
        } else {
            self.pass(code, !data.is_empty(), || debt.incur(pass))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// How many passes of 10 ms are made in each span, of 20 tries a second.
    fn passes(spans: [Range<u64>; 3]) -> [usize; 3] {
        let start = Instant::now();
        let mut allowance = Allowance::new(start);
        spans.map(|seconds| {
            let tries = seconds.flat_map(|second| [start + Duration::from_secs(second); 20]);
            let is_made = |&now: &Instant| {
                let is_made = !allowance.is_spent(now);
                allowance.spend(Duration::from_millis(if is_made { 10 } else { 0 }), now);
                is_made
            };
            tries.filter(is_made).count()
        })
    }

    #[test]
    fn passes_for_rare_code_get_a_thousandth_of_the_time_and_can_save_up_a_minute_of_that() {
        assert_eq!(passes([0..1, 1..1000, 5000..5001]), [1, 99, 7]);
    }

    #[test]
    fn every_file_gets_a_turn_though_each_always_has_rare_code_and_takes_all_there_is() {
        fastrand::seed(1);
        let (mut spare, mut turns) = (Spare::new(Instant::now()), [0; 4]);
        for _ in 0..500 {
            spare.allowance = Allowance::new(Instant::now());
            let mut thrift = Thrift::new(&mut spare, Some(&|_| 0.0));
            for turns in &mut turns {
                if thrift.pass(vec![Address::new(None, 0)], false, || *turns += 1).is_some() {
                    thrift.spare.allowance.spend(Duration::from_secs(1), Instant::now());
                }
            }
        }
        assert!(turns.iter().all(|&it| it > 50) && turns.iter().sum::<u32>() == 500, "{turns:?}");
    }
}
