//! A unit's table of source lines.

use std::ffi::OsString;
use std::num::NonZero;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use gimli::AttributeValue;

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
pub fn path(unit: &Unit<'_>, index: u64) -> gimli::Result<Option<String>> {
    let Some(program) = &unit.parsed.line_program else { return Ok(None) };
    let Some(file) = program.header().file(index) else { return Ok(None) };
    // Folder 0 is where the unit was built.
    let folder = file.directory(program.header()).filter(|_| file.directory_index() > 0);
    let built_in = unit.parsed.comp_dir.map(AttributeValue::String);
    let mut path = PathBuf::new();
    for part in [built_in, folder, Some(file.path_name())].into_iter().flatten() {
        path.push(OsString::from_vec(unit.text(part)?.read()?));
    }
    Ok(Some(path.to_string_lossy().into()))
}
