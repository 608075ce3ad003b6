//! When to try again what has failed.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// A wait that doubles with each failure. The default has had none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failed_at: Option<Instant>,
    wait: Duration,
}

impl Backoff {
    pub fn is_due(&self, now: Instant) -> bool {
        self.failed_at.is_none_or(|then| now.duration_since(then) >= self.wait)
    }

    pub fn has_failed(&self) -> bool {
        self.failed_at.is_some()
    }

    pub fn fail(&mut self, now: Instant, waits: RangeInclusive<Duration>) {
        self.failed_at = Some(now);
        self.wait = (2 * self.wait).clamp(*waits.start(), *waits.end());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_within_the_limits_of_the_latest_failure() {
        let (start, mut backoff) = (Instant::now(), Backoff::default());
        let is_tried = |&second: &u64| {
            let now = start + Duration::from_secs(second);
            let longest = Duration::from_secs(if second < 40 { 16 } else { 5 });
            backoff
                .is_due(now)
                .then(|| backoff.fail(now, Duration::from_secs(2)..=longest))
                .is_some()
        };
        assert_eq!((0..60).filter(is_tried).collect::<Vec<_>>(), [0, 2, 6, 14, 30, 46, 51, 56]);
    }
}
