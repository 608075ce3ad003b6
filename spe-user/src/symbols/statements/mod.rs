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
use super::{Code, Fault, text, toolchain};
use claims::Claims;
use lines::Location;
use sought::Sought;

/// Adds lines to `code`, and improves on the functions that the symbol table gave.
pub fn name(units: &mut Units<'_>, code: &mut BTreeMap<u64, Code>) -> Result<(), Fault> {
    let (mut sought, mut claims) = (Sought::from_iter(code.keys().copied()), Claims::of(units));
    while let Some((unit, claimed)) = claims.next(units, &sought)? {
        let entries = units.complete(&unit)?;
        let (scopes, rows) = (scopes::around(&entries, &claimed)?, lines::of(&unit, &claimed)?);
        for ((pc, scopes), row) in claimed.iter().zip(scopes).zip(rows) {
            if scopes.is_empty() && row.is_none() {
                continue;
            }
            // Each function is at the place where it calls the next, and the last at the row.
            let inwards = scopes.iter().skip(1).map(|scope| scope.call).chain([row]);
            let function = |depth| {
                let scope: &scopes::Scope = scopes.get(depth)?;
                Some(Entry::new(units, entries.clone(), scope.offset))
            };
            let frames: Vec<_> = inwards.enumerate().map(|(at, it)| (function(at), it)).collect();
            describe(&unit, &frames, code.entry(pc).or_default())?;
            sought.remove(pc);
        }
    }
    Ok(())
}

/// Of the inlined calls, takes the innermost that the program's authors wrote: every `fetch_add` is
/// on the same line of the standard library.
fn describe(
    unit: &Unit<'_>,
    frames: &[(Option<Entry<'_, '_>>, Option<Location>)],
    code: &mut Code,
) -> gimli::Result<()> {
    for (function, location) in frames.iter().rev() {
        // The symbol may have more scope, but then inlined copies would pass for other statements.
        if let Some(name) = function.as_ref().and_then(Entry::linkage_name) {
            code.function = Some(text::symbol(&name));
        }
        let Some(Location { file, line }) = *location else { continue };
        let Some(file) = lines::path(unit, file)? else { continue };
        (code.file, code.line) = (Some(path_name(&file)), line);
        if line.is_some() && !toolchain::is_standard(&file, code.function.as_deref()) {
            break;
        }
    }
    Ok(())
}

/// The end of a long path says more than its start.
fn path_name(path: &str) -> Arc<str> {
    text::name(&path.as_bytes()[path.len().saturating_sub(text::MAX_NAME)..])
}
