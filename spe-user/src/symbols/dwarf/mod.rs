//! A binary's DWARF, over however many files and units its build has spread it.

mod definitions;
mod entry;
mod units;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use gimli::{
    AbbreviationsCacheStrategy, DwarfPackage, DwoId, Reader, Section, SectionId, UnitHeader,
    UnitType,
};
use object::Object;

pub use entry::Entry;
pub use units::Units;

use super::Fault;
use super::budget::Metered;
use super::companions::Home;
use super::elf::{Elf, Store};

/// The sections of one file, or of one unit in a package.
pub type Dwarf<'a> = gimli::Dwarf<Metered<'a>>;

/// What a unit leaves in the binary when the rest of it is split off.
pub struct Skeleton<'a> {
    pub id: DwoId,
    pub built_in: Option<Metered<'a>>,
    pub file: Option<Metered<'a>>,
}

pub struct DebugInfo<'a> {
    pub main: Arc<Dwarf<'a>>,
    store: &'a Store,
    home: &'a Home,
    package: OnceCell<Result<DwarfPackage<Metered<'a>>, Fault>>,
    split: RefCell<HashMap<DwoId, Option<Arc<Dwarf<'a>>>>>,
    /// Of the first file that was needed and could not be used.
    fault: OnceCell<Fault>,
}

#[expect(clippy::arc_with_non_send_sync, reason = "gimli and addr2line take an `Arc`")]
impl<'a> DebugInfo<'a> {
    /// What looking for a file is charged, whether or not it is there.
    const SEARCH_BYTES: u64 = 4096;

    /// `elf` lies at `path`. It is the binary, or else its debug file.
    pub fn load(
        elf: &Elf<'_>,
        path: &Path,
        home: &'a Home,
        store: &'a Store,
    ) -> Result<Self, Fault> {
        let whole = |elf: &Elf<'_>| {
            let mut dwarf = Dwarf::load(|id| store.section(elf, used(id).map(SectionId::name)))?;
            // `dwz` leaves thousands of units with one large table between them.
            dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            Ok::<_, Fault>(dwarf)
        };
        let (mut main, fault) = (whole(elf)?, OnceCell::new());
        if let Some(link @ (_, id)) = shared_link(elf) {
            let read = |shared: &Elf<'_>| match shared_id(shared) == Some(id) {
                true => whole(shared),
                false => Err(Fault::Stale),
            };
            match home.shared(link, path, |file| store.parse(file, read)) {
                Ok(shared) => main.set_sup(shared),
                Err(cause) => _ = fault.set(cause),
            }
        }
        let (package, split) = Default::default();
        Ok(Self { main: Arc::new(main), store, home, package, split, fault })
    }

    pub fn into_fault(self) -> Option<Fault> {
        self.fault.into_inner()
    }

    /// The rest of a skeleton's unit, among whatever type units came with it.
    pub fn split(&self, skeleton: &Skeleton<'a>) -> Option<Arc<Dwarf<'a>>> {
        let read = || {
            let read = self.read_split(skeleton).map_err(|fault| self.fault.set(fault));
            read.ok().map(Arc::new)
        };
        self.split.borrow_mut().entry(skeleton.id).or_insert_with(read).clone()
    }

    /// The same from that unit on, since addr2line takes the first for it.
    pub fn split_code(&self, skeleton: &Skeleton<'a>) -> Option<Arc<Dwarf<'a>>> {
        let split = self.split(skeleton)?;
        let mut from_there = *split.debug_info.reader();
        from_there.skip(code_unit(&split)?.offset().as_debug_info_offset()?.0).ok()?;
        let (debug_info, abbreviations_cache) = (from_there.into(), Default::default());
        Some(Arc::new(Dwarf { debug_info, sup: None, abbreviations_cache, ..*split }))
    }

    /// The type units of the package, if a skeleton has led to one.
    fn packaged_types(&self) -> impl Iterator<Item = gimli::Result<Arc<Dwarf<'a>>>> {
        self.package.get().into_iter().flatten().flat_map(|package| {
            let rows = 1..=package.tu_index.unit_count();
            rows.map(|row| package.tu_sections(row, &self.main).map(Arc::new))
        })
    }

    fn read_split(&self, skeleton: &Skeleton<'a>) -> Result<Dwarf<'a>, Fault> {
        let Self { store, home, .. } = *self;
        let package = self.package.get_or_init(|| {
            // Its index points into the sections that we have no use for, too.
            let read = |elf: &Elf<'_>| {
                DwarfPackage::load(
                    |id| store.section(elf, id.dwo_name()),
                    store.section(elf, None)?,
                )
            };
            home.package(|file| store.parse(file, read))
        });
        match package {
            Ok(package) => {
                if let Some(dwarf) = package.find_cu(skeleton.id, &self.main)? {
                    return Ok(dwarf);
                }
            }
            Err(fault) if fault.is_absence() => {}
            Err(fault) => _ = self.fault.set(fault.clone()),
        }
        let read = |elf: &Elf<'_>| {
            let mut dwarf =
                Dwarf::load(|id| store.section(elf, used(id).and_then(SectionId::dwo_name)))?;
            dwarf.make_dwo(&self.main);
            let id = parse_unit(&dwarf, code_unit(&dwarf).ok_or(Fault::BadDwarf)?)?.dwo_id;
            if id == Some(skeleton.id) { Ok(dwarf) } else { Err(Fault::Stale) }
        };
        store.bytes.spend(Self::SEARCH_BYTES).ok_or(Fault::TooLarge)?;
        let [built_in, file] =
            [skeleton.built_in, skeleton.file].map(|it| it.map_or(&[][..], |it| it.slice.slice()));
        home.split((built_in, file), |file| store.parse(file, read))
    }
}

/// Variables that have a list of locations are not global, and macros name nothing.
fn used(id: SectionId) -> Option<SectionId> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
    (!matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro)).then_some(id)
}

/// A parsed unit holds its abbreviations and its list of files, so those have a limit of their own.
fn parse_unit<'a>(
    dwarf: &Dwarf<'a>,
    header: UnitHeader<Metered<'a>>,
) -> gimli::Result<gimli::Unit<Metered<'a>>> {
    const MAX_READS: u64 = 1 << 19;
    dwarf.debug_info.reader().reads.at_most(MAX_READS, || dwarf.unit(header))
}

/// The one unit of a split file that is not a type unit.
fn code_unit<'a>(split: &Dwarf<'a>) -> Option<UnitHeader<Metered<'a>>> {
    let mut headers = split.units();
    std::iter::from_fn(|| headers.next().ok()?)
        .find(|header| !matches!(header.type_(), UnitType::SplitType { .. }))
}

/// The name and the id of the file that holds what this one shares with others.
fn shared_link<'f>(elf: &Elf<'f>) -> Option<(&'f [u8], &'f [u8])> {
    elf.object.gnu_debugaltlink().ok().flatten().or_else(|| debug_sup(elf))
}

/// The id that such a link has, if it is to this file.
fn shared_id<'f>(elf: &Elf<'f>) -> Option<&'f [u8]> {
    match debug_sup(elf) {
        Some(([], checksum)) => Some(checksum),
        _ => elf.object.build_id().ok()?,
    }
}

/// DWARF 5's form of the link: a version, a flag, a name and a checksum. The shared file has one
/// too, with no name.
fn debug_sup<'f>(elf: &Elf<'f>) -> Option<(&'f [u8], &'f [u8])> {
    let section = object::ObjectSection::data(&elf.object.section_by_name(".debug_sup")?).ok()?;
    let mut fields = gimli::EndianSlice::new(section.get(3..)?, gimli::LittleEndian);
    let name = fields.read_null_terminated_slice().ok()?;
    fields.read_uleb128().ok()?;
    Some((name.slice(), fields.slice()))
}
