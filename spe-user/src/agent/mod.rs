//! Joins the stages, and carries all feedback between them.
//!
//! ```text
//! drain thread                                     tokio
//! Sampler ─> Intake ─> Pipeline ── Exposition ──>  /metrics, the inspect page
//!    ^                    │                        the control socket
//!    └───── Governor <────┘  <────── pause ─────── signals
//! ```

pub mod control;
mod drain;
mod intake;
mod pipeline;
mod serve;

pub use drain::Pacing;
pub use intake::Intake;
pub use pipeline::{Pipeline, Settings};
pub use serve::{Feed, Listeners, serve};
