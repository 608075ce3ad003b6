//! What happened to each field of a line.
//!
//! A field is an offset at which some access begins. Two accesses overlap exactly when one covers
//! the other's field, so the timeline is replayed over fields and not over bytes.

use std::ops::Index;

use super::geometry::{Bytes, LineSize};
use super::judge::is_major;
use super::timeline::{Step, Timeline};

pub struct Fields {
    starts: Bytes,
    wide: Vec<WideStep>,
    fields: [Field; LineSize::MAX_BYTES],
    /// Probes fetch the line for the sake of a field that nobody writes.
    pub probed: Field,
    /// Turns that wrote the line.
    pub turns: u32,
    /// Writes whose bytes another thread went on to use.
    pub consumed: u32,
}

/// A step that covers several fields.
struct WideStep {
    offset: u8,
    covered: Bytes,
    /// Those that another thread was the last to write.
    foreign: Bytes,
}

#[derive(Clone, Copy, Default)]
pub struct Field {
    /// The latest step that covered it.
    touched: Option<u32>,
    /// The latest write that covered it, until another thread uses that.
    unread: Option<u32>,
    /// The actor of the latest write that covered it.
    writer: Option<u8>,
    /// Whether that write went to a stranger: a thread that the writer is not known to have met.
    is_lent: bool,
    pub writes: u32,
    /// The steps that begin at it.
    pub steps: u32,
    /// The writing turns whose last write covered it.
    turns: u32,
    pub consumed: u32,
    /// The writes that went to a stranger, and those of them whose writers were the next to write.
    pub left: u32,
    reclaimed: u32,
    /// The surprise that one thread keeps coming back to it, and no other.
    if_private: f32,
    /// The surprise if threads wrote the line and never this field.
    pub if_constant: f32,
    /// The same, with the steps that begin before it and cover it. That is also about the number of
    /// writes that it would have, were it written as the rest of the line is.
    chances: f32,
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
                false => (self.is_lent, self.left) = (true, self.left + 1),
            }
        }
        if step.writes {
            self.reclaimed += u32::from(self.is_lent && self.writer == Some(step.actor));
            (self.unread, self.writer, self.is_lent) = (Some(now), Some(step.actor), false);
            self.writes += 1;
        }
        self.touched = Some(now);
        self.consumed += u32::from(consumed.is_some());
        consumed
    }

    /// As `if_private`, unless strangers often use it while its writer goes on.
    pub fn privacy(&self) -> f32 {
        let may_leak = self.reclaimed > 0 && self.leaks(self.consumed + self.reclaimed);
        if may_leak { 0.0 } else { self.if_private }
    }

    /// Whether so many consumed writes make it shared.
    pub fn leaks(&self, consumed: u32) -> bool {
        consumed as f32 > Self::LEAK * self.turns as f32
    }

    /// If it is never or seldom written, the surprise at that. The line then leaves its readers
    /// for the sake of other fields.
    pub fn constancy(&self) -> Option<f32> {
        let (writes, expected) = (self.writes as f32, self.chances);
        if self.writes == 0 {
            return Some(self.if_constant);
        }
        // The Chernoff bound on a Poisson count this low. A step may surprise only once.
        let surprise =
            || self.if_constant.min(expected - writes * (1.0 + (expected / writes).ln()));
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

impl Fields {
    pub fn replay(timeline: &Timeline) -> Self {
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
        let mut probed = Field::default();
        let (mut turns, mut consumed) = (0, 0);
        let mut wide = Vec::new();
        let mut counted = vec![false; steps.len()];
        let mut previous_turn = vec![None; timeline.actors];
        let (mut now, mut last_write) = (0, None);

        for turn in steps.chunk_by(|a, b| a.actor == b.actor) {
            let (actor, began) = (turn[0].actor, now);
            let stay = &stays[usize::from(actor)];
            let invalidated = previous_turn[usize::from(actor)]
                .is_some_and(|ended| last_write.is_some_and(|write| write > ended));
            let harmless = if invalidated { stay.harmless } else { 0.0 };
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
                home.if_constant += harmless;
                if step.bytes > room[usize::from(step.offset)] {
                    let covered: Bytes = covered(step).map(|at| at as u8).collect();
                    let is_foreign =
                        |&at: &u8| fields[usize::from(at)].writer.is_some_and(|it| it != actor);
                    let foreign = covered.iter().filter(is_foreign).collect();
                    wide.push(WideStep { offset: step.offset, covered, foreign });
                }
                for field in covered(step) {
                    fields[field].chances += harmless;
                    if let Some(write) = fields[field].cover(now, timeline) {
                        let again = std::mem::replace(&mut counted[write as usize], true);
                        consumed += u32::from(!again);
                    }
                }
                if step.writes && !step.is_probe() {
                    last_write = Some(now);
                }
                now += 1;
            }
            previous_turn[usize::from(actor)] = Some(now - 1);
            if let Some(write) = turn.iter().rfind(|step| step.writes) {
                turns += 1;
                covered(write).for_each(|field| fields[field].turns += 1);
            }
        }
        Self { starts: timeline.starts, wide, fields, probed, turns, consumed }
    }

    pub fn those(&self, are: impl Fn(&Field) -> bool) -> Bytes {
        self.starts.iter().filter(|&offset| are(&self[offset])).collect()
    }

    /// These fields, and those whose accesses often cover one of them. Copying a whole struct now
    /// and then does not tie its fields together.
    pub fn reaching(&self, these: Bytes) -> Bytes {
        these | self.often(|step| step.covered.overlaps(these))
    }

    /// The same, counting only what another thread wrote.
    pub fn borrowing(&self, these: Bytes) -> Bytes {
        these | self.often(|step| step.foreign.overlaps(these))
    }

    fn often(&self, counts: impl Fn(&WideStep) -> bool) -> Bytes {
        let mut hits = [0u32; LineSize::MAX_BYTES];
        let is_usual = |&offset: &u8| {
            hits[usize::from(offset)] += 1;
            is_major(hits[usize::from(offset)], self[offset].steps)
        };
        self.wide.iter().filter(|it| counts(it)).map(|it| it.offset).filter(is_usual).collect()
    }
}

impl Index<u8> for Fields {
    type Output = Field;

    fn index(&self, offset: u8) -> &Field {
        &self.fields[usize::from(offset)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loads_that_begin_before_a_field_show_it_constant_and_keep_their_surprise() {
        let read_at =
            |if_constant| Field { writes: 1, chances: 40.0, if_constant, ..<_>::default() };
        assert!(read_at(40.0).constancy().is_some_and(|surprise| surprise > 30.0));
        assert_eq!(read_at(0.0).constancy(), Some(0.0));
    }
}
