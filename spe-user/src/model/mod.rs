//! What the stages share: their vocabulary, and a few helpers for their inner loops.

mod backoff;
mod class;
mod clock;
pub mod hash;
mod ids;
mod input;
mod owner;
mod period;
pub mod prefetch;
mod recent;
mod record;
mod sample;
mod status;
mod task;

pub use backoff::Backoff;
pub use class::{Class, Level, Marks, Op, PerVerdict, Verdict};
pub use clock::{Clock, PerfTime, Ticks};
pub use ids::{CgroupId, Cpu, Midr, Pid, Tid};
pub use input::{BuildId, Chunk, Input, Loss, Mapping, Origin, ProcessEvent, Sink, ThreadEvent};
pub use owner::{Interval, Owner};
pub use period::{Period, Weight};
pub use recent::Recent;
pub use record::{Events, Fields, Operation, Record};
pub use sample::{Cost, Run, Sample};
pub use status::{CollectorStatus, CpuState, CpuStatus, CpuTime, Status};
pub use task::{Comm, Task, Workload, escape};
