//! What the agent shares with its eBPF programs and its build tool.

#![no_std]

mod parts;

pub use parts::implements_spe;
