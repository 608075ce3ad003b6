//! Ways of recording that leave the results in doubt.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Caveat {
    #[error("only context packets tell whose samples these are, because {0}")]
    Unmatched(Mismatch),
    /// Their offsets wrap with the ring, and so do not tell which part is repeated.
    #[error("parts of the trace overlap, as those of --snapshot can, so records may count twice")]
    Overlap,
}

/// Why a CPU's trace cannot be joined with its switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Mismatch {
    #[error("the trace has no timestamps; record with ts_enable=1")]
    NoTimestamps,
    #[error("the recording has no conversion from the trace's timestamps to perf's clock")]
    NoConversion,
    #[error("the switches are timed by another clock than the trace; record without -k")]
    OtherClock,
}
