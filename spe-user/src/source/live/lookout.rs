//! When to look at the rings of switches, whose hook wakes nobody.
//!
//! All are looked at together, at the pace that the fastest has lately needed. A thread that
//! switches often may be on any other CPU the next moment, and one schedule means one wake-up.

use std::ops::Range;
use std::time::{Duration, Instant};

pub const SLOWEST_LOOK: Duration = Duration::from_millis(100);
const FASTEST_LOOK: Duration = Duration::from_millis(4);

/// Once no ring needs the pace, the wait grows by this share of itself in a second.
const RELAXATION: f64 = 0.05;

/// What a look at one ring shows, in shares of its size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauge {
    /// What has been written since the last look.
    pub written: f64,
    pub unread: f64,
}

impl Gauge {
    pub fn needs_draining(self) -> bool {
        self.unread > 1.0 / 3.0
    }

    pub fn max(self, other: Self) -> Self {
        Self { written: self.written.max(other.written), unread: self.unread.max(other.unread) }
    }
}

pub struct Lookout {
    last: Instant,
    wait: Duration,
    next: Instant,
}

impl Lookout {
    pub fn new(now: Instant) -> Self {
        Self { last: now, wait: SLOWEST_LOOK, next: now + SLOWEST_LOOK }
    }

    pub fn next(&self) -> Instant {
        self.next
    }

    /// Plans the next look for when the fastest ring will have filled by another quarter.
    pub fn plan(&mut self, look: Range<Instant>, worst: Gauge) {
        let elapsed = look.start - std::mem::replace(&mut self.last, look.start);
        let relaxed = self.wait.mul_f64(1.0 + RELAXATION * elapsed.as_secs_f64());
        // A full ring hides the true rate.
        let needed = match worst.unread > 0.95 {
            true => Duration::ZERO,
            false => elapsed.div_f64((4.0 * worst.written).max(1e-3)),
        };
        self.wait = needed.min(relaxed).clamp(FASTEST_LOOK, SLOWEST_LOOK);
        // Where draining cannot keep up, the rest of the agent's work must still get its turn.
        self.next = (look.start + self.wait).max(look.end + FASTEST_LOOK / 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The switches that fill a ring of 256 KiB.
    const RING: f64 = 4680.0;

    /// Looks at two rings for some seconds, while `rates` gives their switches a second at each
    /// millisecond. Returns the looks, and the milliseconds in which a ring was full.
    fn watch(lookout: &mut Lookout, seconds: u64, rates: impl Fn(u64) -> [f64; 2]) -> (u32, u32) {
        let (start, mut rings) = (lookout.last, [Gauge::default(); 2]);
        let (mut looks, mut losses) = (0, 0);
        for millis in 1..=1000 * seconds {
            for (ring, rate) in rings.iter_mut().zip(rates(millis)) {
                let (due, room) = (rate / 1000.0 / RING, 1.0 - ring.unread);
                losses += u32::from(due > room);
                ring.written += due.min(room);
                ring.unread += due.min(room);
            }
            let now = start + Duration::from_millis(millis);
            if now >= lookout.next() {
                looks += 1;
                lookout.plan(now..now, rings[0].max(rings[1]));
                let unread = |ring: Gauge| if ring.needs_draining() { 0.0 } else { ring.unread };
                rings = rings.map(|ring| Gauge { written: 0.0, unread: unread(ring) });
            }
        }
        (looks, losses)
    }

    #[test]
    fn a_storm_of_switches_is_lost_once_and_not_at_each_move_or_return() {
        let storm = |millis| match millis / 1330 % 3 {
            0 => [200_000.0, 0.0],
            1 => [0.0, 200_000.0],
            _ => [0.0; 2],
        };
        let mut lookout = Lookout::new(Instant::now());
        assert!(watch(&mut lookout, 1, storm).1 > 0);
        assert_eq!(watch(&mut lookout, 30, storm).1, 0);
        watch(&mut lookout, 25, |_| [0.0; 2]);
        assert_eq!(watch(&mut lookout, 1, storm).1, 0);
    }

    #[test]
    fn a_look_that_outlasts_the_wait_is_not_followed_at_once_by_another() {
        let start = Instant::now();
        let (mut lookout, end) = (Lookout::new(start), start + Duration::from_millis(30));
        lookout.plan(start..end, Gauge { written: 1.0, unread: 1.0 });
        assert!(lookout.next() > end + Duration::from_millis(1));
    }

    #[test]
    fn the_pace_is_no_faster_than_needed_two_minutes_after_a_storm() {
        for (rate, expected) in [(1300.0, 10), (50_000.0, 42)] {
            let mut lookout = Lookout::new(Instant::now());
            watch(&mut lookout, 1, |_| [200_000.0; 2]);
            watch(&mut lookout, 120, |_| [rate; 2]);
            let (looks, losses) = watch(&mut lookout, 1, |_| [rate; 2]);
            assert!(looks.abs_diff(expected) <= 1 && losses == 0, "{looks} looks at {rate}");
        }
    }
}
