//! `spe-guest confine CAPABILITY,... PROGRAM ARGUMENT...` runs a program as an unprivileged pod
//! would: in a cgroup namespace of its own, as root with only those capabilities.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, bail};
use rustix::thread::{self, CapabilitySet, UnshareFlags};

pub fn exec(arguments: &[String]) -> Result<()> {
    let [kept, program, arguments @ ..] = arguments else { bail!("nothing to confine") };
    #[expect(unsafe_code, reason = "unshare")]
    // SAFETY: only unsharing the table of descriptors can break anything.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWCGROUP) }?;
    for (name, capability) in CapabilitySet::all().iter_names() {
        if !kept.split(',').any(|kept| kept == name) {
            thread::remove_capability_from_bounding_set(capability)?;
        }
    }
    Err(Command::new(program).args(arguments).exec().into())
}
