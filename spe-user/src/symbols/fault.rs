//! Why a name is missing.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::text;

/// Each message continues the name of a file or a process.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("was not found")]
    Missing,
    #[error(
        "may not be read; symbols need CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and no AppArmor or \
         SELinux policy that forbids it"
    )]
    Denied,
    #[error("has left its folder, and so needs CAP_CHECKPOINT_RESTORE and CAP_DAC_READ_SEARCH")]
    Deleted,
    #[error("could not be read: {0}")]
    Unreadable(io::ErrorKind),
    #[error("needs openat2, which a sandbox forbids or this kernel lacks")]
    NoOpenat2,
    #[error("is not a regular file")]
    NotRegular,
    #[error("is not a sound arm64 ELF file")]
    Malformed,
    #[error("has another build id than the one that was recorded, and was not used")]
    WrongBuild,
    #[error("is from another build")]
    Stale,
    #[error("lacks some of it, and may be from another build")]
    Incomplete,
    #[error("keeps debug information in {0}, which {1}")]
    Companion(Arc<str>, Box<Fault>),
    #[error("has more symbols or debug information than the limits allow")]
    TooLarge,
    #[error("has damaged debug information")]
    BadDwarf,
    #[error("made its parser panic, which is a bug in spe-exporter")]
    Panicked,
    #[error("has no debug information, so there are no source lines or members")]
    NoDwarf,
    #[error(
        "leaves its atomics to the compiler's helpers, which hide their callers; build it with \
         -march=armv8.1-a, or for Rust with -C target-feature=+lse"
    )]
    OutlinedAtomics,
    #[error("does not list it")]
    Unlisted,
    #[error("was not opened, because too many other binaries are")]
    TooMany,
    #[error(
        "hides its addresses; kernel symbols need CAP_SYSLOG, and kernel.kptr_restrict below 2"
    )]
    Hidden,
    #[error("shows another PID namespace than the host's; symbols need hostPID")]
    ForeignPids,
}

impl Fault {
    /// Turns a fault of the file at `path` into one of the binary that needs it.
    pub fn of_companion(self, path: &Path) -> Self {
        Self::Companion(text::path(path), self.into())
    }

    /// Whether it can end without a change to any file's contents.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Companion(_, cause) => cause.may_pass(),
            _ => matches!(self, Self::Denied | Self::Unreadable(_)),
        }
    }

    /// Whether a file is simply not there.
    pub fn is_absence(&self) -> bool {
        match self {
            Self::Companion(_, cause) => cause.is_absence(),
            _ => *self == Self::Missing,
        }
    }
}

impl From<gimli::Error> for Fault {
    fn from(_: gimli::Error) -> Self {
        Self::BadDwarf
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            io::ErrorKind::PermissionDenied => Self::Denied,
            kind => Self::Unreadable(kind),
        }
    }
}

impl From<rustix::io::Errno> for Fault {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}
