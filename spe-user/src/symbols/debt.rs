//! The time that reviews may spend on binaries, however many there are.
//!
//! Each binary runs up a debt of its own, and is held back only by that. All debts are paid out of
//! one income, so in the long run a hundred slow ones cost no more than one does.

use std::mem::replace;
use std::time::{Duration, Instant};

/// There is none before the first pass, which is free: to hold it against the passes that its index
/// has made cheap would only delay them. One that has to make the index again is not.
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

    /// What holds back an `open` binary is paid first.
    pub fn repay<'a>(
        &mut self,
        open: impl Iterator<Item = &'a mut Debt>,
        closed: impl Iterator<Item = &'a mut Debt>,
        now: Instant,
    ) {
        let earned = now.duration_since(replace(&mut self.0, now)) / Self::PARTS;
        let mut debts = Vec::from_iter(open.filter_map(|debt| debt.0.as_mut()));
        let left = share(earned, &mut debts, Debt::LIMIT);
        debts.extend(closed.filter_map(|debt| debt.0.as_mut()));
        share(left, &mut debts, Duration::ZERO);
    }
}

/// Pays the debts down to `floor` in even shares, and returns the rest. What a small one does not need
/// goes to the others.
fn share(mut left: Duration, debts: &mut [&mut Duration], floor: Duration) -> Duration {
    debts.sort_unstable();
    for (rivals, owed) in (1..=debts.len() as u32).rev().zip(debts) {
        let paid = (left / rivals).min(owed.saturating_sub(floor));
        (**owed, left) = (**owed - paid, left - paid);
    }
    left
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
            earnings.repay(debts.iter_mut(), [].into_iter(), start + Duration::from_secs(second));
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
        assert_eq!(passes(&[(1000, 1), (10, 10), (1000, 1)]), [1 + 6 + 24, 1000, 1 + 6 + 24]);
    }

    #[test]
    fn a_binary_that_is_held_back_does_not_wait_for_debts_that_hold_back_nothing() {
        let owed_after = |seconds| {
            let start = Instant::now();
            let mut debts = [7, 3, 3, 100].map(|it| Debt::of(Duration::from_secs(it)));
            let (open, closed) = debts.split_at_mut(2);
            let now = start + Duration::from_secs(seconds);
            Earnings::since(start).repay(open.iter_mut(), closed.iter_mut(), now);
            debts.map(|debt| debt.0.unwrap().as_secs_f64())
        };
        assert_eq!(owed_after(200), [6.0, 3.0, 3.0, 100.0]);
        assert_eq!(owed_after(1000), [5.0, 2.0, 2.0, 99.0]);
        assert_eq!(owed_after(3000), [2.0, 0.0, 0.0, 96.0]);
    }
}
