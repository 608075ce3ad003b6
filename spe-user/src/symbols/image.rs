//! An executable or a library, and the names that have been found in it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::BuildId;
use crate::sharing::Instruction;

use super::budget::Limits;
use super::companions::{Companion, Home, Search};
use super::debt::Debt;
use super::go::{self, Idiom};
use super::headers::{Headers, Segment};
use super::index::Index;
use super::lookup::{self, Faults, Found, Subject};
use super::trail::Trail;
use super::{Code, Datum, Fault, instruction, locking};

/// Addresses here are the ones that the linker gave.
pub struct Image {
    file: File,
    segments: Vec<Segment>,
    pub build_id: Option<Vec<u8>>,
    /// Its debug information, where that was split off.
    debug_file: Result<Companion, Fault>,
    pub learned: Learned,
}

/// What has been read from a binary so far.
#[derive(Default)]
pub struct Learned {
    pub debt: Debt,
    pub index: Index,
    locking: OnceCell<Vec<Range<u64>>>,
    is_go: OnceCell<bool>,
    code: HashMap<u64, Code>,
    data: HashMap<u64, Option<Datum>>,
    /// What went wrong when an address was looked up. It is not looked up again, until there is news
    /// on the trail.
    faults: HashMap<u64, Fault>,
    trail: Trail,
}

impl Learned {
    pub fn names(&self) -> usize {
        self.code.len() + self.data.len()
    }

    /// Whether the same files would give the same again.
    pub fn is_final(&self) -> bool {
        !self.faults.values().any(Fault::may_pass)
    }

    /// Instructions of one function or file share one copy of its name.
    fn add_code(&mut self, new: BTreeMap<u64, Code>) {
        self.code.extend(new);
        let mut copies = HashSet::<Arc<str>>::default();
        let names = self.code.values_mut().flat_map(|code| [&mut code.function, &mut code.file]);
        for name in names.flatten() {
            match copies.get(name) {
                Some(first) => name.clone_from(first),
                None => _ = copies.insert(name.clone()),
            }
        }
    }

    pub fn into_debt(self) -> Self {
        Self { debt: self.debt, ..Self::default() }
    }

    pub fn forget_names(&mut self) {
        (self.code, self.data, self.faults, self.trail) = Default::default();
    }

    pub fn code(&self, pc: u64) -> Option<&Code> {
        self.code.get(&pc)
    }

    pub fn datum(&self, address: u64) -> Option<&Datum> {
        self.data.get(&address)?.as_ref()
    }

    pub fn fault(&self, address: u64) -> Option<&Fault> {
        self.faults.get(&address)
    }
}

impl Image {
    const MAX_NAMES: usize = 4096;

    pub fn new(file: File, headers: Headers, learned: Learned, home: &Home) -> Self {
        let Headers { segments, build_id, .. } = headers;
        let mut image = Self { file, segments, build_id, debug_file: Err(Fault::Missing), learned };
        image.hold_debug_file(home);
        image
    }

    /// Keeps the one that it holds, unless it finds one to take its place.
    fn hold_debug_file(&mut self, home: &Home) {
        let Some(id) = &self.build_id else { return };
        let found = Search { home, trail: &self.learned.trail }.by_build_id(id);
        if found.is_ok() || self.debug_file.is_err() {
            self.debug_file = found;
        }
    }

    pub fn is_build(&self, recorded: &BuildId) -> bool {
        let padded =
            |id: &[u8]| std::array::from_fn::<_, 20, _>(|at| id.get(at).copied().unwrap_or(0));
        self.build_id.as_deref().is_some_and(|id| padded(id) == padded(&recorded.0))
    }

    /// The address that a mapping of `len` bytes of code from file offset `offset` begins at.
    pub fn address_of(&self, offset: u64, len: u64) -> Option<u64> {
        let overlaps = |s: &&Segment| {
            s.offset < offset.saturating_add(len) && offset < s.offset.saturating_add(s.file_size)
        };
        let segment = self.segments.iter().filter(|segment| segment.executable).find(overlaps)?;
        Some(segment.address.wrapping_sub(segment.offset).wrapping_add(offset))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segments.iter().any(|s| address.wrapping_sub(s.address) < s.memory_size)
    }

    pub fn instruction(&self, pc: u64, limits: Limits) -> Instruction {
        let Learned { locking, is_go, .. } = &self.learned;
        // Whatever is wrong with the symbols gets its note when names are looked up.
        let locking =
            locking.get_or_init(|| locking::functions(&self.file, limits).unwrap_or_default());
        let code = self.words_at(pc).unwrap_or_default();
        let is_go = || *is_go.get_or_init(|| go::is_go(&self.file, limits));
        let idiom = Idiom::of(&code).filter(|_| is_go());
        Instruction {
            width: code.first().copied().and_then(instruction::width),
            is_locking: idiom == Some(Idiom::ReadLock) || locking.iter().any(|it| it.contains(&pc)),
            is_probe: idiom == Some(Idiom::NilCheck),
        }
    }

    fn words_at(&self, pc: u64) -> Option<Vec<u32>> {
        let segment = self.segments.iter().find(|s| pc.wrapping_sub(s.address) < s.file_size)?;
        let offset = segment.offset.checked_add(pc.wrapping_sub(segment.address))?;
        let mut bytes = [0; 4 * go::SPAN];
        let len = self.file.read_at(&mut bytes, offset).ok()?;
        Some(bytes[..len].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
    }

    pub fn symbol_address(&self, name: &[u8], limits: Limits) -> Result<u64, Fault> {
        lookup::symbol_address(&self.file, name, limits)
    }

    /// Takes out the addresses that need not be looked up.
    pub fn keep_new(&mut self, code: &mut BTreeSet<u64>, data: &mut BTreeSet<u64>, home: &Home) {
        let learned = &mut self.learned;
        if !learned.faults.is_empty() && learned.trail.has_news(&home.root) {
            learned.forget_names();
        }
        if learned.names() > Self::MAX_NAMES {
            learned.code.retain(|pc, _| code.contains(pc));
            learned.data.retain(|address, _| data.contains(address));
            learned.faults.retain(|address, _| code.contains(address) || data.contains(address));
        }
        code.retain(|pc| !learned.code.contains_key(pc));
        data.retain(|address| !learned.data.contains_key(address));
    }

    /// Looks up these addresses in one pass over the file.
    pub fn learn(&mut self, code: BTreeSet<u64>, data: BTreeSet<u64>, home: &Home, limits: Limits) {
        self.hold_debug_file(home);
        let mut found = Found::new(code, data);
        let Self { file, debug_file, build_id, learned, .. } = self;
        let search = Search { home, trail: &learned.trail };
        let subject = Subject { file, debug_file, build_id: build_id.as_deref(), search, limits };
        // The parsers are not ours, and their input is a stranger's.
        let look = std::panic::AssertUnwindSafe(|| found.look_up(subject, &mut learned.index));
        let outcome = std::panic::catch_unwind(look).unwrap_or(Err(Fault::Panicked));
        let Faults { code, data } = outcome.unwrap_or_else(Faults::both);
        learned.faults.extend(found.code.keys().filter_map(|&pc| Some((pc, code.clone()?))));
        learned.faults.extend(found.data.keys().filter_map(|&va| Some((va, data.clone()?))));
        learned.add_code(found.code);
        learned.data.extend(found.data);
    }
}
