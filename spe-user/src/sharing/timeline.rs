//! A line's events in time order.

use super::geometry::Bytes;
use super::line::Line;
use super::party::{Event, Party};
use super::width::Ruler;

#[derive(Clone, Copy, Debug)]
pub struct Step {
    time: u64,
    /// Parties with one actor have one number.
    pub actor: u8,
    pub offset: u8,
    /// Those whose value it uses or sets. A probe has none.
    pub bytes: u8,
    pub loads: bool,
    pub writes: bool,
    pub contended: bool,
}

impl Step {
    pub fn is_probe(&self) -> bool {
        self.bytes == 0
    }
}

#[derive(Default)]
pub struct Timeline {
    pub steps: Vec<Step>,
    pub actors: usize,
    /// The times of each actor's first and last event, steps or not.
    spans: Vec<(u64, u64)>,
    /// The actors whose probes fetch the line on their way to another.
    pub bystanders: Vec<u8>,
    /// The offsets at which any step but a probe begins.
    pub starts: Bytes,
    /// Whether any width was inferred.
    pub inferred: bool,
    /// Whether any width was [`super::width::Extent::doubtful`].
    pub doubtful: bool,
}

impl Timeline {
    /// Samples of one thread that are closer than this many nanoseconds can be a burst.
    const BURST: u64 = 50_000;

    pub fn new(line: &Line, ruler: &Ruler<'_>, is_wanted: impl Fn(&Event) -> bool) -> Self {
        let mut timeline = Self { starts: ruler.starts(), ..Self::default() };
        timeline.steps.reserve(line.parties.iter().map(|party| party.events.len()).sum());
        for parties in line.parties.chunk_by(|a, b| a.actor == b.actor) {
            let actor = timeline.actors as u8;
            timeline.actors += 1;
            let times = || parties.iter().flat_map(|party| &party.events).map(|event| event.time);
            timeline.spans.push(times().min().zip(times().max()).unwrap_or_default());
            timeline.bystanders.extend(is_bystander(parties, ruler).then_some(actor));
            for party in parties {
                // Most instructions keep to one offset.
                let mut measured = [(u8::MAX, 0); Party::MAX_ACCESSES];
                for event in party.events.iter().filter(|event| is_wanted(event)) {
                    let access = &party.accesses[usize::from(event.access)];
                    let (offset, bytes) = &mut measured[usize::from(event.access)];
                    if *offset != event.offset {
                        let extent = ruler.extent(party, access, event.offset);
                        timeline.inferred |= extent.inferred;
                        timeline.doubtful |= extent.doubtful;
                        *offset = event.offset;
                        *bytes = if ruler.is_probe(party, access) { 0 } else { extent.bytes };
                    }
                    timeline.steps.push(Step {
                        time: event.time,
                        actor,
                        offset: *offset,
                        bytes: *bytes,
                        loads: access.form.is_load(),
                        writes: access.form.writes(),
                        contended: event.contended,
                    });
                }
            }
        }
        // Each party's events are mostly in order already, which the stable sort makes use of.
        timeline.steps.sort_by_key(|step| step.time);
        for tied in timeline.steps.chunk_by_mut(|a, b| a.time == b.time) {
            tied.sort_by_key(|it| {
                (it.actor, it.writes, !it.contended, it.loads, it.offset, it.bytes)
            });
        }
        timeline
    }

    pub fn writes(&self) -> usize {
        self.steps.iter().filter(|step| step.writes).count()
    }

    /// Whether the thread of each step was there at the time of the other.
    pub fn have_met(&self, earlier: &Step, later: &Step) -> bool {
        let span = |step: &Step| self.spans[usize::from(step.actor)];
        span(earlier).1 > later.time && span(later).0 < earlier.time
    }

    /// The steps with each burst merged into one. A coarse timer bunches up the samples of threads
    /// that ran side by side, which then seem to take turns.
    pub fn without_bursts(&self) -> Vec<Step> {
        let mut merged: Vec<Step> = Vec::with_capacity(self.steps.len());
        let mut latest = vec![None::<usize>; self.actors];
        for step in &self.steps {
            let latest = &mut latest[usize::from(step.actor)];
            match latest.map(|index| &mut merged[index]) {
                Some(first) if step.time - first.time < Self::BURST => {
                    first.writes |= step.writes;
                    first.contended |= step.contended;
                }
                _ => {
                    *latest = Some(merged.len());
                    merged.push(*step);
                }
            }
        }
        merged
    }
}

/// Whether a thread's probes fetch the line more often than it uses the line, by more than chance.
fn is_bystander(parties: &[Party], ruler: &Ruler<'_>) -> bool {
    let (mut fetches, mut uses) = (0, 0);
    for party in parties {
        for access in &party.accesses {
            match ruler.is_probe(party, access) {
                true => fetches += access.tally.total().contended,
                false => uses += access.tally.total().samples,
            }
        }
    }
    fetches > uses + 2 * (fetches + uses).isqrt()
}
