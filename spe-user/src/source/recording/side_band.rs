//! The kernel's records around a trace: switches, names, mappings and losses.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bytes::Buf;

use super::Header;
use super::attrs::Stamp;
use super::metadata::{Metadata, name};
use super::switches::{Ids, Switches, task};
use crate::model::{
    BuildId, CgroupId, Comm, Input, Loss, Mapping, Owner, Pid, ProcessEvent, Sink, Task,
    ThreadEvent, Tid,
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

fn take_ids(body: &mut &[u8]) -> Option<Ids> {
    Some((body.try_get_u32_le().ok()?, body.try_get_u32_le().ok()?))
}

fn take_path(body: &[u8]) -> Option<&[u8]> {
    Some(name(body)).filter(|path| path.len() <= MAX_PATH)
}

/// Takes in one of the kernel's records.
#[inline]
pub fn record(
    header: Header,
    body: &[u8],
    metadata: &Metadata,
    switches: &mut Switches,
    sink: &mut dyn Sink,
) {
    if read(header, body, metadata, switches, sink).is_none() {
        sink.accept(Input::Loss(Loss::SideBand, 1));
    }
}

/// `None` if the record is too short for its kind.
#[inline]
fn read(
    header: Header,
    mut body: &[u8],
    metadata: &Metadata,
    switches: &mut Switches,
    sink: &mut dyn Sink,
) -> Option<()> {
    let stamp = |body| metadata.attrs.read_trailer(body);
    match header.kind {
        SAMPLE => {
            let attr = metadata.attrs.of_sample(body)?;
            let (stamp, cgroup) = attr.read_sample(body)?;
            if attr.ends_intervals() {
                switches.close(stamp, cgroup, sink);
            } else if cgroup.is_some() {
                let owner = Owner::new(stamp.ids.and_then(task), cgroup);
                switches.flush(sink);
                sink.accept(Input::Thread(
                    stamp.time.unwrap_or_default(),
                    ThreadEvent::Seen(owner),
                ));
            }
        }
        SWITCH | SWITCH_CPU_WIDE => {
            let stamp = stamp(body)?;
            let other = if header.kind == SWITCH { None } else { Some(take_ids(&mut body)?) };
            switches.switch(header.misc & MISC_FLAG != 0, stamp, other, sink);
        }
        _ => read_rare(header, body, metadata, switches, sink)?,
    }
    Some(())
}

#[inline(never)]
fn read_rare(
    header: Header,
    mut body: &[u8],
    metadata: &Metadata,
    switches: &mut Switches,
    sink: &mut dyn Sink,
) -> Option<()> {
    let flag = header.misc & MISC_FLAG != 0;
    let stamp = metadata.attrs.read_trailer(body);
    let time = stamp.and_then(|stamp| stamp.time).unwrap_or_default();
    switches.flush(sink);
    match header.kind {
        ITRACE_START => {
            switches.switch(false, Stamp { ids: Some(take_ids(&mut body)?), ..stamp? }, None, sink);
        }
        LOST => {
            let cpu = stamp?.cpu;
            sink.accept(Input::Loss(Loss::SideBand, body.get(8..)?.try_get_u64_le().ok()?));
            cpu.into_iter().for_each(|cpu| switches.lose(cpu, sink));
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
            let task =
                Task { comm: Some(Comm::new(name(body.get(8..)?))), ..task(take_ids(&mut body)?)? };
            sink.accept(Input::Thread(time, ThreadEvent::Seen(Owner::new(Some(task), None))));
            if let Some(pid) = task.pid.filter(|_| flag) {
                sink.accept(Input::Process(time, ProcessEvent::Exec(pid)));
            }
        }
        FORK => {
            let ((pid, parent_pid), (tid, parent)) = (take_ids(&mut body)?, take_ids(&mut body)?);
            let fork = ThreadEvent::Fork { parent: Tid(parent), child: task((pid, tid))? };
            sink.accept(Input::Thread(time, fork));
            if pid != parent_pid && !flag {
                let fork = ProcessEvent::Fork { parent: Pid(parent_pid), child: Pid(pid) };
                sink.accept(Input::Process(time, fork));
            }
        }
        MMAP | MMAP2 => {
            sink.accept(Input::Process(time, ProcessEvent::Map(mapping(header, body, metadata)?)));
        }
        _ => {}
    }
    Some(())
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
