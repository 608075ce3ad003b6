//! The fields that travel with a contended lock.
//!
//! Whoever takes a lock also reads its constants, such as a pthread mutex's kind, and then those
//! that it guards. They look falsely shared, and so does the index that only a Go channel's sender
//! moves. But no padding goes inside a lock, and their user has to fetch the line anyway.

use std::collections::BTreeMap;

use super::geometry::Bytes;
use super::instruction::{Instruction, Instructions, Width};
use super::line::Line;
use super::party::{Access, Party};
use super::tally::Tally;

/// A line's fields, by how threads use them. Some are in no class.
#[derive(Clone, Copy)]
pub struct Classes {
    pub shared: Bytes,
    pub constant: Bytes,
    pub private: Bytes,
}

/// A line's contended locks.
#[derive(Clone, Copy, Default)]
pub struct Held {
    /// The shared fields that are theirs.
    pub fields: Bytes,
    /// The unshared fields that padding would gain little for.
    pub passengers: Bytes,
}

#[derive(Clone, Copy)]
pub struct Locks<'a> {
    pub line: &'a Line,
    pub instructions: &'a Instructions,
}

impl<'a> Locks<'a> {
    /// Empty unless a lock is among the shared fields.
    pub fn contended(self, classes @ Classes { shared, constant, .. }: Classes) -> Held {
        if shared.is_empty() {
            return Held::default();
        }
        let in_library = self.starts(|_, it| it.is_locking) | self.glibc_mutexes(classes);
        let fields = (in_library & shared) | self.rust_locks(classes);
        if fields.is_empty() {
            return Held::default();
        }
        let parts = match self.has_private_twin(classes) {
            true => Bytes::default(),
            false => in_library.without(shared),
        };
        let is_shared = |access: &Access| access.starts.overlaps(shared);
        let parts = parts.iter().filter(|&part| self.keeps_step(part, 2, is_shared));

        // No field is written more than the futex: twice each time that the lock is taken.
        let writes =
            |&at: &u8| self.line.parties.iter().map(|it| samples(it, writes_to(at))).sum::<u64>();
        let futex = shared.iter().max_by_key(writes).unwrap_or_default();
        let guarded = constant.iter().filter(|&field| self.keeps_step(field, 1, writes_to(futex)));
        Held { fields, passengers: parts.chain(guarded).collect() }
    }

    /// The constants, if their loads hardly ever have to fetch the line, as when the lock that guards
    /// them is in another one. They go together, since only the first that is read can miss.
    pub fn free_riders(self, Classes { shared, constant, .. }: Classes) -> Bytes {
        /// How many times less often than the line's loads do.
        const RARER: u64 = 8;
        if shared.is_empty() || constant.is_empty() {
            return Bytes::default();
        }
        let loads = |is_wanted: &dyn Fn(&Access) -> bool| -> Tally {
            let accesses = self.line.accesses().map(|(_, access)| access);
            accesses
                .filter(|it| it.form.is_load() && is_wanted(it))
                .map(|it| it.tally.total())
                .sum()
        };
        let (all, own) = (loads(&|_| true), loads(&|it| it.starts.overlaps(constant)));
        let expected = own.samples as f64 * all.contended as f64 / all.samples as f64;
        let ride_free = expected >= (RARER * own.contended.max(1)) as f64;
        if ride_free { constant } else { Bytes::default() }
    }

    /// The word and the kind of each shared mutex that has glibc's layout, which gives it away
    /// where its code is unknown. Locks that write only their word could be a count of references.
    fn glibc_mutexes(self, Classes { shared, constant, .. }: Classes) -> Bytes {
        const OWNER_AND_USERS: [u8; 2] = [8, 12];
        const KIND: u8 = 16;
        if constant.is_empty() || self.line.address.is_kernel() {
            return Bytes::default();
        }
        let written = |by_atomic: bool| -> Bytes {
            let accesses = self.line.accesses().map(|(_, access)| access);
            let writes = accesses.filter(|it| it.form.writes() && it.form.is_atomic() == by_atomic);
            writes.fold(Bytes::default(), |starts, access| starts | access.starts) & shared
        };
        let (words, stored) = (written(true), written(false));
        let is_mutex = |&word: &u8| {
            word % 8 == 0
                // Offsets wrap around at the end of the largest line.
                && constant.after(word).contains(word + KIND)
                && OWNER_AND_USERS.iter().all(|by| stored.contains(word + by))
                // The kind is read twice for each write.
                && self.keeps_step(word + KIND, 3, writes_to(word))
        };
        words.iter().filter(is_mutex).flat_map(|word| [word, word + KIND]).collect()
    }

    /// The words of Rust's `Mutex` and `RwLock`, which are inlined, and so can only be told by shape.
    fn rust_locks(self, Classes { shared, constant, .. }: Classes) -> Bytes {
        const TO_POISON_FLAG: [u8; 2] = [4, 8];
        let words =
            self.starts(|access, it| access.form.is_atomic() && it.width == Some(Width::Bytes(4)));
        let flags = constant & self.starts(|_, it| it.width == Some(Width::Bytes(1)));
        let is_lock = |&futex: &u8| {
            flags.after(futex).iter().any(|flag| {
                TO_POISON_FLAG.contains(&(flag - futex))
                    && self.keeps_step(flag, 1, writes_to(futex))
            })
        };
        (words & shared).iter().filter(is_lock).collect()
    }

    /// Whether the code that works on a shared lock also works on one thread's own.
    fn has_private_twin(self, Classes { shared, private, .. }: Classes) -> bool {
        let mut by_code = BTreeMap::<u64, Bytes>::new();
        for (access, _) in self.measured().filter(|(_, it)| it.is_locking) {
            *by_code.entry(access.pc).or_default() |= access.starts;
        }
        by_code.values().any(|&starts| starts.overlaps(shared) && starts.overlaps(private))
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
