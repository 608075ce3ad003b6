//! The time that reviews may spend on binaries, however many there are.
//!
//! Each binary runs up a debt of its own, so a slow one holds back no other. All debts are paid out
//! of one income, so a hundred slow ones cost no more than one does.

use std::mem::replace;
use std::time::{Duration, Instant};

/// There is none before the first pass. That one makes the index, and is free: to hold it against the
/// passes that it has made cheap would only delay them.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Debt(Option<Duration>);

impl Debt {
    const LIMIT: Duration = Duration::from_secs(6);

    #[cfg(test)]
    pub fn of(amount: Duration) -> Self {
        Self(Some(amount))
    }

    pub fn is_excessive(self) -> bool {
        self.0 > Some(Self::LIMIT)
    }

    pub fn incur(&mut self, pass: impl FnOnce()) {
        let start = Instant::now();
        pass();
        self.add(start.elapsed());
    }

    fn add(&mut self, amount: Duration) {
        self.0 = Some(self.0.map_or(Duration::ZERO, |owed| owed + amount));
    }
}

/// What has been earned since debts were last paid. It cannot be saved up.
pub struct Earnings(Instant);

impl Earnings {
    /// They are one part of the time in so many.
    const PARTS: u32 = 200;

    pub fn since(start: Instant) -> Self {
        Self(start)
    }

    /// Pays each debt an even share. What a small one does not need goes to the others.
    pub fn repay<'a>(&mut self, debts: impl Iterator<Item = &'a mut Debt>, now: Instant) {
        let mut left = now.duration_since(replace(&mut self.0, now)) / Self::PARTS;
        let mut debts = Vec::from_iter(debts.filter_map(|debt| debt.0.as_mut()));
        debts.sort_unstable();
        for (rivals, owed) in (1..=debts.len() as u32).rev().zip(debts) {
            let paid = (left / rivals).min(*owed);
            (*owed, left) = (*owed - paid, left - paid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many passes each binary gets in 10,000 reviews, a second apart. It wants one of so many
    /// milliseconds every so many seconds.
    fn passes(wants: &[(u64, u64)]) -> Vec<u32> {
        let (start, mut debts) = (Instant::now(), vec![Debt::default(); wants.len()]);
        let (mut earnings, mut passes) = (Earnings::since(start), vec![0; wants.len()]);
        for second in 0..10_000 {
            earnings.repay(debts.iter_mut(), start + Duration::from_secs(second));
            for ((debt, passes), &(takes, every)) in debts.iter_mut().zip(&mut passes).zip(wants) {
                if second.is_multiple_of(every) && !debt.is_excessive() {
                    debt.add(Duration::from_millis(takes));
                    *passes += 1;
                }
            }
        }
        passes
    }

    #[test]
    fn a_binary_gets_its_first_pass_and_six_seconds_and_all_share_a_two_hundredth_of_the_time() {
        assert_eq!(passes(&[(1000, 1)]), [1 + 6 + 50]);
        assert_eq!(passes(&[(1000, 1); 10]), [1 + 6 + 5; 10]);
        assert_eq!(passes(&[(100_000, 1)]), [2]);
    }

    #[test]
    fn a_modest_binary_gets_all_that_it_wants_and_greedy_ones_the_rest() {
        assert_eq!(passes(&[(1000, 1), (10, 10), (1000, 1)]), [1 + 6 + 21, 1000, 1 + 6 + 21]);
    }
}
