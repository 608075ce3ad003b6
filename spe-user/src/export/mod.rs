//! Counts to Prometheus: the exposition, and the HTTP that serves it.

mod family;
mod listener;
mod node;
mod process;
mod routes;
mod workloads;

use std::time::Duration;

use strum::IntoStaticStr;

pub use listener::{accept_bounded, local_only, serve_http};
pub use routes::routes;

use crate::aggregate::Snapshot;
use crate::model::Status;

/// Where the data comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Live,
    Replay,
    Demo,
}

/// All that a scrape shows.
#[derive(Debug)]
pub struct Exposition {
    pub mode: Mode,
    pub snapshot: Snapshot,
    pub status: Status,
    pub pause_remaining: Duration,
}

impl Exposition {
    /// In Prometheus's text format.
    pub fn text(&self) -> String {
        let mut text = String::new();
        node::write(self, &mut text);
        workloads::write(&self.snapshot, &self.status, &mut text);
        text
    }

    /// The same, followed by the agent's own `process_*` metrics.
    fn scrape(&self) -> String {
        let mut text = self.text();
        process::write(&mut text);
        text
    }
}
