//! From a line's evidence to its verdict. docs/sharing.md explains the method.
//!
//! Each kind of sharing is present, absent or unknown. A verdict needs an answer for both, so that
//! thin evidence gives `undetermined` and not half of the truth.

use serde::{Deserialize, Serialize};

use crate::model::Verdict;

use super::geometry::{Bytes, LineSize};
use super::instruction::Instructions;
use super::line::Line;
use super::locks::Locks;
use super::party::Party;
use super::seats;
use super::timeline::Timeline;
use super::turns::Turns;
use super::usage::Usage;
use super::width::Ruler;

pub const MIN_CONTENDED: u64 = 3;
/// Without times, contended loads are the only sign that threads ran side by side.
const MIN_CONTENDED_UNTIMED: u64 = 16;
/// A line that moves less than once in this many accesses is being passed on, not fought over.
const MAX_ACCESSES_PER_MOVE: u64 = 500;
/// The share of a line's use below which a kind of sharing is not worth naming.
const MINOR: f32 = 0.12;
/// From this many events on, shares are taken as measured, with no margin.
const AMPLE: u32 = 200;
const AMPLE_HANDOVERS: u32 = 80;
/// One chance in a million, as a negative natural logarithm.
const CONVINCING: f32 = 13.8;

/// Why a line has no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// Most of its samples could not be attributed to a thread.
    UnknownThreads,
    /// Or several, which all ran on one CPU.
    OneThread,
    NoWriter,
    LittleContention,
    /// The threads take turns, or too few samples show that they do not.
    NotConcurrent,
    FewSamples,
    /// The verdict hangs on the width of an instruction that could not be read.
    UnknownWidth,
    /// The threads that found no seat may have changed the verdict.
    TooManyThreads,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub doubt: Option<Doubt>,
    /// The samples whose order was examined.
    pub examined: u32,
    /// The times among them that the line passed from a writer to another thread.
    pub handovers: u32,
    /// The writes among them whose bytes another thread went on to use.
    pub consumed: u32,
    /// Those of them on bytes that threads do not pass to each other.
    pub apart: u32,
    /// The offsets of the fields that they do pass.
    pub shared: Bytes,
    /// Whether a known lock is among them.
    pub has_lock: bool,
    /// The offsets of those that travel with them.
    pub passengers: Bytes,
}

impl Default for Judgement {
    fn default() -> Self {
        Self::undetermined(Doubt::LittleContention)
    }
}

impl Judgement {
    fn undetermined(doubt: Doubt) -> Self {
        let (verdict, doubt) = (Verdict::Undetermined, Some(doubt));
        Self {
            verdict,
            doubt,
            examined: 0,
            handovers: 0,
            consumed: 0,
            apart: 0,
            shared: Bytes::default(),
            has_lock: false,
            passengers: Bytes::default(),
        }
    }

    fn shows_shared_field(&self) -> bool {
        /// Fewer could be a chance run of a thread that only looks in now and then.
        const MIN_CONSUMED: u32 = 12;
        !self.shared.is_empty()
            && self.consumed >= MIN_CONSUMED
            && is_major(self.consumed, self.handovers)
    }
}

pub fn judge(line: &Line, instructions: &Instructions, size: LineSize) -> Judgement {
    let tally = line.tally.total();
    let needed = if line.untimed { MIN_CONTENDED_UNTIMED } else { MIN_CONTENDED };
    if tally.contended < needed.max(tally.samples / MAX_ACCESSES_PER_MOVE) {
        return Judgement::undetermined(Doubt::LittleContention);
    }
    if !line.travels || line.parties.windows(2).all(|pair| pair[0].actor == pair[1].actor) {
        let is_known = 2 * line.parties.iter().map(Party::samples).sum::<u64>() > tally.samples;
        return Judgement::undetermined(if is_known {
            Doubt::OneThread
        } else {
            Doubt::UnknownThreads
        });
    }
    if !line.parties.iter().any(Party::writes) {
        return Judgement::undetermined(Doubt::NoWriter);
    }

    examine_by_degrees(Locks { line, instructions }, &Ruler::new(line, instructions, size))
}

/// With more than their share of events, rare threads pass for busy ones. So those are brought in
/// only while the line is not fully decided, or is seldom seen to move and they show more of its writes.
fn examine_by_degrees(locks @ Locks { line, .. }: Locks<'_>, ruler: &Ruler<'_>) -> Judgement {
    let events: usize = line.parties.iter().map(|party| party.events.len()).sum();
    let (mut times, mut decided, mut known_shared) = (1u32, None, false);
    loop {
        let timeline = Timeline::new(line, ruler, line.in_proportion(times));
        let writes = timeline.writes();
        if let Some((judgement, writes_then)) = decided
            && 2 * writes < 3 * writes_then
        {
            return judgement;
        }
        let judgement = examine(&timeline, locks, known_shared);
        // Nor may they crowd out a shared field that the fair sample has shown.
        known_shared |= times == 1 && judgement.shows_shared_field();
        let Judgement { verdict, doubt, examined, handovers, apart, .. } = judgement;
        // Threads with few events each cannot show that they keep to fields of their own.
        let is_open = verdict == Verdict::TrueSharing && is_major(apart, examined);
        let is_decided = doubt.is_none() && !is_open;
        let moves_often = handovers >= AMPLE_HANDOVERS.min(examined / 8);
        let is_final = (moves_often && is_decided) || doubt == Some(Doubt::TooManyThreads);
        if is_final || timeline.steps.len() == events {
            return judgement;
        }
        (times, decided) = (times.saturating_mul(2), is_decided.then_some((judgement, writes)));
    }
}

fn examine(timeline: &Timeline, locks: Locks<'_>, known_shared: bool) -> Judgement {
    let examined = timeline.steps.len() as u32;
    let turns = Turns::of(timeline);
    let handovers = turns.handovers;
    if !turns.are_concurrent(timeline) {
        return Judgement { examined, handovers, ..Judgement::undetermined(Doubt::NotConcurrent) };
    }

    let usage = Usage::of(timeline, locks);
    let (verdict, doubt) = match decide(&usage, known_shared) {
        Some(Verdict::FalseSharing | Verdict::Mixed) if timeline.doubtful => {
            (Verdict::Undetermined, Some(Doubt::UnknownWidth))
        }
        Some(verdict) if !covers_unseated(verdict, &usage, locks.line) => {
            (Verdict::Undetermined, Some(Doubt::TooManyThreads))
        }
        Some(verdict) => (verdict, None),
        None => (Verdict::Undetermined, Some(Doubt::FewSamples)),
    };
    let Usage { consumed, apart, shared, has_lock, passengers, .. } = usage;
    Judgement { verdict, doubt, examined, handovers, consumed, apart, shared, has_lock, passengers }
}

/// Whether the threads without seats mostly keep to fields where they fit the verdict. Elsewhere they
/// may share a field that seems private, or use one apart that seems hardly used.
fn covers_unseated(verdict: Verdict, usage: &Usage, line: &Line) -> bool {
    let offsets = line.unseated.offsets();
    let is_apart = |&offset: &u8| {
        usage.constant.contains(offset) || seats::changes_hands(&line.parties, offset)
    };
    let apart: Bytes = offsets.without(usage.together).iter().filter(is_apart).collect();
    let samples_at = |offsets| line.unseated.samples_at(offsets);
    let fitting = match verdict {
        Verdict::FalseSharing => apart,
        // With a sample or two from each thread, a lock's data does not show as shared.
        Verdict::TrueSharing if is_major(samples_at(usage.together), samples_at(offsets)) => {
            usage.together | apart.without(usage.constant)
        }
        Verdict::TrueSharing => usage.together,
        _ => apart | usage.together,
    };
    !is_major(samples_at(offsets.without(fitting)), line.tally.total().samples)
}

/// Whether a part is large enough to be worth naming.
pub fn is_major(part: impl Into<u64>, whole: impl Into<u64>) -> bool {
    part.into() as f32 >= MINOR * whole.into() as f32
}

fn decide(usage: &Usage, known_shared: bool) -> Option<Verdict> {
    let ample = usage.steps >= AMPLE;
    // Whether the share would still be minor if chance had hidden some of it.
    let surely_minor = |part: u32, whole: u32| {
        part as f32 + 2.0 * (part as f32).sqrt() + 3.0 <= MINOR * whole as f32
    };

    let is_busy = known_shared || is_major(usage.consumed, usage.turns);
    let carries_data = !usage.shared.is_empty() && is_busy;
    if carries_data && usage.consumed >= 4 {
        if is_major(usage.surely_apart, usage.steps) && usage.surprise >= CONVINCING {
            return (usage.consumed >= 6).then_some(Verdict::Mixed);
        }
        let pure = surely_minor(usage.apart, usage.steps)
            || (ample && !is_major(usage.likely_apart, usage.steps));
        return pure.then_some(Verdict::TrueSharing);
    }
    let pure = surely_minor(usage.consumed, usage.turns)
        || (ample && !carries_data)
        || (usage.consumed == 0 && usage.steps >= AMPLE / 4);
    let may_carry_data =
        usage.maybe_consumed > 0 && is_major(usage.consumed + usage.maybe_consumed, usage.turns);
    (pure && !may_carry_data && usage.surprise >= CONVINCING).then_some(Verdict::FalseSharing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_not_shared_unless_one_of_its_fields_is() {
        // Each field has 14% of its writes consumed: enough for a line, and not for a field.
        let leaking = |steps| Usage {
            steps,
            turns: steps,
            consumed: steps * 14 / 100,
            apart: steps,
            likely_apart: steps,
            surely_apart: steps,
            surprise: CONVINCING,
            ..Usage::default()
        };
        assert_eq!(decide(&leaking(700), false), Some(Verdict::FalseSharing));
        assert_eq!(decide(&leaking(100), false), None);
    }
}
