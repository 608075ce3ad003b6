//! The binaries that are open, and what was learned from those that no longer are.
//!
//! Contention comes and goes. An open file keeps its file system busy, so it is closed when no line
//! needs it. Its symbols and DWARF would then be parsed again each time that one does.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::time::Instant;

use indexmap::IndexMap;

use crate::model::BuildId;

use super::Fault;
use super::budget::excess;
use super::companions::Home;
use super::debt::Earnings;
use super::headers::Headers;
use super::image::{Image, Learned};
use super::index;
use super::root::FileId;

pub struct Images {
    pub open: HashMap<FileId, Image>,
    /// For so many open ones.
    room: usize,
    /// Oldest first. A closed file's inode can become another's, so its build id must match too.
    shelf: IndexMap<(FileId, Option<Vec<u8>>), Learned>,
    earnings: Earnings,
}

impl Images {
    const MAX_SHELVED: usize = 1024;
    const MAX_SHELVED_NAMES: usize = 16_384;

    pub fn new(room: usize) -> Self {
        Self {
            open: HashMap::new(),
            room,
            shelf: IndexMap::new(),
            earnings: Earnings::since(Instant::now()),
        }
    }

    /// Reads only the headers, and refuses a build other than the `recorded` one.
    pub fn add(
        &mut self,
        file: File,
        home: &Home,
        recorded: Option<&BuildId>,
    ) -> Result<FileId, Fault> {
        let (id, is_full) = (FileId::of(&file)?, self.open.len() >= self.room);
        let image = match self.open.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if is_full => return Err(Fault::TooMany),
            Entry::Vacant(place) => {
                let headers =
                    Headers::of(&file).filter(|it| it.is_arm64).ok_or(Fault::Malformed)?;
                let learned = self.shelf.shift_remove(&(id, headers.build_id.clone()));
                place.insert(Image::new(file, headers, learned.unwrap_or_default(), home))
            }
        };
        recorded.is_none_or(|build| image.is_build(build)).then_some(id).ok_or(Fault::WrongBuild)
    }

    pub fn repay_debts(&mut self, now: Instant) {
        let open = self.open.values_mut().map(|image| &mut image.learned.debt);
        self.earnings.repay(open, self.shelf.values_mut().map(|learned| &mut learned.debt), now);
    }

    pub fn fit_indexes(&mut self, now: Instant) {
        let all = self.open.values_mut().map(|it| &mut it.learned).chain(self.shelf.values_mut());
        index::fit(all.map(|learned| &mut learned.index), now);
    }

    /// Closes all others, and forgets the names that there is no room for.
    pub fn keep_only(&mut self, used: &HashSet<FileId>) {
        let closed = self.open.extract_if(|id, _| !used.contains(id));
        for (id, Image { build_id, learned, .. }) in closed {
            let lasts = build_id.is_some() && learned.is_final();
            self.shelf.insert((id, build_id), if lasts { learned } else { learned.into_debt() });
        }
        self.shelf.drain(..self.shelf.len().saturating_sub(Self::MAX_SHELVED));
        let mut names = 0;
        for learned in self.shelf.values_mut().rev() {
            names += learned.names();
            if names > Self::MAX_SHELVED_NAMES {
                learned.forget_names();
            }
        }
        let open = self.open.values_mut().map(|image| &mut image.learned);
        excess(open, Learned::names).for_each(Learned::forget_names);
    }
}
