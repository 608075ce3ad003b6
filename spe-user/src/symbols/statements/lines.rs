//! A unit's table of source lines.

use std::ffi::OsString;
use std::num::NonZero;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use gimli::{AttributeValue, FileEntry, LineInstruction, LineProgramHeader, LineRow};

use super::sought::Sought;
use crate::symbols::dwarf::Unit;
use crate::symbols::store::Metered;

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

/// One that ignores the files which it defines as it runs. No compiler does that, and gimli's own
/// would keep any number of them.
struct Program<'u, 'a>(&'u LineProgramHeader<Metered<'a>>);

impl<'a> gimli::LineProgram<Metered<'a>> for Program<'_, 'a> {
    fn header(&self) -> &LineProgramHeader<Metered<'a>> {
        self.0
    }

    fn add_file(&mut self, _: FileEntry<Metered<'a>>) {}
}

/// Where each instruction is.
pub fn of(unit: &Unit<'_>, sought: &Sought) -> gimli::Result<Vec<Option<Location>>> {
    let (mut found, mut missing) = (vec![None; sought.len()], sought.len());
    let Some(header) = unit.parsed.line_program.as_ref().map(|it| it.header()) else {
        return Ok(found);
    };
    let (mut instructions, mut row) = (header.instructions(), LineRow::new(header));
    let (mut last, mut is_discarded) = (None, false);
    while missing > 0
        && let Some(instruction) = instructions.next_instruction(header)?
    {
        let is_complete = row.execute(instruction, &mut Program(header))?;
        // At the other addresses that linkers give to discarded code, gimli's rows are empty.
        if let LineInstruction::SetAddress(address) = instruction {
            is_discarded = address == 0;
        }
        if !is_complete {
            continue;
        }
        let end = row.address();
        let location = Location::new(row.file_index(), row.line().map(NonZero::get));
        if !is_discarded && let Some((begin, location)) = last.replace((end, location)) {
            let covered = sought.within(gimli::Range { begin, end }, &unit.store().reads)?;
            for place in found[covered].iter_mut().filter(|place| place.is_none()) {
                *place = Some(location);
                missing -= 1;
            }
        }
        last.take_if(|_| row.end_sequence());
        row.reset(header);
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
