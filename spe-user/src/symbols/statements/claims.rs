//! Which units have the instructions.
//!
//! GCC and rustc index that in `.debug_aranges`. Clang and Go do not, so each of their units has to be
//! asked. Several may claim an inline function, each for its own copy of the same source.

use std::collections::BTreeSet;
use std::iter;
use std::rc::Rc;

use gimli::{ArangeHeader, ArangeHeaderIter};

use super::scopes::Attributes;
use super::sought::{Sought, live};
use crate::symbols::dwarf::{Footprint, Unit, UnitId, Units};
use crate::symbols::store::Metered;

/// A unit, and those of the instructions that it claims.
type Claim<'a> = (Rc<Unit<'a>>, Sought);

pub struct Claims<'a> {
    index: ArangeHeaderIter<Metered<'a>>,
    unlisted: BTreeSet<UnitId>,
}

impl<'a> Claims<'a> {
    pub fn of(units: &Units<'a>) -> Self {
        Self { index: units.main().debug_aranges.headers(), unlisted: units.with_code().collect() }
    }

    /// It can go on after an error.
    pub fn next(
        &mut self,
        units: &mut Units<'a>,
        sought: &Sought,
    ) -> Option<gimli::Result<Claim<'a>>> {
        loop {
            let claim = match self.index.next().transpose() {
                Some(set) => set.and_then(|set| self.listed(&set, units, sought)),
                None => unlisted(self.unlisted.pop_first()?, units, sought),
            };
            if let Some(claim) = claim.transpose() {
                return Some(claim);
            }
        }
    }

    fn listed(
        &mut self,
        set: &ArangeHeader<Metered<'a>>,
        units: &Units<'a>,
        sought: &Sought,
    ) -> gimli::Result<Option<Claim<'a>>> {
        /// gimli recurses for each entry of zeros that it passes over.
        const MAX_ENTRY_READS: u64 = 1 << 10;
        let (mut entries, reads) = (set.entries(), &units.store().reads);
        let id = UnitId::in_main(set.debug_info_offset());
        let entries =
            iter::from_fn(|| reads.at_most(MAX_ENTRY_READS, || entries.next_raw()).transpose());
        // rustc lists variables too, and some of their ranges overflow.
        let range = |it: gimli::ArangeEntry| gimli::Range {
            begin: it.address(),
            end: it.address().saturating_add(it.length()),
        };
        let mut ranges = entries.map(|entry| entry.map(range)).peekable();
        if ranges.peek().is_some() {
            self.unlisted.remove(&id);
        }
        let claimed = sought.among(ranges, reads)?;
        (!claimed.is_empty()).then(|| Ok((units.parse(id)?, claimed))).transpose()
    }
}

fn unlisted<'a>(
    id: UnitId,
    units: &mut Units<'a>,
    sought: &Sought,
) -> gimli::Result<Option<Claim<'a>>> {
    if units.outline.code.get(&id).is_some_and(|it| !it.ranges().any(|it| sought.has_any(it))) {
        return Ok(None);
    }
    let (unit, mut footprint) = (units.parse(id)?, Footprint::new(units.store())?);
    let mut entries = unit.parsed.entries_raw(None)?;
    let Some(root) = entries.read_abbreviation()? else { return Ok(None) };
    let ranges = Attributes::read(&unit, root, &mut entries)?.ranges();
    let ranges = ranges.inspect(|range| range.iter().for_each(|&it| footprint.add(live(it))));
    let claimed = sought.among(ranges, &unit.store().reads)?;
    units.outline.code.insert(id, footprint);
    Ok((!claimed.is_empty()).then_some((unit, claimed)))
}
