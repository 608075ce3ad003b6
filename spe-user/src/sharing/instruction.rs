//! What a binary says of an instruction, and a sample does not.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::line::Address;

/// The default is for one that could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub width: Option<Width>,
    /// Whether it is part of a library's code for mutexes, semaphores, channels and the like.
    pub is_locking: bool,
    /// Whether it is a load whose value nobody uses, as Go's check for nil is.
    pub is_probe: bool,
}

/// The size of an instruction's access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Bytes(u8),
    /// This many eighths of the SVE vector length, which the sample carries.
    VectorEighths(u8),
}

/// Those that have been looked up.
pub type Instructions = HashMap<Address, Instruction, FixedState>;
