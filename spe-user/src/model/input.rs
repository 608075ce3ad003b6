//! What every source yields.

use std::path::PathBuf;

use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::{CgroupId, Clock, Cpu, Interval, Midr, Owner, PerfTime, Pid, Task, Tid, Weight};

/// Takes what a source yields.
pub trait Sink {
    fn accept(&mut self, input: Input<'_>);

    /// Whether it wants no more, so that a recording need not be read to its end.
    fn is_closed(&self) -> bool {
        false
    }
}

impl<F: FnMut(Input<'_>)> Sink for F {
    fn accept(&mut self, input: Input<'_>) {
        self(input);
    }
}

/// One CPU's intervals come in time order, and so does its trace. Nothing else is ordered.
#[derive(Clone, Debug)]
pub enum Input<'a> {
    Trace(Chunk<'a>),
    /// A piece of a chunk, cut anywhere. The next input is the following piece, and the last
    /// piece is a [`Input::Trace`].
    TracePiece(Chunk<'a>),
    /// These intervals ended on this CPU. One with a default [`Owner`] marks a span that was lost.
    /// Either all their tasks have names, or none has.
    ///
    /// Intervals are cheapest just before the trace that they cover.
    Intervals(Cpu, &'a [Interval]),
    /// This owner is believed to be on the CPU now. It serves only samples that cannot wait for
    /// their interval to end.
    Running(Cpu, Owner),
    /// Every trace and interval from before this time has been yielded.
    Horizon(PerfTime),
    /// perf made one more pass over its rings. The switches that came before the previous pass's
    /// samples have now been yielded, but trace may lag without limit.
    Round,
    /// What a recording tells of a thread outside its intervals, which name it by id alone.
    Thread(PerfTime, ThreadEvent),
    /// A cgroup's path from the root of its hierarchy. It may come after the cgroup's samples,
    /// and more than once.
    Cgroup(CgroupId, &'a [u8]),
    CgroupRemoved(CgroupId),
    /// Only recordings yield these. Live, the same facts are in procfs.
    Process(PerfTime, ProcessEvent),
    Loss(Loss, u64),
    /// Further issue slots: retiring, bad speculation, frontend bound, backend bound.
    Topdown(Option<CgroupId>, [u64; 4]),
    /// Further L2 prefetches: L2 hits, L3 hits, L3 misses.
    Prefetches(Option<CgroupId>, [u64; 3]),
}

/// SPE bytes that begin and end at record boundaries.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    pub origin: Origin,
    pub weight: Weight,
    /// The owner of every record, where the source knows it and no intervals will come.
    pub owner: Option<Owner>,
    pub bytes: &'a [u8],
}

/// What wrote a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Absent in per-thread recordings and bare traces.
    pub cpu: Option<Cpu>,
    pub midr: Option<Midr>,
    /// Whether the CPU is known to implement the "data snooped" event, bit 23.
    pub snoop_event: bool,
    pub clock: Option<Clock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadEvent {
    /// A thread was born, with its parent's name and no known cgroup.
    Fork { parent: Tid, child: Task },
    /// A thread had this name, or was in this cgroup.
    Seen(Owner),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProcessEvent {
    /// A new process inherited its parent's mappings.
    Fork {
        parent: Pid,
        child: Pid,
    },
    /// A process replaced its address space.
    Exec(Pid),
    Map(Mapping),
}

/// A file mapped into a process, or an image loaded into the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Absent for the kernel and its modules.
    pub pid: Option<Pid>,
    pub tid: Option<Tid>,
    pub start: u64,
    pub len: u64,
    /// The file offset of `start`.
    pub offset: u64,
    pub executable: bool,
    /// As the process saw it, or a name such as `//anon` or `[kernel.kallsyms]_text`.
    pub path: PathBuf,
    pub build_id: Option<BuildId>,
}

/// A GNU build id. perf keeps at most its first 20 bytes, and may pad a shorter one with zeros.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildId(pub Vec<u8>);

/// The ways in which data goes missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Loss {
    /// Times that a trace ring filled, and sampling stopped until it was drained.
    Truncated,
    /// Times that the hardware lost data, and left garbage at the end of a buffer.
    Partial,
    /// Buffers during which a sample was due while the one before it was still in flight.
    Collision,
    /// Records dropped for lack of an Events packet or a closing packet.
    DamagedRecord,
    /// Switches and other side-band records that the kernel dropped, or that were unreadable.
    SideBand,
}
