//! Which parts of a line carry data between threads, and which are only dragged along.
//!
//! A field is an offset at which some access begins. Two accesses overlap exactly when one covers
//! the other's field, so the timeline is replayed over fields and not over bytes.

use super::circles::Circles;
use super::geometry::{Bytes, LineSize};
use super::locks::{Classes, Locks};
use super::timeline::{Step, Timeline};

/// What the replay found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub steps: u32,
    /// Turns that wrote the line.
    pub turns: u32,
    /// Writes whose bytes another thread went on to use.
    pub consumed: u32,
    /// Writes that may have been. Their threads have too few steps to tell sharing a field from
    /// taking it over.
    pub maybe_consumed: u32,
    /// Steps on fields that carry (almost) nothing between threads.
    pub apart: u32,
    /// Those of them on fields where chance is an unlikely reason.
    pub likely_apart: u32,
    /// Those of them on fields where it is no reason.
    pub surely_apart: u32,
    /// How unlikely it is that threads which share every field would seem to keep these apart, as
    /// a negative natural logarithm.
    pub surprise: f32,
    /// The fields that do carry data between threads.
    pub shared: Bytes,
    /// Whether a known lock is among them.
    pub has_lock: bool,
    /// Those that travel with them, and do not count as apart.
    pub passengers: Bytes,
    /// Those two, and the fields that other circles of threads share.
    pub together: Bytes,
    /// The other fields that are never or seldom written.
    pub constant: Bytes,
}

#[derive(Clone, Copy, Default)]
struct Field {
    /// The latest step that covered it.
    touched: Option<u32>,
    /// The latest write that covered it, until another thread uses that.
    unread: Option<u32>,
    /// Its writer, once a stranger has used it: a thread that the writer is not known to have met.
    lender: Option<u8>,
    writes: u32,
    steps: u32,
    /// The writing turns whose last write covered it.
    turns: u32,
    consumed: u32,
    /// The writes that went to a stranger, and those of them whose writers were the next to write.
    left: u32,
    reclaimed: u32,
    /// The surprise that one thread keeps coming back to it, and no other.
    if_private: f32,
    /// The surprise if threads wrote the line and never this field. That is also about the number
    /// of writes that it would have, were it written as the rest of the line is.
    if_constant: f32,
}

impl Field {
    /// A field whose writes are consumed less often than this counts as kept apart. A thread that
    /// sums up the others' counters now and then does not make them shared.
    const LEAK: f32 = 0.15;
    /// A field is seldom written if it had the chance of this many writes for its first,
    const FIRST_WRITE: f32 = 3.0;
    /// and of this many for each one after.
    const FURTHER_WRITE: f32 = 32.0;

    /// Takes in a step that covers it, and returns the write that this shows to be consumed.
    fn cover(&mut self, now: u32, timeline: &Timeline) -> Option<u32> {
        let step_at = |at: u32| &timeline.steps[at as usize];
        let (step, mut consumed) = (step_at(now), None);
        if let Some(write) = self.unread.take_if(|write| step_at(*write).actor != step.actor) {
            // A thread that fills a block and leaves it to others shares nothing.
            match timeline.have_met(step_at(write), step) {
                true => consumed = Some(write),
                false => (self.lender, self.left) = (Some(step_at(write).actor), self.left + 1),
            }
        }
        if step.writes {
            self.reclaimed += u32::from(self.lender.take() == Some(step.actor));
            (self.unread, self.writes) = (Some(now), self.writes + 1);
        }
        self.touched = Some(now);
        self.consumed += u32::from(consumed.is_some());
        consumed
    }

    /// As `if_private`, unless strangers often use it while its writer goes on.
    fn privacy(&self) -> f32 {
        let may_leak = self.reclaimed > 0 && self.leaks(self.consumed + self.reclaimed);
        if may_leak { 0.0 } else { self.if_private }
    }

    /// Whether so many consumed writes make it shared.
    fn leaks(&self, consumed: u32) -> bool {
        consumed as f32 > Self::LEAK * self.turns as f32
    }

    /// If it is never or seldom written, the surprise at that. The line then leaves its readers
    /// for the sake of other fields.
    fn constancy(&self) -> Option<f32> {
        let (writes, expected) = (self.writes as f32, self.if_constant);
        if self.writes == 0 {
            return Some(expected);
        }
        // The Chernoff bound on a Poisson count this low.
        let surprise = || expected - writes * (1.0 + (expected / writes).ln());
        (expected >= Self::FIRST_WRITE + Self::FURTHER_WRITE * (writes - 1.0)).then(surprise)
    }
}

/// When a thread used the line, and what a random step from that time would be.
#[derive(Clone, Copy, Default)]
struct Stay {
    first: u32,
    last: u32,
    steps: u32,
    /// The writes to the line that came before its first step, and its last.
    writes: (u32, u32),
    /// The surprise at a step being its own.
    own: f32,
    /// The surprise at a step not being a write.
    harmless: f32,
}

fn stays(timeline: &Timeline) -> Vec<Stay> {
    let mut stays = vec![Stay::default(); timeline.actors];
    let mut writes = 0;
    for (now, step) in (0..).zip(&timeline.steps) {
        let stay = &mut stays[usize::from(step.actor)];
        if stay.steps == 0 {
            (stay.first, stay.writes.0) = (now, writes);
        }
        (stay.last, stay.writes.1) = (now, writes);
        stay.steps += 1;

        writes += u32::from(step.writes);
    }
    for stay in stays.iter_mut().filter(|stay| stay.steps > 0) {
        let all = (stay.last - stay.first + 1) as f32;
        let writes = (stay.writes.1 - stay.writes.0) as f32;
        stay.own = -(stay.steps as f32 / all).ln();
        stay.harmless = -(1.0 - writes / all).ln();
    }
    stays
}

impl Usage {
    const LIKELY: f32 = 2.5;
    const SURE: f32 = 6.0;

    pub fn replay(timeline: &Timeline, locks: Locks<'_>) -> Self {
        let steps = &timeline.steps[..];
        let stays = stays(timeline);
        // From each offset to the next field.
        let room: [u8; LineSize::MAX_BYTES] = std::array::from_fn(|offset| {
            timeline.starts.after(offset as u8).first().map_or(u8::MAX, |next| next - offset as u8)
        });
        let covered = |step: &Step| {
            let next = |&at: &usize| Some(at + usize::from(*room.get(at)?));
            let end = (usize::from(step.offset) + usize::from(step.bytes)).min(room.len());
            std::iter::successors(Some(usize::from(step.offset)), next)
                .take_while(move |&at| at < end)
        };
        let mut fields = [Field::default(); LineSize::MAX_BYTES];
        // Probes fetch the line for the sake of a field that nobody writes.
        let mut probed = Field::default();
        let mut usage = Self::default();
        let mut counted = vec![false; steps.len()];
        let mut previous_turn = vec![None; timeline.actors];
        let (mut now, mut last_write) = (0, None);

        for turn in steps.chunk_by(|a, b| a.actor == b.actor) {
            let (actor, began) = (turn[0].actor, now);
            let stay = &stays[usize::from(actor)];
            let invalidated = previous_turn[usize::from(actor)]
                .is_some_and(|ended| last_write.is_some_and(|write| write > ended));
            for step in turn {
                let home = if step.is_probe() {
                    &mut probed
                } else {
                    &mut fields[usize::from(step.offset)]
                };
                home.steps += 1;
                match home.touched {
                    // This outweighs the returns that chance brings, however many threads there are.
                    Some(then) if steps[then as usize].actor != actor => home.if_private -= 1.0,
                    Some(then) if then < began => home.if_private += stay.own,
                    _ => {}
                }
                if invalidated {
                    home.if_constant += stay.harmless;
                }
                for field in covered(step) {
                    if let Some(write) = fields[field].cover(now, timeline) {
                        let again = std::mem::replace(&mut counted[write as usize], true);
                        usage.consumed += u32::from(!again);
                    }
                }
                if step.writes && !step.is_probe() {
                    last_write = Some(now);
                }
                now += 1;
            }
            previous_turn[usize::from(actor)] = Some(now - 1);
            if let Some(write) = turn.iter().rfind(|step| step.writes) {
                usage.turns += 1;
                covered(write).for_each(|field| fields[field].turns += 1);
            }
        }

        let those = |are: fn(&Field) -> bool| -> Bytes {
            timeline.starts.iter().filter(|&offset| are(&fields[usize::from(offset)])).collect()
        };
        let constant = those(|field| field.constancy().is_some());
        let carrying = those(|field| field.leaks(field.consumed)).without(constant);
        // An access is kept apart only if all that it covers is.
        for step in steps {
            if covered(step).any(|field| carrying.contains(field as u8)) {
                usage.shared |= Bytes::at(step.offset);
            }
        }
        let shared = usage.shared;
        let classes = Classes {
            shared,
            constant: constant.without(shared),
            private: those(|field| field.privacy() >= Self::LIKELY).without(shared | constant),
        };
        let unowned = timeline.starts.without(classes.private | classes.constant);
        usage.maybe_consumed = unowned.iter().map(|offset| fields[usize::from(offset)].left).sum();
        let of_lock = locks.passengers(classes);
        usage.has_lock = of_lock.is_some();
        usage.passengers = of_lock.unwrap_or_default() | locks.free_riders(classes);
        usage.together = shared | usage.passengers;
        usage.constant = constant.without(usage.together);
        let writing = timeline.writes() as f32 / steps.len() as f32;
        for offset in timeline.starts.without(usage.together).iter() {
            let field = &fields[usize::from(offset)];
            let surprise = field.constancy().unwrap_or(field.privacy()).max(0.0);
            usage.set_apart(field.steps, surprise);
            // Readers with a step each bring no surprise, but chance does not hide so many writes.
            let expected = field.steps as f32 * writing;
            if field.writes == 0 && surprise < Self::LIKELY && expected >= Self::SURE {
                usage.likely_apart += field.steps;
            }
        }
        usage.count_steps(timeline, probed);
        if let Some(circles) = Circles::of(timeline, shared) {
            usage.set_apart(circles.apart, circles.surprise);
            usage.shared = shared & circles.busiest;
        }
        usage
    }

    /// A probe that leads to an access only fetches the line for that, and is left out.
    fn count_steps(&mut self, Timeline { steps, bystanders, .. }: &Timeline, probed: Field) {
        let is_in_vain = |step: &&Step| step.is_probe() && bystanders.contains(&step.actor);
        let in_vain = steps.iter().filter(is_in_vain).count() as u32;
        self.steps = steps.len() as u32 - probed.steps + in_vain;
        if in_vain > 0 {
            self.set_apart(in_vain, probed.if_constant);
        }
    }

    fn set_apart(&mut self, steps: u32, surprise: f32) {
        self.apart += steps;
        self.likely_apart += if surprise >= Self::LIKELY { steps } else { 0 };
        self.surely_apart += if surprise >= Self::SURE { steps } else { 0 };
        self.surprise += surprise;
    }
}
