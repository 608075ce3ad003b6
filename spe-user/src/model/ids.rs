//! Numbers that name things, each with a type of its own.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A logical CPU.
    Cpu(u32)
}
id! {
    /// A process, in the initial PID namespace.
    Pid(u32)
}
id! {
    /// A thread, in the initial PID namespace. Every CPU's idle task is thread 0.
    Tid(u32)
}
id! {
    /// A cgroup: its directory's inode number, unique only within one hierarchy.
    CgroupId(u64)
}

impl Cpu {
    /// CPU numbers lie below this. arm64 kernels can be built for at most 4,096.
    pub const LIMIT: u32 = 4096;

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl CgroupId {
    const STAND_IN: u64 = 1 << 63;

    /// The `n`th id that stands in for a cgroup which is not known yet. The kernel's ids count up
    /// from 1, and never get this far.
    pub fn stand_in(n: u64) -> Self {
        Self(Self::STAND_IN | n)
    }

    pub fn is_stand_in(self) -> bool {
        self.0 & Self::STAND_IN != 0
    }
}

/// The Main ID Register, which names a CPU model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Midr(pub u32);

impl Midr {
    pub const HIP12: Self = Self(0x480f_d060);

    pub fn implementer(self) -> u8 {
        (self.0 >> 24) as u8
    }

    pub fn variant(self) -> u8 {
        (self.0 >> 20) as u8 & 0xf
    }

    pub fn part(self) -> u16 {
        (self.0 >> 4) as u16 & 0xfff
    }

    pub fn revision(self) -> u8 {
        self.0 as u8 & 0xf
    }
}

impl FromStr for Midr {
    type Err = ParseIntError;

    /// Reads hex with or without `0x`, as people, sysfs and perf write it.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        u32::from_str_radix(text.strip_prefix("0x").unwrap_or(&text), 16).map(Self)
    }
}

impl fmt::Display for Midr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#010x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn midr_reads_as_people_and_sysfs_write_it() {
        for text in ["0x480FD060", "480fd060", "0X480FD060", "0x00000000480fd060\n"] {
            assert_eq!(text.parse(), Ok(Midr::HIP12), "{text}");
        }
        assert!("hip12".parse::<Midr>().is_err());
        assert!("0x1480fd060".parse::<Midr>().is_err());
    }
}
