//! What one look-up holds of a binary and its companions, within one set of budgets for them all.
//!
//! A server's DWARF has hundreds of megabytes, so sections are read a page at a time, and only the
//! latest pages are kept. They are not mapped, since a workload could truncate a mapped file and kill
//! us with SIGBUS.

mod inflate;
mod marks;
mod packed;
mod reader;
mod section;
#[cfg(test)]
mod tests;
mod text;
mod unpack;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use typed_arena::Arena;

use crate::model::Recent;

pub use marks::Marks;
pub use reader::{Metered, Position};
pub use section::{Extent, Origin};
pub use text::Text;

use super::Fault;
use super::budget::{Budget, Limits};
use super::dwarf::Tables;
use section::Section;

const PAGE: usize = 16 << 10;
/// At least so many are kept, and at most twice that.
const PAGES: usize = 128;

type Page = Rc<Vec<u8>>;

pub struct Store {
    sections: Arena<Section>,
    pages: RefCell<Recent<Position, Option<Page>, PAGES>>,
    pub marks: RefCell<Marks>,
    pub abbreviations: Tables,
    pub bytes: Budget,
    pub reads: Budget,
    loads: Budget,
    limits: Limits,
    /// Whether a page could not be loaded.
    is_damaged: Cell<bool>,
}

impl Store {
    pub fn new(limits: Limits) -> Self {
        let [bytes, reads, loads] =
            [limits.bytes, limits.unit_reads, limits.loads].map(Budget::new);
        let (sections, pages, marks, abbreviations, is_damaged) = Default::default();
        Self { sections, pages, marks, abbreviations, bytes, reads, loads, limits, is_damaged }
    }

    pub fn add(&self, origin: Origin) -> Metered<'_> {
        Metered::new(self, self.sections.alloc(Section::new(self.sections.len(), origin)))
    }

    /// Gives a step of the look-up its own time, whatever the last one took. It fails if a page did,
    /// even where `work` has passed over that.
    pub fn step(&self, reads: u64, work: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
        self.reads.refill(reads);
        self.loads.refill(self.limits.loads);
        self.is_damaged.set(false);
        let outcome = work();
        self.explain(if self.is_damaged.get() { Err(Fault::BadDwarf) } else { outcome })
    }

    /// Counts the memory of one `T`.
    pub fn charge<T>(&self) -> Result<(), Fault> {
        self.bytes.spend(size_of::<T>() as u64).ok_or(Fault::TooLarge)
    }

    /// Blames an exhausted budget, which the parsers take for damage or pass over.
    pub fn explain<T>(&self, outcome: Result<T, impl Into<Fault>>) -> Result<T, Fault> {
        match [&self.bytes, &self.reads, &self.loads].into_iter().any(Budget::ran_out) {
            true => Err(Fault::TooLarge),
            false => outcome.map_err(Into::into),
        }
    }

    /// The page that begins at `start`, which `load` is asked for unless it was kept.
    fn page(&self, start: Position, load: impl FnOnce() -> Option<Vec<u8>>) -> Option<Page> {
        let mut pages = self.pages.borrow_mut();
        let kept = pages.entry(start);
        *kept = kept.take().or_else(|| load().map(Page::new));
        self.is_damaged.update(|was| was || kept.is_none());
        kept.clone()
    }
}
