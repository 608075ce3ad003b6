//! Finds the function and the source line of an instruction in DWARF.
//!
//! addr2line would keep a table of every unit, and all rows of each that it is asked about. Here a
//! unit is read once for all of its instructions, and only what concerns them is kept.

mod claims;
mod lines;
mod scopes;
mod sought;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::dwarf::{Entry, Unit, Units};
use super::store::Text;
use super::{Code, Fault, text, toolchain};
use claims::Claims;
use lines::Location;
use sought::Sought;

/// A function, and the place in it that an instruction was compiled or inlined from.
struct Frame<'u, 'a> {
    function: Option<Entry<'u, 'a>>,
    location: Option<Location>,
}

#[derive(Default)]
struct Statement<'a> {
    function: Option<Text<'a>>,
    file: Option<Arc<str>>,
    line: Option<u32>,
}

/// Adds lines to `code`, and improves on the functions that the symbol table gave.
pub fn name(units: &mut Units<'_>, code: &mut BTreeMap<u64, Code>) -> Result<(), Fault> {
    let mut found = Vec::new();
    let outcome = search(units, Sought::from_iter(code.keys().copied()), &mut found);
    // Names lie all over their section, and going back in a compressed one takes long.
    found.sort_by_key(|(_, statement)| statement.function.map(Text::position));
    for (pc, Statement { function, file, line }) in found {
        let code = code.entry(pc).or_default();
        // The symbol may have more scope, but then inlined copies would pass for other statements.
        if let Some(name) = function {
            code.function = Some(text::symbol(&name.read()?));
        }
        (code.file, code.line) = (file, line);
    }
    Ok(outcome?)
}

fn search<'a>(
    units: &mut Units<'a>,
    mut sought: Sought,
    found: &mut Vec<(u64, Statement<'a>)>,
) -> gimli::Result<()> {
    let mut claims = Claims::of(units);
    while let Some((unit, claimed)) = claims.next(units, &sought)? {
        let entries = units.complete(&unit)?;
        let (scopes, rows) = (scopes::around(&entries, &claimed)?, lines::of(&unit, &claimed)?);
        for ((pc, scopes), row) in claimed.iter().zip(scopes).zip(rows) {
            if scopes.is_empty() && row.is_none() {
                continue;
            }
            // Each function is at the place where it calls the next, and the last at the row.
            let locations = scopes.iter().skip(1).map(|scope| scope.call).chain([row]);
            let mut functions =
                scopes.iter().map(|it| Entry::new(units, entries.clone(), it.offset));
            let frames = locations.map(|location| Frame { function: functions.next(), location });
            found.push((pc, statement(&unit, &Vec::from_iter(frames))?));
            sought.remove(pc);
        }
    }
    Ok(())
}

/// Of the inlined calls, takes the innermost that the program's authors wrote: every `fetch_add` is
/// on the same line of the standard library.
fn statement<'a>(unit: &Unit<'a>, frames: &[Frame<'_, 'a>]) -> gimli::Result<Statement<'a>> {
    let function = |depth| {
        frames[depth..].iter().find_map(|it: &Frame<'_, 'a>| it.function.as_ref()?.linkage_name())
    };
    let mut nearest = Statement::default();
    for (depth, frame) in frames.iter().enumerate().rev() {
        let Some(Location { file, line }) = frame.location else { continue };
        let Some(file) = lines::path(unit, file)? else { continue };
        (nearest.file, nearest.line) = (Some(path_name(&file)), line);
        let name = || Some(text::symbol(&function(depth)?.read().ok()?));
        if line.is_some() && !toolchain::is_standard(&file, name) {
            return Ok(Statement { function: function(depth), ..nearest });
        }
    }
    Ok(Statement { function: function(0), ..nearest })
}

/// The end of a long path says more than its start.
fn path_name(path: &str) -> Arc<str> {
    text::name(&path.as_bytes()[path.len().saturating_sub(text::MAX_NAME)..])
}
