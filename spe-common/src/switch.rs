//! What the eBPF programs send.

/// The most counting events that are read along with a [`Switch`].
pub const MAX_COUNTERS: u32 = 6;

/// What a switch takes of a ring on a cgroup v2 host: perf's header and time, and a [`Switch`]
/// with its size and padding. cgroup v1 adds 8 bytes, and so does each counter.
pub const BYTES_PER_SWITCH: usize = 8 + 8 + 4 + size_of::<Switch>() + 4;

/// The task that ran on a CPU until now. A u64 for each counter in use follows it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
#[repr(C)]
pub struct Switch {
    /// Its cgroup in the v2 hierarchy.
    pub cgroup: u64,
    /// Its thread id, in the initial PID namespace.
    pub tid: u32,
    /// Its process id, in the initial PID namespace.
    pub pid: u32,
    /// Its name, padded with NULs.
    pub comm: [u8; 16],
}
