//! The process's limits, which are too low by default for hundreds of CPUs.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Error;

/// Raises the limits as far as we may, and checks that the `needed` descriptors will fit.
pub fn raise(needed: u64) -> Result<(), Error> {
    for resource in [Resource::Nofile, Resource::Memlock] {
        let maximum = getrlimit(resource).maximum;
        setrlimit(resource, Rlimit { current: maximum, maximum })
            .map_err(|errno| Error::call("setrlimit", errno))?;
    }
    // Only CAP_SYS_RESOURCE allows this. CAP_IPC_LOCK does as well, but for maps before Linux 5.11.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });

    match getrlimit(Resource::Nofile).current {
        Some(limit) if limit < needed => Err(Error::Descriptors { needed, limit }),
        _ => Ok(()),
    }
}
