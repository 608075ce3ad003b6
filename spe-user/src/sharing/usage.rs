//! Which parts of a line carry data between threads, and which are only dragged along.

use super::circles::Circles;
use super::fields::{Field, Fields};
use super::geometry::Bytes;
use super::locks::{Classes, Locks};
use super::timeline::{Step, Timeline};

/// What a timeline shows of its fields, summed up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub steps: u32,
    /// As in [`Fields`].
    pub turns: u32,
    pub consumed: u32,
    /// Writes that may have been consumed. Their threads have too few steps to tell sharing a field
    /// from taking it over.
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

impl Usage {
    const LIKELY: f32 = 2.5;
    const SURE: f32 = 6.0;

    pub fn of(timeline: &Timeline, locks: Locks<'_>) -> Self {
        let fields = Fields::replay(timeline);
        let changing = fields.those(|field| field.constancy().is_none());
        let carrying = fields.those(|field| field.leaks(field.consumed)) & changing;
        let passed_on = fields.those(|field| field.leaks(field.consumed + field.left)) & changing;
        let owned = fields.those(|field| field.privacy() >= Self::LIKELY);

        // An access is kept apart only if all that it covers is.
        let shared = fields.reaching(carrying);
        let unsure = fields.reaching(passed_on.without(owned));
        let constant = timeline.starts.without(shared | unsure | fields.borrowing(changing));
        let private = owned.without(shared | constant | unsure);

        let classes = Classes { shared, constant, private };
        let held = locks.contended(classes);
        let passengers = held.passengers | locks.free_riders(classes);
        let together = shared | passengers;
        let unowned = timeline.starts.without(private | constant);
        let mut usage = Self {
            turns: fields.turns,
            consumed: fields.consumed,
            maybe_consumed: unowned.iter().map(|offset| fields[offset].left).sum(),
            shared,
            has_lock: !held.fields.is_empty(),
            passengers,
            together,
            constant: constant.without(together),
            ..Self::default()
        };

        let writing = timeline.writes() as f32 / timeline.steps.len() as f32;
        for offset in timeline.starts.without(together).iter() {
            let field = &fields[offset];
            let surprise = match field.constancy() {
                Some(surprise) if constant.contains(offset) => surprise,
                _ if unsure.contains(offset) => 0.0,
                _ => field.privacy().max(0.0),
            };
            usage.set_apart(field.steps, surprise);
            // Readers with a step each bring no surprise, but chance does not hide so many writes.
            let expected = field.steps as f32 * writing;
            if field.writes == 0 && surprise < Self::LIKELY && expected >= Self::SURE {
                usage.likely_apart += field.steps;
            }
        }
        usage.count_steps(timeline, fields.probed);
        if let Some(circles) = Circles::of(timeline, shared, held.fields) {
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
