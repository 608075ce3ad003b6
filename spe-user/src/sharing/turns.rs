//! Whether threads use a line at the same time, or take turns with it.
//!
//! A turn is a run of one thread's samples. The test looks only at their order, so it is the same
//! whether samples are microseconds or seconds apart.
//!
//! ```text
//! side by side   A B A A B A B B A B A B    most turns are brief
//! rare reader    A A A A B A A A A A B A    B's turns are brief
//! barrier        A A A A A A B B B B B B    none is
//! ```

use super::timeline::{Step, Timeline};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turns {
    /// The times that a thread wrote the line, and another thread was the next to use it.
    pub handovers: u32,
    /// Those where the writer's turn, or its absence, was brief.
    brief: u32,
    /// Contended loads with no sampled write of another thread since the thread's last sample.
    /// The line went away and came back unseen, which it does not do in the middle of a real turn.
    unexplained: u32,
}

#[derive(Clone, Copy, Default)]
struct Writer {
    brief_turns: u32,
    brief_absences: u32,
    /// The steps of other threads that came before the end of its last writing turn.
    others_then: Option<usize>,
    steps: usize,
    /// The writes of other threads that came before its last step.
    foreign_writes_then: Option<usize>,
    writes: usize,
}

impl Turns {
    /// Two equally busy threads that run side by side have three turns in four this short.
    const BRIEF: usize = 2;
    const MIN_HANDOVERS: u32 = 4;
    /// Of handovers and unexplained loads together.
    const MIN_MOVES: u32 = 16;

    fn count(steps: &[Step], actors: usize) -> Self {
        let mut turns = Self::default();
        let mut writers = vec![Writer::default(); actors];
        let (mut seen, mut writes) = (0, 0);
        for turn in steps.chunk_by(|a, b| a.actor == b.actor) {
            let writer = &mut writers[usize::from(turn[0].actor)];
            let written = turn.iter().filter(|step| step.writes).count();

            let foreign_writes = writes - writer.writes;
            let explained =
                writer.foreign_writes_then.replace(foreign_writes) != Some(foreign_writes);
            let fetch = turn.iter().find(|step| step.loads || step.contended);
            let contended = turn.iter().filter(|step| step.contended).count() as u32;
            turns.unexplained +=
                contended - u32::from(explained && fetch.is_some_and(|step| step.contended));

            if written > 0 {
                let others = seen - writer.steps;
                if let Some(then) = writer.others_then.replace(others) {
                    writer.brief_absences += u32::from(others - then <= Self::BRIEF);
                }
                if seen + turn.len() < steps.len() {
                    turns.handovers += 1;
                    writer.brief_turns += u32::from(turn.len() <= Self::BRIEF);
                }
            }
            writer.steps += turn.len();
            writer.writes += written;
            seen += turn.len();
            writes += written;
        }
        turns.brief = writers.iter().map(|w| w.brief_turns.max(w.brief_absences)).sum();
        turns
    }

    pub fn of(timeline: &Timeline) -> Self {
        Self::count(&timeline.steps, timeline.actors)
    }

    /// Whether the threads of `timeline`, whose turns these are, use the line at the same time.
    pub fn are_concurrent(self, timeline: &Timeline) -> bool {
        // Long turns do not matter if there are many, and the line keeps moving within them.
        let restless = self.handovers >= 48 && self.unexplained >= (self.handovers / 8).max(12);
        let bursts = || Self::count(&timeline.without_bursts(), timeline.actors);
        self.are_brief() || restless || (self.unexplained >= 2 && bursts().are_brief())
    }

    fn are_brief(self) -> bool {
        let handovers = f64::from(self.handovers);
        // Long turns, thinly sampled, also come out brief now and then. The square root is a
        // margin of two standard deviations for that.
        let share = if self.unexplained >= Self::MIN_HANDOVERS { 0.3 } else { 0.5 };
        self.handovers >= Self::MIN_HANDOVERS
            && self.handovers + self.unexplained >= Self::MIN_MOVES
            && f64::from(self.brief) >= share * handovers + handovers.sqrt()
    }
}
