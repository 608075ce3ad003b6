//! How many binaries may be open, and as many live processes.

use rustix::process::{Resource, getrlimit};

/// A binary holds its debug file too, and a process its root and its perf map.
const DESCRIPTORS_EACH: u64 = 4;
/// It fits the usual limit of 1,024 descriptors.
pub const USUAL: usize = 192;
/// So few pass for files that are being read, which the agent has descriptors to spare for.
const LEAST: usize = 4;
const MOST: usize = 2048;

/// Leaves the `reserved` descriptors alone. It goes by the hard limit, to which the sampler raises the
/// soft one.
pub fn beside(reserved: u64) -> usize {
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let room = within(limit, reserved);
    if room < USUAL {
        tracing::warn!(binaries = room, "few descriptors are left for symbols; raise `ulimit -n`");
    }
    room
}

/// A quarter of the descriptors, or the usual room, if that many are left.
fn within(limit: u64, reserved: u64) -> usize {
    let room = |descriptors: u64| (descriptors / DESCRIPTORS_EACH).min(MOST as u64) as usize;
    room(limit / 4).max(USUAL).min(room(limit.saturating_sub(reserved))).max(LEAST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_get_only_the_descriptors_that_sampling_leaves() {
        for (limit, reserved, room) in [
            (1024, 144, 192),
            (1024, 896, 32),
            (1024, 1024, 4),
            (1024, 3200, 4),
            (4096, 896, 256),
            (4096, 3200, 224),
            (65_536, 3200, 2048),
            (u64::MAX, 3200, 2048),
        ] {
            assert_eq!(within(limit, reserved), room, "{reserved} of {limit}");
        }
    }
}
