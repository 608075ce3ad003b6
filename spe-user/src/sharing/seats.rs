//! A line has room for only so many parties. Without some of them, the others seem to have it to
//! themselves, so who is missing must be known.

use crate::model::{CgroupId, PerfTime};

use super::geometry::Bytes;
use super::judge::is_major;
use super::line::{Line, push};
use super::party::{Actor, Party};
use super::tally::Aging;
use super::{MIN_SILENCE, PATIENT_GAPS, nanoseconds};

const SEATS: usize = 256;
/// The seats that are for writers, whom a crowd of readers must not keep out.
const RESERVED: usize = 32;

pub fn has_room(parties: &[Party], writes: bool) -> bool {
    parties.len() < if writes { SEATS } else { SEATS - RESERVED }
}

/// The seat for an actor's sample of this cgroup, or else where a new one goes.
///
/// A thread has a seat for each of its cgroups. A CPU with as many would take them all, and so would
/// a thread with one for each stand-in.
pub fn find(parties: &[Party], actor: Actor, cgroup: Option<CgroupId>) -> Result<usize, usize> {
    let end = parties.partition_point(|party| party.actor <= actor);
    let will_do = |party: &Party| match (actor, party.cgroup.zip(cgroup)) {
        (Actor::Thread(_), ids) => ids.is_some_and(|(a, b)| a.is_stand_in() || b.is_stand_in()),
        (Actor::Cpu(_), _) => true,
    };
    match parties[..end].last() {
        Some(last) if last.actor == actor && (last.cgroup == cgroup || will_do(last)) => {
            Ok(end - 1)
        }
        _ => parties[..end].binary_search_by_key(&(actor, cgroup), |it| (it.actor, it.cgroup)),
    }
}

/// Whether to free seats would give a table room. It costs the lines of pools that only pause.
pub fn many_are_idle<'a>(lines: impl Iterator<Item = &'a Line>, now: PerfTime) -> bool {
    /// These take about a twelfth of an agent's table.
    const MANY: usize = 2048;
    let lately = PerfTime(now.0.saturating_sub(nanoseconds(MIN_SILENCE)));
    let parties = lines.filter(|line| line.parties.len() > RESERVED).flat_map(|line| &line.parties);
    parties.filter(|party| party.last_seen < lately).nth(MANY).is_some()
}

/// Takes out the parties that have long been silent. The latest readers and the latest writers stay,
/// since the verdict rests on them. `samples` are those of the whole line.
pub fn free(parties: &mut Vec<Party>, now: PerfTime, samples: u64) -> Vec<Party> {
    if parties.len() <= RESERVED {
        return Vec::new();
    }
    let gaps = sorted(parties.iter().filter_map(Party::usual_gap));
    let patience = gaps.get(gaps.len() / 2).map_or(0, |gap| gap.saturating_mul(PATIENT_GAPS));
    let lately = PerfTime(now.0.saturating_sub(patience.max(nanoseconds(MIN_SILENCE))));
    let oldest = [false, true].map(|writes| {
        let of_kind = parties.iter().filter(|party| party.writes() == writes);
        let times = sorted(of_kind.map(|party| party.last_seen));
        times.iter().nth_back(RESERVED - 1).map_or(PerfTime(0), |&it| it.min(lately))
    });
    let leaves = |party: &mut Party| party.last_seen < oldest[usize::from(party.writes())];
    let gone: Vec<_> = parties.extract_if(.., leaves).collect();

    // Those who go on would seem to have been alone until then. Their history is worth more than
    // a few missing samples, though.
    if let Some(then) = gone.iter().map(|party| party.last_seen).max()
        && parties.iter().any(|party| party.first_seen < then && party.last_seen >= lately)
        && is_major(samples.saturating_sub(parties.iter().map(Party::samples).sum()), samples)
    {
        parties.iter_mut().for_each(|party| party.events.retain(|event| event.time >= then.0));
    }
    gone
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items
}

/// Whether no one thread has half of a field's writes, so that further writers are no surprise.
pub fn changes_hands(parties: &[Party], offset: u8) -> bool {
    let writes = |parties: &[Party]| -> u64 {
        let accesses = parties.iter().flat_map(|party| &party.accesses);
        let writes = accesses.filter(|it| it.form.writes() && it.starts.contains(offset));
        writes.map(|access| access.tally.total().samples).sum()
    };
    let most = parties.chunk_by(|a, b| a.actor == b.actor).map(writes).max();
    most.is_some_and(|most| 2 * most < writes(parties))
}

/// The samples of those who found no seat, by the offset at which they begin.
#[derive(Clone, Debug, Default)]
pub struct Unseated(pub Vec<(u8, Aging)>);

impl Unseated {
    /// Adds what it allocates to `bytes`.
    pub fn add(&mut self, offset: u8, bytes: &mut usize) {
        let index = self.0.iter().position(|&(at, _)| at == offset).unwrap_or_else(|| {
            *bytes += push(&mut self.0, (offset, Aging::default()));
            self.0.len() - 1
        });
        self.0[index].1.current.samples += 1;
    }

    pub fn age(&mut self) {
        self.0.retain_mut(|(_, tally)| tally.age());
    }

    pub fn offsets(&self) -> Bytes {
        self.0.iter().map(|&(offset, _)| offset).collect()
    }

    pub fn samples_at(&self, offsets: Bytes) -> u64 {
        let there = self.0.iter().filter(|&&(offset, _)| offsets.contains(offset));
        there.map(|(_, tally)| tally.total().samples).sum()
    }
}
