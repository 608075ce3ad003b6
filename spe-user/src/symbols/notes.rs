//! Why some names are missing, a sentence for each cause.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::sharing::Address;

pub type Note = Arc<str>;

/// Each is kept under the addresses that it explains, so that a finding gets only its own.
#[derive(Debug, Default)]
pub struct Notes {
    general: Vec<Note>,
    /// One copy of each, however many addresses it explains.
    particular: HashSet<Note>,
    by_address: HashMap<Address, Vec<Note>>,
}

impl Notes {
    /// The most that one report or finding lists.
    const LIMIT: usize = 16;

    pub(super) fn add(&mut self, addresses: impl IntoIterator<Item = Address>, note: &str) {
        let note = self.particular.get(note).cloned().unwrap_or_else(|| note.into());
        for at in addresses {
            self.particular.insert(note.clone());
            self.by_address.entry(at).or_default().push(note.clone());
        }
    }

    pub(super) fn add_general(&mut self, note: &str) {
        self.general.push(note.into());
    }

    pub fn all(&self) -> Vec<Note> {
        Self::merge(self.general.iter().chain(&self.particular))
    }

    pub fn on(&self, addresses: impl IntoIterator<Item = Address>) -> Vec<Note> {
        let particular = addresses.into_iter().filter_map(|at| self.by_address.get(&at)).flatten();
        Self::merge(self.general.iter().chain(particular))
    }

    /// Lists each of them once, and says so if there are too many.
    pub fn merge<'a>(notes: impl Iterator<Item = &'a Note>) -> Vec<Note> {
        const MORE: &str = "More names are missing than these notes explain.";
        let mut notes: BTreeSet<_> = notes.cloned().collect();
        let is_cut = notes.remove(MORE) || notes.len() > Self::LIMIT;
        let listed = notes.into_iter().take(Self::LIMIT);
        listed.chain(is_cut.then(|| MORE.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_was_cut_says_so_once_and_last_however_it_is_merged() {
        let (mut notes, at) = (Notes::default(), |va| Address::new(None, va));
        (0..20).for_each(|n| notes.add([at(n), at(100 + n)], &format!("note {n:02}")));
        let first = |count| notes.on((0..count).map(at));
        assert_eq!(&*first(16)[15], "note 15");

        let cut = [first(16), vec!["More names are missing than these notes explain.".into()]];
        assert_eq!([first(17), notes.all()], [cut.concat(), cut.concat()]);
        assert_eq!(Notes::merge(first(17).iter().chain(&first(18))), cut.concat());
    }
}
