//! Split DWARF: units that leave only a skeleton in the binary.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use gimli::{DwarfPackage, DwoId, Reader, Section, SectionId, UnitSectionOffset};

use super::{Dwarf, abbreviations, headers, is_type_unit, parse_unit, used};
use crate::symbols::Fault;
use crate::symbols::budget::Metered;
use crate::symbols::companions::Search;
use crate::symbols::elf::{Elf, Store};

pub struct Skeleton<'a> {
    pub id: DwoId,
    pub built_in: Option<Metered<'a>>,
    pub file: Option<Metered<'a>>,
}

/// The rest of a skeleton's unit.
pub struct Split<'a> {
    /// It may have type units too, and after link-time optimisation other skeletons' units.
    pub dwarf: Arc<Dwarf<'a>>,
    start: usize,
}

impl<'a> Split<'a> {
    fn find(dwarf: Arc<Dwarf<'a>>, id: DwoId) -> Result<Self, Fault> {
        for header in headers(&dwarf) {
            let header = header?;
            if let UnitSectionOffset::DebugInfoOffset(start) = header.offset()
                && !is_type_unit(&header)
                && parse_unit(&dwarf, header)?.dwo_id == Some(id)
            {
                return Ok(Self { dwarf, start: start.0 });
            }
        }
        Err(Fault::Stale)
    }

    /// The file from this unit on, since addr2line takes the first for it.
    pub fn first(&self) -> Option<Arc<Dwarf<'a>>> {
        let mut rest = *self.dwarf.debug_info.reader();
        rest.skip(self.start).ok()?;
        let (debug_info, abbreviations_cache) = (rest.into(), Default::default());
        Some(Arc::new(Dwarf { debug_info, sup: None, abbreviations_cache, ..*self.dwarf }))
    }
}

/// The split units of one binary that have been read.
pub struct Splits<'a> {
    main: Arc<Dwarf<'a>>,
    store: &'a Store,
    search: Search<'a>,
    package: OnceCell<Result<DwarfPackage<Metered<'a>>, Fault>>,
    /// `.dwo` files, by the folder and the name that skeletons give.
    loose: RefCell<HashMap<[&'a [u8]; 2], Arc<Dwarf<'a>>>>,
}

impl<'a> Splits<'a> {
    /// What looking for a file is charged, whether or not it is there.
    const SEARCH_BYTES: u64 = 4096;

    pub fn new(main: Arc<Dwarf<'a>>, search: Search<'a>, store: &'a Store) -> Self {
        Self { main, store, search, package: OnceCell::new(), loose: RefCell::default() }
    }

    pub fn find(&self, skeleton: &Skeleton<'a>) -> Result<Split<'a>, Fault> {
        self.packaged(skeleton.id).or_else(|of_package| {
            let blame = |of_loose| if of_package.is_absence() { of_loose } else { of_package };
            self.loose(skeleton).map_err(blame)
        })
    }

    /// The type units of the package, if a skeleton has led to one.
    pub fn packaged_types(&self) -> impl Iterator<Item = Result<Arc<Dwarf<'a>>, Fault>> {
        self.package.get().into_iter().flatten().flat_map(|package| {
            let rows = 1..=package.tu_index.unit_count();
            rows.map(|row| self.prepared(package.tu_sections(row, &self.main)?))
        })
    }

    fn packaged(&self, id: DwoId) -> Result<Split<'a>, Fault> {
        let Self { store, search, .. } = *self;
        // Its index points into the sections that we have no use for, too.
        let read = |elf: &Elf<'_>| {
            DwarfPackage::load(|id| store.section(elf, id.dwo_name()), store.section(elf, None)?)
        };
        let package = self.package.get_or_init(|| search.package(|file| store.parse(file, read)));
        let package = package.as_ref().map_err(Fault::clone)?;
        let find = || {
            let dwarf = package.find_cu(id, &self.main)?.ok_or(Fault::Incomplete)?;
            Split::find(self.prepared(dwarf)?, id)
        };
        find().map_err(|fault| fault.of_companion(&search.package_path()))
    }

    fn loose(&self, &Skeleton { id, built_in, file }: &Skeleton<'a>) -> Result<Split<'a>, Fault> {
        let Self { store, search, .. } = *self;
        let name = [built_in, file].map(|it| it.map_or(&[][..], |it| it.slice.slice()));
        let mut loose = self.loose.borrow_mut();
        if let Some(Ok(split)) = loose.get(&name).map(|dwarf| Split::find(dwarf.clone(), id)) {
            return Ok(split);
        }
        let read = |elf: &Elf<'_>| {
            let mut dwarf =
                Dwarf::load(|id| store.section(elf, used(id).and_then(SectionId::dwo_name)))?;
            dwarf.make_dwo(&self.main);
            Split::find(self.prepared(dwarf)?, id)
        };
        store.bytes.spend(Self::SEARCH_BYTES).ok_or(Fault::TooLarge)?;
        let split = search.split(name, |file| store.parse(file, read))?;
        loose.insert(name, split.dwarf.clone());
        Ok(split)
    }

    fn prepared(&self, mut dwarf: Dwarf<'a>) -> Result<Arc<Dwarf<'a>>, Fault> {
        abbreviations::prepare(&mut dwarf, self.store)?;
        Ok(Arc::new(dwarf))
    }
}
