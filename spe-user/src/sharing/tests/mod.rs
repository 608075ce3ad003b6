//! The detector as a whole, on simulated samples.

mod accuracy;
mod lifetime;
mod locks;
mod scenarios;
mod trace;

pub use lifetime::falsely_shared_line;
pub use locks::{a_shared_lock_and_a_private_one, go_counters, line_of_words, shared_locks};
