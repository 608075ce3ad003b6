//! The decoder and its tests, for the `arm64` stage of `cargo xtask test`.
//!
//! Unoptimised they take minutes under emulation, and so does optimising the whole agent again.

#![cfg(test)]
#![expect(dead_code, unused_imports, reason = "the rest of the agent is left out")]

#[path = "../../../spe-user/src/decode/mod.rs"]
mod decode;
#[path = "../../../spe-user/src/model/mod.rs"]
mod model;
#[path = "../../../spe-user/src/testing.rs"]
mod testing;
