//! Records to meaning: the level that served a load, and whether it was HITM.
//!
//! [`Model::classify`] holds the rules. A trace has few distinct cases, so [`Classifier`] applies
//! them once to each and then only counts.

mod c2c;
mod data_src;
mod model;
mod tables;
#[cfg(test)]
mod tests;

pub use c2c::C2c;
pub use model::Model;
pub use tables::{Encoding, model_name};

use std::mem::offset_of;

use crate::model::{Class, Events, Fields, Operation, Record, hash};

/// A direct-mapped cache of one [`Model`]'s cases.
pub struct Classifier {
    model: Model,
    slots: Box<[Slot; SLOTS]>,
}

const SLOTS: usize = 1024;

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Slot {
    case: Case,
    class: Class,
    count: u64,
}

/// The parts of a record that its class and its c2c counters depend on, packed into a word.
///
/// ```text
/// 63       41        40        39       32  31        16  15       0
/// | events |  | has an address |  | present |  | operation |  | source |
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
struct Case(u64);

impl Case {
    /// The cache and TLB events, and the partial predicate: bits 2, 3, 5, 8 to 10, 17, and 19 to 23.
    const EVENTS: u64 = 0x00fa_072c;
    /// The bits of a subclass that tell a load, a store and an atomic apart.
    const SUBCLASS: u8 = 0b1110_0111;
    const FIELDS: Fields = Fields::SOURCE.union(Fields::VA).union(Fields::TIMESTAMP);

    /// The [`Record::small_fields`] that matter end with the low byte of `present`.
    const SMALL_BITS: usize = Record::small_shift(offset_of!(Record, present) + 1);

    #[inline]
    fn of(record: &Record) -> Self {
        let wanted = Record {
            source: !0,
            operation: Operation { class: !0, subclass: Self::SUBCLASS },
            present: Self::FIELDS,
            ..Record::default()
        };
        let events = record.events().bits() & Self::EVENTS | u64::from(record.va << 8 != 0);
        Self(events << Self::SMALL_BITS | record.small_fields() & wanted.small_fields())
    }

    /// A record of this case.
    fn example(self) -> Record {
        let events = Events::from_bits_retain(self.0 >> Self::SMALL_BITS & Self::EVENTS);
        let mut record = Record { events, va: self.0 >> Self::SMALL_BITS & 1, ..Record::default() };
        record.set_small_fields(self.0 & !(!0 << Self::SMALL_BITS));
        record
    }
}

impl Classifier {
    pub fn new(model: Model) -> Self {
        let blank = Slot { case: Case::of(&Record::default()), class: Class::default(), count: 0 };
        Self { model, slots: vec![blank; SLOTS].try_into().ok().expect("the length is right") }
    }

    pub fn model(&self) -> Model {
        self.model
    }

    /// Returns a function that classifies a record, and counts it in `c2c` by the next
    /// [`Classifier::drain_into`] at the latest.
    #[inline]
    pub fn counting(&mut self, c2c: &mut C2c) -> impl FnMut(&Record) -> Class {
        let (slots, model) = (&mut *self.slots, &self.model);
        move |record| {
            let case = Case::of(record);
            let slot = &mut slots[hash::slot(case.0, SLOTS)];
            if slot.case != case {
                slot.replace(case, model, c2c);
            }
            slot.count += 1;
            slot.class
        }
    }

    /// Whether any of the cases that it has lately met would have shown contention.
    pub fn can_show_contention(&self) -> bool {
        self.slots.iter().any(|slot| self.model.can_show_contention(&slot.case.example()))
    }

    pub fn drain_into(&mut self, c2c: &mut C2c) {
        for slot in self.slots.iter_mut() {
            slot.drain_into(self.model, c2c);
        }
    }
}

impl Slot {
    #[cold]
    fn replace(&mut self, case: Case, model: &Model, c2c: &mut C2c) {
        self.drain_into(*model, c2c);
        (self.case, self.class) = (case, model.classify(&case.example()).0);
    }

    fn drain_into(&mut self, model: Model, c2c: &mut C2c) {
        if self.count > 0 {
            let record = self.case.example();
            c2c.add(model.classify(&record).1, record.va != 0, std::mem::take(&mut self.count));
        }
    }
}
