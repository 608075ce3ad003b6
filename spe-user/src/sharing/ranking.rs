//! Which lines give way in a full table.
//!
//! A line that every CPU uses takes the room of fifty others, and the kernel has any number of
//! lines. By contended loads alone, those would push out the lines of every container. So together
//! they have a claim to only half of the room. A container with many lines would do the same to one
//! that is a little colder, so a quarter goes to the best line of each.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::geometry::LineKey;
use super::judge::MIN_CONTENDED;
use super::line::Line;

/// Some twenty busy threads make a line this large.
const LARGE: usize = 16 << 10;
const VERDICT_BONUS: u64 = 4;

/// In the order in which they go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Cold,
    BeyondTheHalf,
    Ordinary,
    BestOfItsCgroup,
}

/// The keys of the lines, the first to go first, if there is `room` for so many bytes.
pub fn weakest_first<'a>(
    lines: impl Iterator<Item = (LineKey, &'a Line)>,
    room: usize,
) -> Vec<LineKey> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_cached_key(|&(key, line)| Reverse((worth(line), line.last_contended, key)));
    let (mut claimed, mut reserved, mut cgroups) = (0, 0, HashSet::new());
    let mut standing = |line: &Line| {
        let bytes = line.bytes();
        let is_capped = bytes >= LARGE || line.address.is_kernel();
        if !is_capped && reserved + bytes <= room / 4 && cgroups.insert(line.users().next()) {
            reserved += bytes;
            return Standing::BestOfItsCgroup;
        }
        if line.tally.total().contended < MIN_CONTENDED {
            return Standing::Cold;
        }
        claimed += if is_capped { bytes } else { 0 };
        if is_capped && claimed > room / 2 { Standing::BeyondTheHalf } else { Standing::Ordinary }
    };
    let mut ranked: Vec<_> = lines.into_iter().map(|(key, line)| (standing(line), key)).collect();
    ranked.reverse();
    ranked.sort_by_key(|&(standing, _)| standing);
    ranked.into_iter().map(|(_, key)| key).collect()
}

fn worth(line: &Line) -> u64 {
    line.tally.total().contended * if line.has_verdict() { VERDICT_BONUS } else { 1 }
}
