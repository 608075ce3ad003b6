//! A binary's DWARF, over however many files and units its build has spread it.

#![expect(clippy::arc_with_non_send_sync, reason = "gimli takes an `Arc`")]

mod abbreviations;
mod definitions;
mod entry;
mod footprint;
mod outline;
mod shared;
mod split;
mod units;

use std::cell::OnceCell;
use std::iter;
use std::path::Path;
use std::sync::Arc;

use gimli::{DebugTypes, DwTag, Reader, Section, SectionId, UnitSectionOffset, constants as dw};

pub use abbreviations::Tables;
pub use entry::Entry;
pub use footprint::Footprint;
pub use outline::{Outline, UnitId};
pub use units::{Unit, Units};

use super::Fault;
use super::budget::Loan;
use super::companions::Search;
use super::elf::Elf;
use super::root::FileId;
use super::store::{Metered, Store};
use split::Splits;

/// The sections of one file, or of one unit in a package.
pub type Dwarf<'a> = gimli::Dwarf<Metered<'a>>;
type Header<'a> = gimli::UnitHeader<Metered<'a>>;

pub struct DebugInfo<'a> {
    main: Arc<Dwarf<'a>>,
    /// That of `main`, and then the one that it shares with other binaries.
    files: Vec<FileId>,
    store: &'a Store,
    splits: Splits<'a>,
    /// Of the first file that was needed, and could not be used whole.
    fault: OnceCell<Fault>,
}

impl<'a> DebugInfo<'a> {
    /// `elf` lies at `path`. It is the binary, or else its debug file.
    pub fn load(elf: &Elf<'_, 'a>, path: &Path, search: Search<'a>) -> Result<Self, Fault> {
        let store = elf.store;
        if !elf.has_dwarf() {
            return store.explain(Err(Fault::NoDwarf));
        }
        let (mut main, mut files, fault) = (whole(elf)?, vec![elf.file_id], OnceCell::new());
        match shared::read(elf, path, search) {
            Some(Ok((shared, file))) => {
                main.set_sup(shared);
                files.push(file);
            }
            Some(Err(cause)) => _ = fault.set(cause),
            None => {}
        }
        let main = Arc::new(main);
        Ok(Self { splits: Splits::new(main.clone(), search, store), main, files, store, fault })
    }
}

/// Opens a file that is not a split one.
fn whole<'a>(elf: &Elf<'_, 'a>) -> Result<Dwarf<'a>, Fault> {
    Dwarf::load(|id| elf.section(used(id).map(SectionId::name)))
}

/// Variables that have a list of locations are not global, and macros name nothing.
fn used(id: SectionId) -> Option<SectionId> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
    (!matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro)).then_some(id)
}

/// Of every unit in a file. DWARF 4 has its type units in a section of their own.
fn headers<'a>(dwarf: &Dwarf<'a>) -> impl Iterator<Item = gimli::Result<Header<'a>>> + use<'a> {
    let (mut units, mut types) = (dwarf.units(), dwarf.type_units());
    iter::from_fn(move || units.next().transpose())
        .chain(iter::from_fn(move || types.next().transpose()))
}

/// Of the unit that begins at `start`. One in DWARF 4's section of types takes that for offset 0.
fn header_at<'a>(dwarf: &Dwarf<'a>, start: UnitSectionOffset) -> gimli::Result<Header<'a>> {
    match start {
        UnitSectionOffset::DebugInfoOffset(start) => dwarf.debug_info.header_from_offset(start),
        UnitSectionOffset::DebugTypesOffset(start) => {
            let mut rest = *dwarf.debug_types.reader();
            rest.skip(start.0)?;
            DebugTypes::from(rest).units().next()?.ok_or(gimli::Error::OffsetOutOfBounds)
        }
    }
}

fn is_class(tag: DwTag) -> bool {
    matches!(tag, dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
}

/// A parsed unit holds its abbreviations and its list of files, so it comes with a loan for those.
fn parse_unit<'a>(
    dwarf: &Dwarf<'a>,
    header: Header<'a>,
) -> gimli::Result<(gimli::Unit<Metered<'a>>, Loan<'a>)> {
    const MAX_READS: u64 = 1 << 18;
    let Store { reads, bytes, abbreviations, .. } = dwarf.debug_info.reader().store;
    let table = abbreviations.of(dwarf, &header)?;
    let parse = || gimli::Unit::new_with_abbreviations(dwarf, header, table.parsed);
    let unit = reads.at_most(MAX_READS, parse)?;
    let lists = unit
        .line_program
        .as_ref()
        .map(|it| it.header())
        .map_or(0, |it| size_of_val(it.file_names()) + size_of_val(it.include_directories()));
    Ok((unit, bytes.lend(table.len * size_of::<gimli::Abbreviation>() + lists)?))
}
