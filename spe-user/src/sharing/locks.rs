//! The constants inside a lock.
//!
//! Whoever takes a lock also reads its settings: a pthread mutex's kind, a Rust one's poison flag.
//! Nobody writes those, so they look falsely shared. But no padding goes inside a lock, and their
//! reader is about to take the line anyway.

use super::geometry::Bytes;
use super::instruction::{Instruction, Instructions, Width};
use super::line::{Access, Line, Party};

/// The size of the word that a lock spins and sleeps on.
const FUTEX: u8 = 4;
/// From that word to the poison flag, in Rust's `Mutex` and `RwLock`.
const POISON_OFFSETS: [u8; 2] = [4, 8];

/// The offsets at which a lock may have a setting.
pub fn fields(line: &Line, instructions: &Instructions) -> Bytes {
    let starts = |is_wanted: &dyn Fn(&Access, Instruction) -> bool| -> Bytes {
        let wanted = line.accesses().filter(|&(party, access)| {
            is_wanted(access, instructions.get(&party.code(access)).copied().unwrap_or_default())
        });
        wanted.flat_map(|(_, access)| access.starts.iter()).collect()
    };
    let written = starts(&|access, _| access.form.writes());
    let Some(first_written) = written.first() else { return Bytes::default() };

    // The far end of a lock can spill into a line that others write, and padding does help that.
    // Only musl has a setting ahead of the futex.
    let in_c = starts(&|_, it| it.is_locking);
    let in_c = in_c.iter().filter(|at| first_written <= at + FUTEX);

    // Rust's locks are inlined, and so can only be told by their shape.
    let futexes =
        starts(&|access, it| access.form.is_atomic() && it.width == Some(Width::Bytes(FUTEX)));
    let flags = starts(&|_, it| it.width == Some(Width::Bytes(1)));
    let in_rust = flags.iter().filter(|&flag| {
        let before = POISON_OFFSETS.into_iter().filter_map(|offset| flag.checked_sub(offset));
        before.filter(|&at| futexes.contains(at)).any(|at| is_read_on_locking(line, flag, at))
    });
    in_c.chain(in_rust).collect()
}

/// A poison flag is read by the lock's users, once for every two or more atomics on its futex.
fn is_read_on_locking(line: &Line, flag: u8, futex: u8) -> bool {
    let (mut atomics, mut reads, mut reads_of_users) = (0, 0, 0);
    for party in &line.parties {
        let (locked, read) = (samples(party, futex, true), samples(party, flag, false));
        atomics += locked;
        reads += read;
        reads_of_users += if locked > 0 { read } else { 0 };
    }
    reads <= atomics && 2 * reads_of_users > reads
}

fn samples(party: &Party, offset: u8, is_atomic: bool) -> u64 {
    let accesses = party.accesses.iter().filter(|access| access.form.is_atomic() == is_atomic);
    accesses.filter(|it| it.starts.contains(offset)).map(|it| it.tally.total().samples).sum()
}
