//! Which units have the instructions.
//!
//! GCC and rustc index that in `.debug_aranges`. Clang and Go do not, so each of their units has to be
//! asked. Several may claim an inline function, of which the linker has kept the first one's copy.

use std::collections::BTreeSet;
use std::iter;
use std::rc::Rc;

use gimli::ArangeHeaderIter;

use super::scopes::Attributes;
use super::sought::Sought;
use crate::symbols::dwarf::{Unit, UnitId, Units};
use crate::symbols::store::Metered;

pub struct Claims<'a> {
    index: ArangeHeaderIter<Metered<'a>>,
    unlisted: BTreeSet<UnitId>,
}

impl<'a> Claims<'a> {
    pub fn of(units: &Units<'a>) -> Self {
        Self { index: units.main().debug_aranges.headers(), unlisted: units.with_code().collect() }
    }

    /// The next unit that claims some of the instructions, and those.
    pub fn next(
        &mut self,
        units: &Units<'a>,
        sought: &Sought,
    ) -> gimli::Result<Option<(Rc<Unit<'a>>, Sought)>> {
        if sought.len() == 0 {
            return Ok(None);
        }
        let reads = &units.store().reads;
        while let Some(set) = self.index.next()? {
            // rustc lists variables too, and some of their ranges overflow.
            let mut entries = set.entries();
            let entries = iter::from_fn(|| entries.next().transpose()).flatten();
            let mut ranges = entries.map(|entry| Ok(entry.range())).peekable();
            let id = UnitId::in_main(set.debug_info_offset());
            if ranges.peek().is_some() {
                self.unlisted.remove(&id);
            }
            let claimed = sought.among(ranges, reads)?;
            if claimed.len() > 0 {
                return Ok(Some((units.parse(id)?, claimed)));
            }
        }
        while let Some(id) = self.unlisted.pop_first() {
            let Ok(unit) = units.parse(id) else { continue };
            let mut entries = unit.parsed.entries_raw(None)?;
            let Some(root) = entries.read_abbreviation()? else { continue };
            let claimed =
                sought.among(Attributes::read(&unit, root, &mut entries)?.ranges(), reads)?;
            if claimed.len() > 0 {
                return Ok(Some((unit, claimed)));
            }
        }
        Ok(None)
    }
}
