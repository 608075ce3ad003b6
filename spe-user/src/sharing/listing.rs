//! Which of a party's instructions are listed, when there is no room for all.
//!
//! A verdict rests on what is done to which field, and not on which instruction does it. So an
//! instruction that is not listed has its events kept under a *stand-in*: a listed one of the same
//! form, at the same offset. The busiest instructions stay, and the others take turns.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::geometry::{Bytes, lot};
use super::party::{Access, Party};
use super::touch::Form;

/// How many instructions a party lists, beside those that have no stand-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breadth {
    Full = 64,
    /// For a table that is short of room.
    Brief = 16,
}

impl Party {
    pub const MAX_ACCESSES: usize = 80;

    pub(super) fn has_room(&self, form: Form, offset: u8, breadth: Breadth) -> bool {
        let listed = self.accesses.len();
        listed < breadth as usize
            || (listed < Self::MAX_ACCESSES && self.stand_in(form, offset, 0).is_none())
    }

    pub(super) fn stand_in(&self, form: Form, offset: u8, seed: u64) -> Option<usize> {
        stand_in(&self.accesses, form, offset, seed)
    }

    /// Counts a sample that found no room, and says whether enough have, where a party has so
    /// many `samples`, to give others a turn. That takes constant time a sample.
    pub(super) fn overflows(&mut self, samples: u64) -> bool {
        const PARTS: u64 = 16;
        const FEWEST: u64 = 16;
        self.overlooked = self.overlooked.saturating_add(1);
        u64::from(self.overlooked) > FEWEST.max(samples / PARTS)
    }

    /// Frees a quarter of the list, unless that would leave a field without a stand-in, and
    /// returns the accesses that went.
    pub(super) fn winnow(&mut self, breadth: Breadth) -> Vec<Access> {
        let mut ranked = Vec::from_iter(self.accesses.iter().enumerate());
        ranked.sort_by_key(|(_, access)| Reverse(access.tally.total().samples));
        let (mut covered, mut rank) = (BTreeMap::<Form, Bytes>::new(), 0..);
        ranked.retain(|(_, access)| {
            let covered = covered.entry(access.form).or_default();
            let is_needed = !access.starts.without(*covered).is_empty();
            *covered |= access.starts;
            (rank.next() < Some(breadth as usize / 4 * 3)) | is_needed
        });
        let mut stays = [false; Self::MAX_ACCESSES];
        ranked.iter().take(Breadth::Full as usize).for_each(|&(index, _)| stays[index] = true);
        self.overlooked = 0;
        self.retain_accesses(&stays)
    }

    /// Returns the accesses that went. Their events pass to stand-ins, or go with them.
    pub(super) fn retain_accesses(&mut self, stays: &[bool]) -> Vec<Access> {
        let mut moved_to = [0; Self::MAX_ACCESSES];
        let mut counts = [0; 2];
        for (to, &stays) in moved_to.iter_mut().zip(stays) {
            *to = counts[usize::from(stays)];
            counts[usize::from(stays)] += 1;
        }
        let mut each = stays.iter();
        let gone: Vec<_> = self.accesses.extract_if(.., |_| each.next() == Some(&false)).collect();
        self.events.retain_mut(|event| {
            let from = usize::from(event.access);
            let to = match stays[from] {
                true => Some(moved_to[from]),
                false => {
                    stand_in(&self.accesses, gone[moved_to[from]].form, event.offset, event.time)
                }
            };
            to.inspect(|&to| event.access = to as u8).is_some()
        });
        gone
    }
}

/// Each is as likely as the next. Were it the busiest, its width would pass for that of them all.
fn stand_in(accesses: &[Access], form: Form, offset: u8, seed: u64) -> Option<usize> {
    let all = accesses.iter().enumerate();
    let mut alike = all.filter(|(_, it)| it.form == form && it.starts.contains(offset));
    let drawn = (lot(seed) as usize).checked_rem(alike.clone().count())?;
    alike.nth(drawn).map(|(index, _)| index)
}
