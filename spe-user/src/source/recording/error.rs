//! The ways in which a recording can be unreadable.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the input is empty")]
    Empty,
    #[error("this is not a perf.data file; for bare SPE bytes, pass --raw")]
    NotPerfData,
    #[error("this is a perf.data file, not bare SPE bytes; leave out --raw")]
    NotRaw,
    #[error("the recording was made on a big-endian machine, which is not supported")]
    BigEndian,
    #[error("the recording is cut short within its {0}")]
    CutShort(&'static str),
    #[error("the recording's {0} is damaged")]
    Damaged(&'static str),
    #[error("the recording claims {claimed} as its {what}, and the limit is {limit}")]
    TooLarge { what: &'static str, claimed: u64, limit: u64 },
    #[error("the recording holds no SPE data; record with `perf record -e arm_spe_0/…/`")]
    NoSpe,
    #[error("the trace comes before any SPE metadata; record without --tail-synthesize")]
    LateMetadata,
    #[error("the recording holds a hardware trace of kind {0}, not SPE data")]
    OtherTrace(u32),
}

/// Passes a size that a file claims, unless it is beyond `limit`.
pub fn within(what: &'static str, claimed: u64, limit: u64) -> Result<u64, Error> {
    if claimed <= limit { Ok(claimed) } else { Err(Error::TooLarge { what, claimed, limit }) }
}
