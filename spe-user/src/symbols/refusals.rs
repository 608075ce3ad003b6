//! The processes that may not be read.
//!
//! AppArmor and SELinux log each refusal, and every address of a process would draw its own.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::model::Pid;

use super::Fault;

pub struct Refusals {
    pids: HashSet<Pid>,
    since: Instant,
}

impl Refusals {
    /// After this long all are tried again, since an exec or a new owner of the pid may allow it.
    const MEMORY: Duration = Duration::from_secs(60);

    pub fn new(now: Instant) -> Self {
        Self { pids: HashSet::new(), since: now }
    }

    /// Calls `read`, unless that was lately refused for this process.
    pub fn attempt<T>(
        &mut self,
        pid: Pid,
        now: Instant,
        read: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if now - self.since > Self::MEMORY {
            *self = Self::new(now);
        }
        if self.pids.contains(&pid) {
            return Err(Fault::Denied);
        }
        read().inspect_err(|fault| self.pids.extend((*fault == Fault::Denied).then_some(pid)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_is_remembered_and_only_for_a_minute() {
        let start = Instant::now();
        let mut refusals = Refusals::new(start);
        let mut attempt = |pid, seconds, outcome| {
            refusals.attempt(Pid(pid), start + Duration::from_secs(seconds), || outcome)
        };
        assert_eq!(attempt(1, 0, Err(Fault::Denied)), Err(Fault::Denied));
        assert_eq!(attempt(2, 0, Err(Fault::Missing)), Err(Fault::Missing));
        assert_eq!(attempt(1, 59, Ok(())), Err(Fault::Denied));
        assert_eq!(attempt(2, 59, Ok(())), Ok(()));
        assert_eq!(attempt(1, 61, Ok(())), Ok(()));
    }
}
