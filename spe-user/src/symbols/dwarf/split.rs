//! Split DWARF: units that leave only a skeleton in the binary.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use gimli::{DwarfPackage, DwoId, SectionId, UnitSectionOffset};

use super::outline::Kind;
use super::{Dwarf, headers, parse_unit, used};
use crate::symbols::Fault;
use crate::symbols::companions::Search;
use crate::symbols::elf::Elf;
use crate::symbols::store::{Metered, Store, Text};

pub struct Skeleton<'a> {
    pub id: DwoId,
    pub built_in: Option<Metered<'a>>,
    pub file: Option<Metered<'a>>,
}

/// The rest of a skeleton's unit.
pub struct Split<'a> {
    /// It may have type units too, and after link-time optimisation other skeletons' units.
    pub dwarf: Arc<Dwarf<'a>>,
    pub start: UnitSectionOffset,
}

impl<'a> Split<'a> {
    fn find(dwarf: Arc<Dwarf<'a>>, id: DwoId) -> Result<Self, Fault> {
        for header in headers(&dwarf) {
            let header = header?;
            if Kind::of(&header) != Kind::Type && parse_unit(&dwarf, header)?.0.dwo_id == Some(id) {
                return Ok(Self { dwarf, start: header.offset() });
            }
        }
        Err(Fault::Stale)
    }
}

/// The split units of one binary that have been read.
pub struct Splits<'a> {
    main: Arc<Dwarf<'a>>,
    store: &'a Store,
    search: Search<'a>,
    package: OnceCell<Result<DwarfPackage<Metered<'a>>, Fault>>,
    /// `.dwo` files, by the folder and the name that skeletons give.
    loose: RefCell<HashMap<[Vec<u8>; 2], Arc<Dwarf<'a>>>>,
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

    /// How many type units the package has, if a skeleton has led to one.
    pub fn packaged_types(&self) -> u32 {
        self.package.get().into_iter().flatten().map(|it| it.tu_index.unit_count()).sum()
    }

    /// They count from 1.
    pub fn packaged_type(&self, row: u32) -> Result<Arc<Dwarf<'a>>, Fault> {
        let package = self.package.get().into_iter().flatten().next().ok_or(Fault::Missing)?;
        Ok(Arc::new(package.tu_sections(row, &self.main)?))
    }

    fn packaged(&self, id: DwoId) -> Result<Split<'a>, Fault> {
        let Self { store, search, .. } = *self;
        // Its index points into the sections that we have no use for, too.
        let read = |elf: &Elf<'_, 'a>| {
            DwarfPackage::load(|id| elf.section(id.dwo_name()), elf.section(None)?)
        };
        let package =
            self.package.get_or_init(|| search.package(|file| Elf::parse(file, store, read)));
        let package = package.as_ref().map_err(Fault::clone)?;
        let find = || {
            let dwarf = package.find_cu(id, &self.main)?.ok_or(Fault::Incomplete)?;
            Split::find(Arc::new(dwarf), id)
        };
        find().map_err(|fault| fault.of_companion(&search.package_path()))
    }

    fn loose(&self, &Skeleton { id, built_in, file }: &Skeleton<'a>) -> Result<Split<'a>, Fault> {
        let Self { store, search, .. } = *self;
        let text = |part: Option<Metered<'_>>| part.map_or(Ok(Vec::new()), |it| Text(it).read());
        let name = [text(built_in)?, text(file)?];
        let mut loose = self.loose.borrow_mut();
        if let Some(Ok(split)) = loose.get(&name).map(|dwarf| Split::find(dwarf.clone(), id)) {
            return Ok(split);
        }
        // There can be too many to keep open.
        let read = |elf: &Elf<'_, 'a>| {
            let mut dwarf =
                Dwarf::load(|id| elf.whole_section(used(id).and_then(SectionId::dwo_name)))?;
            dwarf.make_dwo(&self.main);
            Split::find(Arc::new(dwarf), id)
        };
        store.bytes.spend(Self::SEARCH_BYTES).ok_or(Fault::TooLarge)?;
        let split = search.split([&name[0], &name[1]], |file| Elf::parse(file, store, read))?;
        loose.insert(name, split.dwarf.clone());
        Ok(split)
    }
}
