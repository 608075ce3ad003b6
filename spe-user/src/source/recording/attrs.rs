//! The events of a recording. Their `sample_type` decides where a record keeps each field.

use bytes::{Buf, TryGetError};
use foldhash::HashMap;

use super::error::{Error, within};
use crate::model::{CgroupId, Cpu, PerfTime};

pub const MAX_ATTRS: u64 = 1024;
/// An event has one id for each CPU, or for each pair of CPU and thread.
pub const MAX_IDS: u64 = 1 << 20;

mod sample {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const AUX: u64 = 1 << 20;
    pub const CGROUP: u64 = 1 << 21;
    pub const PAGE_SIZES: u64 = 0b11 << 22;

    /// The one-word fields at the front of a sample, in order.
    pub const FRONT: [u64; 8] = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU];
    /// The fields at the end of any other kernel record, in order.
    pub const TRAILER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];
}

/// What we need of a `perf_event_attr`.
#[derive(Clone, Copy, Debug)]
pub struct Attr {
    pub pmu: u32,
    pub config: u64,
    pub period: u64,
    flags: u64,
    sample: Positions,
    trailer: Positions,
    /// A sample's cgroup follows fields of any length, so it is found in words from the end.
    cgroup_from_end: Option<usize>,
}

/// Where fields lie, in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Positions {
    ids: Option<usize>,
    time: Option<usize>,
    cpu: Option<usize>,
    event: Option<usize>,
    len: usize,
}

/// The who, when and where of a record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    /// Pid and tid. Both are all ones for a task that is exiting.
    pub ids: Option<(u32, u32)>,
    pub time: Option<PerfTime>,
    pub cpu: Option<Cpu>,
}

fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}

impl Positions {
    fn new(order: &[u64], sample_type: u64) -> Self {
        let present = order.iter().filter(|&field| sample_type & field != 0);
        let position = |field| present.clone().position(|&other| other == field);
        Self {
            ids: position(sample::TID),
            time: position(sample::TIME),
            cpu: position(sample::CPU),
            event: position(sample::IDENTIFIER).or(position(sample::ID)),
            len: present.count(),
        }
    }

    fn read(&self, fields: &[u8]) -> Option<Stamp> {
        let fields = fields.get(..8 * self.len)?;
        let get = |position: Option<usize>| word(fields, position?);
        Some(Stamp {
            ids: get(self.ids).map(|ids| (ids as u32, (ids >> 32) as u32)),
            time: get(self.time).map(PerfTime),
            cpu: get(self.cpu).map(|cpu| Cpu(cpu as u32)).filter(|cpu| cpu.0 < Cpu::LIMIT),
        })
    }

    /// The end of `body`, where these are the positions of a trailer.
    fn tail<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        body.get(body.len().checked_sub(8 * self.len)?..)
    }
}

impl Attr {
    const FREQ: u64 = 1 << 10;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    const USE_CLOCKID: u64 = 1 << 25;

    pub fn parse(mut bytes: &[u8]) -> Result<Self, TryGetError> {
        let (pmu, _size) = (bytes.try_get_u32_le()?, bytes.try_get_u32_le()?);
        let mut next = || bytes.try_get_u64_le();
        let (config, period, sample_type, _read_format, flags) =
            (next()?, next()?, next()?, next()?, next()?);
        let trailer_type = if flags & Self::SAMPLE_ID_ALL != 0 { sample_type } else { 0 };
        let has_cgroup = sample_type & (sample::CGROUP | sample::AUX) == sample::CGROUP;
        Ok(Self {
            pmu,
            config,
            period,
            flags,
            sample: Positions::new(&sample::FRONT, sample_type),
            trailer: Positions::new(&sample::TRAILER, trailer_type),
            cgroup_from_end: has_cgroup
                .then(|| 1 + (sample_type & sample::PAGE_SIZES).count_ones() as usize),
        })
    }

    /// Whether this is the `context-switches` event, sampled at every switch with its CPU and time.
    /// perf leaves the CPU out of a recording of some processes.
    pub fn ends_intervals(&self) -> bool {
        (self.pmu, self.config, self.period, self.flags & Self::FREQ) == (1, 3, 1, 0)
            && self.sample.cpu.and(self.sample.time).is_some()
    }

    /// Whether its records are stamped with another clock than perf's own.
    pub fn has_other_clock(&self) -> bool {
        self.flags & Self::USE_CLOCKID != 0
    }

    pub fn read_sample(&self, body: &[u8]) -> Option<(Stamp, Option<CgroupId>)> {
        let cgroup =
            self.cgroup_from_end.and_then(|back| word(body, (body.len() / 8).checked_sub(back)?));
        // The kernel gives 0 where it has no cgroup to tell.
        let cgroup = cgroup.map(CgroupId).filter(|id| id.0 != 0 && !id.is_stand_in());
        Some((self.sample.read(body)?, cgroup))
    }
}

#[derive(Default)]
pub struct Attrs {
    all: Vec<Attr>,
    by_id: HashMap<u64, usize>,
    /// Otherwise a trailer can be read without finding its event.
    trailers_differ: bool,
}

impl Attrs {
    /// Adds an event with its ids, which are packed 64-bit words.
    pub fn add(&mut self, attr: Attr, ids: &[u8]) -> Result<(), Error> {
        within("number of events", self.all.len() as u64 + 1, MAX_ATTRS)?;
        within("number of event ids", (self.by_id.len() + ids.len() / 8) as u64, MAX_IDS)?;
        let index = self.all.len();
        self.by_id.extend(ids.as_chunks().0.iter().map(|&id| (u64::from_le_bytes(id), index)));
        self.trailers_differ |= self.all.first().is_some_and(|first| first.trailer != attr.trailer);
        self.all.push(attr);
        Ok(())
    }

    pub fn of_pmu(&self, pmu: u32) -> Option<&Attr> {
        self.all.iter().find(|attr| attr.pmu == pmu)
    }

    /// perf makes sure that all events keep their id in the same place, and gives the records
    /// that it makes up the layout of the first.
    fn find(&self, id: impl FnOnce(&Attr) -> Option<u64>) -> Option<&Attr> {
        let first = self.all.first()?;
        Some(id(first).and_then(|id| self.by_id.get(&id)).map_or(first, |&index| &self.all[index]))
    }

    pub fn of_sample(&self, body: &[u8]) -> Option<&Attr> {
        self.find(|first| word(body, first.sample.event?))
    }

    /// Reads the trailer of a kernel record that is not a sample.
    #[inline(always)]
    pub fn read_trailer(&self, body: &[u8]) -> Option<Stamp> {
        let id = |first: &Attr| word(first.trailer.tail(body)?, first.trailer.event?);
        let attr = if self.trailers_differ { self.find(id) } else { self.all.first() }?;
        attr.trailer.read(attr.trailer.tail(body)?)
    }
}
