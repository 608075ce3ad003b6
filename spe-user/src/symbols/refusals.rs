//! The processes that may not be read.
//!
//! AppArmor and SELinux log each refusal, and every address of a process would draw its own.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use crate::model::{Backoff, Pid, Recent};

use super::Fault;

#[derive(Default)]
pub struct Refusals(Recent<Pid, Backoff, 1024>);

impl Refusals {
    /// Short at first, since a process that is about to exec may soon be readable.
    const WAITS: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_mins(1);

    /// Calls `read`, unless that was lately refused for this process.
    pub fn attempt<T>(
        &mut self,
        pid: Pid,
        now: Instant,
        read: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let retry = self.0.entry(pid);
        if !retry.is_due(now) {
            return Err(Fault::Denied);
        }
        let outcome = read();
        match outcome {
            Err(Fault::Denied) => retry.fail(now, Self::WAITS),
            _ => *retry = Backoff::default(),
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a process is read, if each reading is asked for ten times.
    fn readings(seconds: u64, outcome: impl Fn(u64) -> Result<(), Fault>) -> Vec<u64> {
        let (start, mut refusals, mut read) = (Instant::now(), Refusals::default(), Vec::new());
        for second in (0..seconds).flat_map(|second| [second; 10]) {
            let given = refusals.attempt(Pid(1), start + Duration::from_secs(second), || {
                read.push(second);
                outcome(second)
            });
            assert_eq!(given, outcome(second), "at {second} s");
        }
        read
    }

    #[test]
    fn a_lasting_refusal_comes_to_be_tried_once_a_minute() {
        assert_eq!(readings(200, |_| Err(Fault::Denied)), [0, 1, 2, 4, 8, 16, 32, 64, 124, 184]);
    }

    #[test]
    fn a_brief_refusal_and_other_faults_hold_nothing_up() {
        let until_exec = |second| if second == 0 { Err(Fault::Denied) } else { Ok(()) };
        assert_eq!(readings(2, until_exec).len(), 11);
        assert_eq!(readings(2, |_| Err(Fault::Missing)).len(), 20);
    }
}
