//! The inner parts of a lock.
//!
//! Whoever takes a lock also reads its constants: a pthread mutex's kind, a Rust one's poison
//! flag. Those look falsely shared, and so does the index that only a Go channel's sender moves.
//! But no padding goes inside a lock, and their user is about to take the line anyway.

use super::geometry::Bytes;
use super::instruction::{Instruction, Instructions, Width};
use super::line::{Access, Line};
use super::timeline::{Step, Timeline};

/// From the 4-byte futex to the poison flag, in Rust's `Mutex` and `RwLock`.
const POISON_OFFSETS: [u8; 2] = [4, 8];
/// With fewer steps, a thread may miss the lock's shared fields by chance.
const TELLING_STEPS: u32 = 12;

/// The offsets on a line that belong to locks.
#[derive(Clone, Copy)]
pub struct Locks(Bytes);

impl Locks {
    pub fn of(line: &Line, instructions: &Instructions) -> Self {
        let starts = |is_wanted: fn(&Access, Instruction) -> bool| {
            let wanted = line.accesses().filter(|&(party, access)| {
                instructions.get(&party.code(access)).is_some_and(|&it| is_wanted(access, it))
            });
            wanted.fold(Bytes::default(), |starts, (_, access)| starts | access.starts)
        };
        let samples = |offset: u8, is_atomic: bool| -> u64 {
            let accesses = line.accesses().map(|(_, access)| access);
            let wanted = accesses
                .filter(|it| it.starts.contains(offset) && it.form.is_atomic() == is_atomic);
            wanted.map(|it| it.tally.total().samples).sum()
        };
        let mut offsets = starts(|_, it| it.is_locking);

        // Rust's locks are inlined, and so can only be told by their shape. The flag is read once
        // for every two or more atomics.
        let futexes =
            starts(|access, it| access.form.is_atomic() && it.width == Some(Width::Bytes(4)));
        let flags = starts(|access, it| !access.form.writes() && it.width == Some(Width::Bytes(1)));
        for futex in futexes.iter() {
            for flag in flags.after(futex).iter() {
                if POISON_OFFSETS.contains(&(flag - futex))
                    && samples(flag, false) <= samples(futex, true)
                {
                    offsets |= Bytes::at(futex) | Bytes::at(flag);
                }
            }
        }
        Self(offsets)
    }

    /// The fields that are not `shared`, but belong to a lock that is. A field that other threads
    /// use is of another lock, or of one that has spilled into this line.
    pub fn inner_parts(self, timeline: &Timeline, shared: Bytes) -> Bytes {
        let contended = self.0 & shared;
        if contended.is_empty() {
            return contended;
        }
        let mut actors = vec![(0, false); timeline.actors];
        for step in &timeline.steps {
            let (steps, contends) = &mut actors[usize::from(step.actor)];
            *steps += 1;
            *contends |= contended.contains(step.offset);
        }
        let is_outsider =
            |step: &&Step| matches!(actors[usize::from(step.actor)], (TELLING_STEPS.., false));
        let is_inner = |&offset: &u8| {
            let steps = timeline.steps.iter().filter(|step| step.offset == offset);
            2 * steps.clone().filter(is_outsider).count() <= steps.count()
        };
        self.0.without(shared).iter().filter(is_inner).collect()
    }
}
