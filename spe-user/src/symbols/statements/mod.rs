//! Finds the function and the source line of an instruction in DWARF.
//!
//! addr2line would keep a table of every unit, and all rows of each that it is asked about. Here a
//! unit is read once for all of its instructions, and only what concerns them is kept.

mod claims;
mod lines;
mod scopes;
mod sought;

use std::collections::BTreeMap;
use std::rc::Rc;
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
pub fn name(
    units: &mut Units<'_>,
    code: &mut BTreeMap<u64, Code>,
    reads: u64,
) -> Result<(), Fault> {
    let (store, mut found) = (units.store(), Vec::new());
    let searched =
        store.step(reads, || Ok(search(units, code.keys().copied().collect(), &mut found)?));
    // Names lie all over their section, and going back in a compressed one takes long.
    found.sort_by_key(|(_, statement)| statement.function.map(Text::position));
    let named = store.step((found.len() * Text::MAX_LEN) as u64, || {
        for (pc, Statement { function, file, line }) in found {
            let Ok(name) = function.map(Text::read).transpose() else { continue };
            let code = code.entry(pc).or_default();
            // The symbol may have more scope, but then inlined copies would pass for other statements.
            code.function = name.map(|name| text::symbol(&name)).or(code.function.take());
            (code.file, code.line) = (file, line);
        }
        Ok(())
    });
    searched.and(named)
}

/// A damaged unit is passed over, and blamed if an instruction is not found elsewhere.
fn search<'a>(
    units: &mut Units<'a>,
    mut sought: Sought,
    found: &mut Vec<(u64, Statement<'a>)>,
) -> gimli::Result<()> {
    let (mut claims, mut outcome) = (Claims::of(units), Ok(()));
    while !sought.is_empty() {
        let Some(claim) = claims.next(units, &sought) else { return outcome };
        match claim.and_then(|(unit, claimed)| statements_of(&unit, &claimed, units)) {
            Ok(statements) => {
                statements.iter().for_each(|&(pc, _)| sought.remove(pc));
                found.extend(statements);
            }
            Err(error) => outcome = Err(error),
        }
    }
    Ok(())
}

/// For those instructions that it turns out to have.
fn statements_of<'a>(
    unit: &Rc<Unit<'a>>,
    claimed: &Sought,
    units: &mut Units<'a>,
) -> gimli::Result<Vec<(u64, Statement<'a>)>> {
    let (entries, mut found) = (units.complete(unit)?, Vec::new());
    let (scopes, rows) = (scopes::around(&entries, claimed)?, lines::of(unit, claimed)?);
    for ((pc, scopes), row) in claimed.iter().zip(scopes).zip(rows) {
        if scopes.is_empty() && row.is_none() {
            continue;
        }
        // Each function is at the place where it calls the next, and the last at the row.
        let locations = scopes.iter().skip(1).map(|scope| scope.call).chain([row]);
        let mut functions = scopes.iter().map(|it| Entry::new(units, entries.clone(), it.offset));
        let frames = locations.map(|location| Frame { function: functions.next(), location });
        found.push((pc, statement(unit, &Vec::from_iter(frames))?));
    }
    Ok(found)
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
