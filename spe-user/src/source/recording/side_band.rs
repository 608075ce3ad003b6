//! The kernel's records around a trace: switches, names, mappings and losses.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bytes::Buf;

use super::Header;
use super::attrs::Stamp;
use super::metadata::{Metadata, name};
use crate::model::{
    BuildId, CgroupId, Comm, Cpu, Input, Interval, Loss, Mapping, Owner, PerfTime, Pid,
    ProcessEvent, Sink, Task, ThreadEvent, Tid,
};

const MMAP: u32 = 1;
const LOST: u32 = 2;
const COMM: u32 = 3;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const AUX: u32 = 11;
const ITRACE_START: u32 = 12;
const SWITCH: u32 = 14;
const SWITCH_CPU_WIDE: u32 = 15;
const CGROUP: u32 = 19;

/// One bit of `misc`, whose meaning depends on the record: a switch out, a name from `exec`, a
/// mapping of data, or a fork that perf made up for a thread that was already there.
const MISC_FLAG: u16 = 1 << 13;
const MISC_BUILD_ID: u16 = 1 << 14;

const AUX_LOSSES: [(u64, Loss); 3] =
    [(1, Loss::Truncated), (4, Loss::Partial), (8, Loss::Collision)];

/// The kernel's `PATH_MAX`.
const MAX_PATH: usize = 4096;

pub struct SideBand {
    cpus: Box<[CpuState]>,
}

#[derive(Clone, Copy, Default)]
struct CpuState {
    running: Option<Task>,
    /// Records were dropped since the last switch.
    lost: bool,
}

fn task((pid, tid): (u32, u32)) -> Option<Task> {
    (tid != u32::MAX).then_some(Task {
        tid: Tid(tid),
        pid: (pid != u32::MAX).then_some(Pid(pid)),
        comm: None,
    })
}

fn take_ids(body: &mut &[u8]) -> Option<(u32, u32)> {
    Some((body.try_get_u32_le().ok()?, body.try_get_u32_le().ok()?))
}

fn take_path(body: &[u8]) -> Option<&[u8]> {
    Some(name(body)).filter(|path| path.len() <= MAX_PATH)
}

impl SideBand {
    pub fn new() -> Self {
        Self { cpus: vec![CpuState::default(); Cpu::LIMIT as usize].into() }
    }

    pub fn record(
        &mut self,
        header: Header,
        body: &[u8],
        metadata: &Metadata,
        sink: &mut dyn Sink,
    ) {
        if self.read(header, body, metadata, sink).is_none() {
            sink.accept(Input::Loss(Loss::SideBand, 1));
        }
    }

    /// Notes that an unknown number of records, of any CPU, could not be read.
    pub fn lose_all(&mut self, metadata: &Metadata, sink: &mut dyn Sink) {
        sink.accept(Input::Loss(Loss::SideBand, 1));
        let known =
            self.cpus.iter().rposition(|cpu| cpu.running.is_some()).map_or(0, |last| last + 1);
        let for_ever = [Interval { end: PerfTime::MAX, owner: Owner::default() }];
        for cpu in 0..known.max(metadata.cpus.len()) as u32 {
            sink.accept(Input::Intervals(Cpu(cpu), &for_ever));
        }
    }

    /// Takes the thread that an AUXTRACE record names, for want of anything better.
    pub fn assume(&mut self, cpu: Cpu, tid: Tid, sink: &mut dyn Sink) {
        if let CpuState { running: None, lost: false } = self.cpus[cpu.index()] {
            self.run(cpu, Owner::thread(tid).task, sink);
        }
    }

    /// `None` if the record is too short for its kind.
    fn read(
        &mut self,
        header: Header,
        mut body: &[u8],
        metadata: &Metadata,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        let flag = header.misc & MISC_FLAG != 0;
        let stamp = |body| metadata.attrs.read_trailer(body);
        match header.kind {
            SAMPLE => {
                let attr = metadata.attrs.of_sample(body)?;
                let (stamp, cgroup) = attr.read_sample(body)?;
                if attr.samples_every_switch() {
                    self.close(stamp, cgroup, sink);
                } else if let (Some(time), Some(_)) = (stamp.time, cgroup) {
                    let owner = Owner { task: stamp.ids.and_then(task), cgroup };
                    sink.accept(Input::Thread(time, ThreadEvent::Seen(owner)));
                }
            }
            SWITCH => self.switch(flag, stamp(body)?, None, sink),
            SWITCH_CPU_WIDE => self.switch(flag, stamp(body)?, Some(take_ids(&mut body)?), sink),
            ITRACE_START => {
                if let Some(cpu) = stamp(body)?.cpu {
                    self.run(cpu, task(take_ids(&mut body)?), sink);
                }
            }
            LOST => {
                let cpu = stamp(body)?.cpu;
                sink.accept(Input::Loss(Loss::SideBand, body.get(8..)?.try_get_u64_le().ok()?));
                cpu.into_iter().for_each(|cpu| self.lose(cpu, sink));
            }
            AUX => {
                let flags = body.get(16..)?.try_get_u64_le().ok()?;
                let losses = AUX_LOSSES.into_iter().filter(|(bit, _)| flags & bit != 0);
                losses.for_each(|(_, loss)| sink.accept(Input::Loss(loss, 1)));
            }
            CGROUP => {
                sink.accept(Input::Cgroup(CgroupId(body.try_get_u64_le().ok()?), take_path(body)?));
            }
            COMM => {
                let time = stamp(body).and_then(|stamp| stamp.time).unwrap_or_default();
                let task = Task {
                    comm: Some(Comm::new(name(body.get(8..)?))),
                    ..task(take_ids(&mut body)?)?
                };
                sink.accept(Input::Thread(
                    time,
                    ThreadEvent::Seen(Owner { task: Some(task), cgroup: None }),
                ));
                if let Some(pid) = task.pid.filter(|_| flag) {
                    sink.accept(Input::Process(ProcessEvent::Exec(pid)));
                }
            }
            FORK => {
                let ((pid, parent_pid), (tid, parent)) =
                    (take_ids(&mut body)?, take_ids(&mut body)?);
                let time = PerfTime(body.try_get_u64_le().ok()?);
                let fork = ThreadEvent::Fork { parent: Tid(parent), child: task((pid, tid))? };
                sink.accept(Input::Thread(time, fork));
                if pid != parent_pid && !flag {
                    sink.accept(Input::Process(ProcessEvent::Fork {
                        parent: Pid(parent_pid),
                        child: Pid(pid),
                    }));
                }
            }
            MMAP | MMAP2 => {
                sink.accept(Input::Process(ProcessEvent::Map(mapping(header, body, metadata)?)));
            }
            _ => {}
        }
        Some(())
    }

    /// A CPU-wide switch has two records, each stamped by one side and naming the `other`.
    fn switch(&mut self, out: bool, stamp: Stamp, other: Option<(u32, u32)>, sink: &mut dyn Sink) {
        let Some(cpu) = stamp.cpu else { return };
        if out {
            self.close(stamp, None, sink);
            self.run(cpu, other.and_then(task), sink);
            return;
        }
        let incoming = stamp.ids.and_then(task);
        let CpuState { running, lost } = self.cpus[cpu.index()];
        if running != incoming || lost {
            // The record of the outgoing side is missing.
            if other.is_some() || lost {
                self.close(Stamp { ids: other, ..stamp }, None, sink);
            }
            self.run(cpu, incoming, sink);
        }
    }

    fn close(&mut self, stamp: Stamp, cgroup: Option<CgroupId>, sink: &mut dyn Sink) {
        let (Some(cpu), Some(end)) = (stamp.cpu, stamp.time) else { return };
        let state = &mut self.cpus[cpu.index()];
        let owner = Owner { task: stamp.ids.and_then(task).or(state.running), cgroup };
        if std::mem::take(&mut state.lost) {
            sink.accept(Input::Intervals(cpu, &[Interval { end, owner: Owner::default() }]));
        }
        sink.accept(Input::Intervals(cpu, &[Interval { end, owner }]));
    }

    fn run(&mut self, cpu: Cpu, task: Option<Task>, sink: &mut dyn Sink) {
        self.cpus[cpu.index()].running = task;
        sink.accept(Input::Running(cpu, Owner { task, cgroup: None }));
    }

    fn lose(&mut self, cpu: Cpu, sink: &mut dyn Sink) {
        self.cpus[cpu.index()].lost = true;
        self.run(cpu, None, sink);
    }
}

fn mapping(header: Header, mut body: &[u8], metadata: &Metadata) -> Option<Mapping> {
    const PROT_EXEC: u8 = 4;
    let (pid, tid) = take_ids(&mut body)?;
    let mut next = || body.try_get_u64_le().ok();
    let (start, len, offset) = (next()?, next()?, next()?);
    let (mut executable, mut build_id) = (header.misc & MISC_FLAG == 0, None);
    if header.kind == MMAP2 {
        // 24 bytes of either device and inode or a build id, then `prot` and `flags`.
        let fields;
        (fields, body) = body.split_first_chunk::<32>()?;
        executable = fields[24] & PROT_EXEC != 0;
        let id = || BuildId(fields[4..][..fields[0].min(20).into()].into());
        build_id = (header.misc & MISC_BUILD_ID != 0).then(id);
    }
    let path = take_path(body)?;
    let pid = (pid != u32::MAX).then_some(Pid(pid));
    Some(Mapping {
        pid,
        tid: pid.and(Some(Tid(tid))),
        start,
        len,
        offset,
        executable,
        build_id: build_id.or_else(|| metadata.build_id(path)),
        path: OsStr::from_bytes(path).into(),
    })
}
