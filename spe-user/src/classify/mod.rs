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

use crate::model::{Class, Events, Fields, Operation, Record, Sample};

/// A direct-mapped cache of one [`Model`]'s cases.
pub struct Classifier {
    model: Model,
    slots: Box<[Slot; SLOTS]>,
}

const SLOTS: usize = 2048;

#[derive(Clone, Copy)]
struct Slot {
    case: Case,
    class: Class,
    count: u64,
}

/// The parts of a record that its class and its c2c counters depend on, packed into a word.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Case(u64);

impl Case {
    /// The cache and TLB events: bits 2, 3, 5, 8 to 10, and 19 to 23.
    const EVENTS: u64 = 0x00f8_072c;
    /// The bits of a subclass that tell a load, a store and an atomic apart.
    const SUBCLASS: u8 = 0b1110_0111;
    const FIELDS: Fields = Fields::SOURCE.union(Fields::VA);

    #[inline]
    fn of(record: &Record) -> Self {
        let has_address = record.va << 8 != 0;
        let ([low, high], Operation { class, subclass }) =
            (record.source.to_le_bytes(), record.operation);
        let kind = u32::from_le_bytes([low, high, class, subclass])
            & u32::from_le_bytes([!0, !0, !0, Self::SUBCLASS]);
        let present = u64::from((record.present & Self::FIELDS).bits());
        Self(
            record.events.bits() & Self::EVENTS
                | u64::from(has_address)
                | present << 24
                | u64::from(kind) << 32,
        )
    }

    /// A record of this case.
    fn example(self) -> Record {
        let [.., present, _, _, class, subclass] = self.0.to_le_bytes();
        Record {
            events: Events::from_bits_retain(self.0 & Self::EVENTS),
            operation: Operation { class, subclass },
            va: self.0 & 1,
            present: Fields::from_bits_retain(present),
            source: (self.0 >> 32) as u16,
            ..Record::default()
        }
    }

    #[inline]
    fn slot(self) -> usize {
        (self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2())) as usize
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

    /// Gives each sample its class, and counts it in `c2c` by the next
    /// [`Classifier::drain_into`] at the latest.
    #[inline(never)]
    pub fn classify(&mut self, samples: &mut [Sample], c2c: &mut C2c) {
        let slots = &mut *self.slots;
        for sample in samples {
            let case = Case::of(&sample.record);
            let slot = &mut slots[case.slot()];
            if slot.case != case {
                slot.replace(case, self.model, c2c);
            }
            slot.count += 1;
            sample.class = slot.class;
        }
    }

    pub fn drain_into(&mut self, c2c: &mut C2c) {
        for slot in self.slots.iter_mut() {
            slot.drain_into(self.model, c2c);
        }
    }
}

impl Slot {
    #[cold]
    fn replace(&mut self, case: Case, model: Model, c2c: &mut C2c) {
        self.drain_into(model, c2c);
        (self.case, self.class) = (case, model.classify(&case.example()).0);
    }

    fn drain_into(&mut self, model: Model, c2c: &mut C2c) {
        if self.count > 0 {
            let record = self.case.example();
            c2c.add(model.classify(&record).1, record.va != 0, std::mem::take(&mut self.count));
        }
    }
}
