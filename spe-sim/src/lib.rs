//! Writes SPE traces and perf.data files, for spe-exporter's demo, tests and benchmarks.
//!
//! It shares no code with the decoder, so the two can be tested against each other, and both
//! against perf.

mod host;
mod perf_data;
mod record;
mod recorder;
mod scenes;
mod session;

pub use host::{
    Access, Behaviour, Container, Format, Host, SharedLine, Slice, Switch, TEXT, Thread,
};
pub use perf_data::PerfData;
pub use record::{Record, events, hip12};
pub use recorder::specimens;
pub use scenes::{FLEET_RATE, Symbol, churn, crowd, fleet, haystack, kernel, shop, surge, tail};
pub use session::{CpuModel, Metadata, Session, Target, Timing};
