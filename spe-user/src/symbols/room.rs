//! How many binaries may be open, and as many live processes.

use rustix::process::{Resource, getrlimit};

/// A process holds its root and its perf map. A binary holds itself, its debug file, and during a
/// look-up the root of a process that may have given way.
const DESCRIPTORS_EACH: u64 = 5;
/// It fits the usual limit of 1,024 descriptors.
pub const USUAL: usize = 192;
const FEW: usize = 128;
/// So few pass for files that are being read, which the agent has descriptors to spare for.
const LEAST: usize = 4;
const MOST: usize = 2048;

/// Leaves the `reserved` descriptors alone. It goes by the hard limit, to which the sampler raises the
/// soft one.
pub fn beside(reserved: u64) -> usize {
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let room = within(limit, reserved);
    if room < FEW {
        tracing::warn!(binaries = room, "few descriptors are left for symbols; raise `ulimit -n`");
    }
    room
}

fn within(limit: u64, reserved: u64) -> usize {
    let left = limit.saturating_sub(reserved) / DESCRIPTORS_EACH;
    ((limit / 16) as usize).clamp(USUAL, MOST).min(left as usize).max(LEAST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_get_only_the_descriptors_that_sampling_leaves() {
        for (limit, reserved, room) in [
            (1024, 0, 192),
            (1024, 144, 176),
            (1024, 896, 25),
            (1024, 1024, 4),
            (1024, 3200, 4),
            (4096, 896, 256),
            (4096, 3200, 179),
            (65_536, 3200, 2048),
            (u64::MAX, 3200, 2048),
        ] {
            assert_eq!(within(limit, reserved), room, "{reserved} of {limit}");
        }
    }
}
