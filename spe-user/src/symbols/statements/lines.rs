//! A unit's table of source lines.

use std::ffi::OsString;
use std::num::NonZero;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::sought::Sought;
use crate::symbols::dwarf::Unit;

/// A program can define files as it runs, and gimli keeps each. These two bound that.
const MAX_FILES: usize = 1 << 16;
const MAX_ROW_READS: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct Location {
    /// An index into the unit's files.
    pub file: u64,
    pub line: Option<u32>,
}

impl Location {
    /// Line 0 is for code that belongs to none.
    pub fn new(file: u64, line: Option<u64>) -> Self {
        Self { file, line: line.and_then(|it| it.try_into().ok()).filter(|&it| it > 0) }
    }
}

/// Where each instruction is.
pub fn of(unit: &Unit<'_>, sought: &Sought) -> gimli::Result<Vec<Option<Location>>> {
    let (mut found, mut missing) = (vec![None; sought.len()], sought.len());
    let Some(program) = unit.parsed.line_program.clone() else { return Ok(found) };
    let (mut rows, reads) = (program.rows(), &unit.store().reads);
    // Where this sequence of rows began, and its last row.
    let (mut first, mut last) = (None, None);
    while missing > 0
        && let Some((header, row)) = reads.at_most(MAX_ROW_READS, || rows.next_row())?
    {
        if header.file_names().len() > MAX_FILES {
            return Err(reads.exhaust());
        }
        let (end, is_discarded) = (row.address(), *first.get_or_insert(row.address()) == 0);
        let location = Location::new(row.file_index(), row.line().map(NonZero::get));
        if let Some((begin, location)) = last.replace((end, location)).filter(|_| !is_discarded) {
            let covered = &mut found[sought.within(gimli::Range { begin, end }, reads)?];
            for place in covered.iter_mut().filter(|place| place.is_none()) {
                *place = Some(location);
                missing -= 1;
            }
        }
        if row.end_sequence() {
            (first, last) = (None, None);
        }
    }
    Ok(found)
}

/// The path of one of the unit's files.
pub fn path(Unit { dwarf, parsed, .. }: &Unit<'_>, index: u64) -> gimli::Result<Option<String>> {
    let Some(header) = parsed.line_program.as_ref().map(|it| it.header()) else { return Ok(None) };
    let Some(file) = header.file(index) else { return Ok(None) };
    // Folder 0 is where the unit was built.
    let folder = file.directory(header).filter(|_| file.directory_index() > 0);
    let parts =
        folder.into_iter().chain([file.path_name()]).map(|it| dwarf.attr_string(parsed, it));
    let parts = parsed.comp_dir.map(Ok).into_iter().chain(parts);
    let path: PathBuf =
        parts.map(|part| part?.text().map(OsString::from_vec)).collect::<gimli::Result<_>>()?;
    Ok(Some(path.to_string_lossy().into()))
}
