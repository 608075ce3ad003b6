//! The detector as a whole, on simulated samples.

mod accuracy;
mod crowds;
mod groups;
mod lifetime;
mod locks;
mod places;
mod probes;
mod room;
mod scenarios;
mod statements;
mod strays;
mod trace;
mod wide;

pub use lifetime::{Agent, falsely_shared_line, share_falsely, update};
pub use locks::{a_shared_lock_and_a_private_one, line_of_words, shared_locks};
pub use places::run_kernel;
pub use probes::{go_counters, go_pair};
pub use trace::by;
pub use wide::seldom_copied_line;
