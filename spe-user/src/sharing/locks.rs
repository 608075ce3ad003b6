//! The fields that travel with a contended lock.
//!
//! Whoever takes a lock also reads its constants, such as a pthread mutex's kind, and then those
//! that it guards. They look falsely shared, and so does the index that only a Go channel's sender
//! moves. But no padding goes inside a lock, and their user has to fetch the line anyway.

use std::collections::BTreeMap;

use super::geometry::Bytes;
use super::instruction::{Instruction, Instructions, Width};
use super::line::{Access, Line, Party};

/// A line's fields, by how threads use them. Some are in no class.
#[derive(Clone, Copy)]
pub struct Classes {
    pub shared: Bytes,
    pub constant: Bytes,
    pub private: Bytes,
}

/// How a lock's fields lie after its atomic word. That gives it away where its code is unknown.
struct Shape {
    /// A 4-byte field, and the constant just after it.
    field: u8,
    constant: u8,
    /// The word, and all that may look kept apart from it.
    parts: &'static [u8],
}

/// glibc's mutex, by its count of users and its kind, and its rwlock, by its writer and whether
/// processes share it.
const SHAPES: [Shape; 2] = [
    Shape { field: 12, constant: 16, parts: &[0, 12, 16] },
    Shape { field: 24, constant: 28, parts: &[0, 24, 28, 48] },
];

#[derive(Clone, Copy)]
pub struct Locks<'a> {
    pub line: &'a Line,
    pub instructions: &'a Instructions,
}

impl<'a> Locks<'a> {
    /// The fields that are not shared, but that padding would gain little for.
    pub fn passengers(self, classes @ Classes { shared, constant, .. }: Classes) -> Bytes {
        if shared.is_empty() {
            return Bytes::default();
        }
        let in_library = self.starts(|_, it| it.is_locking) | self.in_glibc_shape(classes);
        if (in_library & shared).is_empty() && !self.has_rust_lock(classes) {
            return Bytes::default();
        }
        let parts = match self.has_private_twin(classes) {
            true => Bytes::default(),
            false => in_library.without(shared),
        };
        let is_shared = |access: &Access| !(access.starts & shared).is_empty();
        let parts = parts.iter().filter(|&part| self.keeps_step(part, 2, is_shared));

        // No field is written more than the futex: twice each time that the lock is taken.
        let writes =
            |&at: &u8| self.line.parties.iter().map(|it| samples(it, writes_to(at))).sum::<u64>();
        let futex = shared.iter().max_by_key(writes).unwrap_or_default();
        let guarded = constant.iter().filter(|&field| self.keeps_step(field, 1, writes_to(futex)));
        parts.chain(guarded).collect()
    }

    /// The fields of each shared lock that is laid out as one of glibc's.
    fn in_glibc_shape(self, Classes { shared, constant, private }: Classes) -> Bytes {
        let atomics = self.line.accesses().filter(|(_, access)| access.form.is_atomic());
        let words: Bytes = atomics.flat_map(|(_, access)| access.starts.iter()).collect();
        let common = self.line.starts().without(private);
        let mut found = Bytes::default();
        for word in (words & shared).iter().filter(|word| word % 8 == 0) {
            let among = |fields: Bytes, by: u8| fields.iter().find(|&offset| offset == word + by);
            let fits = |shape: &&Shape| {
                // A mutex's kind is read four times for every two writes.
                let is_in_step = |field| self.keeps_step(field, 3, writes_to(word));
                among(common, shape.field)
                    .and(among(constant, shape.constant))
                    .is_some_and(is_in_step)
            };
            let parts = SHAPES.iter().filter(fits).flat_map(|shape| shape.parts);
            found |= parts.filter_map(|&by| among(common, by)).collect();
        }
        found
    }

    /// Rust's `Mutex` and `RwLock` are inlined, and so can only be told by their shape.
    fn has_rust_lock(self, Classes { shared, constant, .. }: Classes) -> bool {
        const TO_POISON_FLAG: [u8; 2] = [4, 8];
        let words =
            self.starts(|access, it| access.form.is_atomic() && it.width == Some(Width::Bytes(4)));
        let flags = constant & self.starts(|_, it| it.width == Some(Width::Bytes(1)));
        (words & shared).iter().any(|futex| {
            flags.after(futex).iter().any(|flag| {
                TO_POISON_FLAG.contains(&(flag - futex))
                    && self.keeps_step(flag, 1, writes_to(futex))
            })
        })
    }

    /// Whether the code that works on a shared lock also works on one thread's own.
    fn has_private_twin(self, Classes { shared, private, .. }: Classes) -> bool {
        let mut by_code = BTreeMap::<u64, Bytes>::new();
        for (access, _) in self.measured().filter(|(_, it)| it.is_locking) {
            *by_code.entry(access.pc).or_default() |= access.starts;
        }
        by_code
            .values()
            .any(|&starts| !(starts & shared).is_empty() && !(starts & private).is_empty())
    }

    /// Whether the threads that use a field do so at most `times` for each of their other accesses
    /// that `is_lead`. A thread's first sample is what picked it, and so says nothing.
    fn keeps_step(self, field: u8, times: u64, is_lead: impl Fn(&Access) -> bool) -> bool {
        let (mut uses, mut leads) = (0, 0);
        for party in &self.line.parties {
            if let Some(further) = samples(party, |it| it.starts.contains(field)).checked_sub(1) {
                uses += further;
                leads += samples(party, &is_lead);
            }
        }
        uses <= times * leads
    }

    fn starts(self, is_wanted: fn(&Access, Instruction) -> bool) -> Bytes {
        let wanted = self.measured().filter(|&(access, it)| is_wanted(access, it));
        wanted.fold(Bytes::default(), |starts, (access, _)| starts | access.starts)
    }

    fn measured(self) -> impl Iterator<Item = (&'a Access, Instruction)> {
        let Self { line, instructions } = self;
        line.accesses().filter_map(|(party, it)| Some((it, *instructions.get(&party.code(it))?)))
    }
}

fn writes_to(field: u8) -> impl Fn(&Access) -> bool {
    move |access| access.form.writes() && access.starts.contains(field)
}

fn samples(party: &Party, is_wanted: impl Fn(&Access) -> bool) -> u64 {
    party.accesses.iter().filter(|it| is_wanted(it)).map(|it| it.tally.total().samples).sum()
}
