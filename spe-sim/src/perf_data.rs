//! Writes perf.data files as `perf record --all-cgroups` with SPE and context switches does.

use std::io::{self, Seek, SeekFrom, Write};

use crate::{Metadata, Session, Switch, Target, Timing};

const SPE_PMU: u64 = 11;
const FILE_HEADER: u64 = 104;
const ATTR_SIZE: u64 = 136;
/// The id of each event: SPE, the dummy that carries side-band records, and context switches.
const IDS: [u64; 3] = [1, 2, 3];

/// A recording being written. One tick of its SPE timestamps is one nanosecond.
pub struct PerfData<W> {
    out: W,
    session: Session,
    position: u64,
    data_start: u64,
    /// The file offset of each AUXTRACE record.
    index: Vec<u64>,
    /// How many trace bytes each CPU has written, and last of all the per-thread stream.
    trace_offsets: Vec<u64>,
    zstd: Option<zstd::stream::write::Encoder<'static, Vec<u8>>>,
}

/// Little-endian fields, laid end to end.
#[derive(Default)]
struct Body(Vec<u8>);

impl Body {
    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u32s(self, values: &[u32]) -> Self {
        values.iter().fold(self, |body, value| body.bytes(&value.to_le_bytes()))
    }

    fn u64s(self, values: &[u64]) -> Self {
        values.iter().fold(self, |body, value| body.bytes(&value.to_le_bytes()))
    }

    fn name(self, name: &[u8]) -> Self {
        self.bytes(name).bytes(&[0; 8][name.len() % 8..])
    }

    fn sized_name(self, name: &str) -> Self {
        self.u32s(&[(name.len() + 1).next_multiple_of(8) as u32]).name(name.as_bytes())
    }

    fn trailer(self, cpu: u32, time: u64, (pid, tid): (u32, u32)) -> Self {
        self.u32s(&[pid, tid]).u64s(&[time]).u32s(&[cpu, 0]).u64s(&[IDS[1]])
    }

    fn record(self, kind: u32, misc: u16) -> Vec<u8> {
        let size = u16::try_from(self.0.len() + 8).expect("a record is under 64 KiB");
        Self::default().u32s(&[kind, u32::from(size) << 16 | u32::from(misc)]).bytes(&self.0).0
    }
}

impl<W: Write + Seek> PerfData<W> {
    /// Writes all that comes before the first event.
    pub fn new(out: W, session: Session) -> io::Result<Self> {
        let zstd = session.compressed.then(|| zstd::Encoder::new(Vec::new(), 1)).transpose()?;
        let trace_offsets = vec![0; session.cpus.len() + 1];
        let mut file =
            Self { out, session, position: 0, data_start: 0, index: vec![], trace_offsets, zstd };
        let attrs = file.attrs();
        if file.session.pipe {
            file.write(&Body::default().bytes(b"PERFILE2").u64s(&[16]).0)?;
            for (attr, id) in attrs.into_iter().zip(IDS) {
                file.write(&attr.u64s(&[id]).record(64, 0))?;
            }
            for (feature, data) in file.features() {
                file.write(&Body::default().u64s(&[feature]).bytes(&data.0).record(80, 0))?;
            }
        } else {
            file.write(&Body::default().bytes(&[0; FILE_HEADER as usize]).u64s(&IDS).0)?;
            for (attr, n) in attrs.into_iter().zip(0..) {
                file.write(&attr.u64s(&[FILE_HEADER + 8 * n, 8]).0)?;
            }
        }
        file.data_start = file.position;
        if file.session.timing != Timing::NoConversion {
            file.write(&Body::default().u64s(&[0, 1, 0, 0, u64::MAX, 0x0101]).record(79, 0))?;
        }
        file.write(&file.metadata().record(70, 0))?;
        Ok(file)
    }

    fn attrs(&self) -> [Body; 3] {
        const TIME: u64 = 1 << 2;
        const CPU: u64 = 1 << 7;
        // With IP, TID and IDENTIFIER.
        const SAMPLE: u64 = 0x1_0003 | TIME | CPU;
        const DATA_SRC: u64 = 1 << 15;
        const CGROUP: u64 = 1 << 21;
        // mmap, comm, task, mmap2, context_switch and cgroup.
        const SIDE_BAND: u64 = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 26 | 1 << 32;
        // ts_enable, load_filter and store_filter.
        let config = u64::from(self.session.timing != Timing::NoTimestamps) | 3 << 33;
        // sample_id_all and use_clockid.
        let flags = 1 << 18 | u64::from(self.session.timing == Timing::OtherClock) << 25;
        let left_out = match self.session.target {
            Target::Host => 0,
            Target::Process => CPU,
            Target::Thread => CPU | TIME,
        };
        [
            (SPE_PMU as u32, [config, self.session.period, SAMPLE | DATA_SRC, 4, flags]),
            (1, [9, 1, SAMPLE, 4, flags | SIDE_BAND]),
            (1, [3, 1, SAMPLE & !left_out | CGROUP, 4, flags]),
        ]
        .map(|(pmu, words)| {
            Body::default().u32s(&[pmu, ATTR_SIZE as u32]).u64s(&words).u64s(&[0; 11])
        })
    }

    fn metadata(&self) -> Body {
        let body = Body::default().u32s(&[4, 0]);
        if self.session.metadata == Metadata::V1 {
            return body.u64s(&[SPE_PMU, 1]);
        }
        let body = body.u64s(&[2, 4, SPE_PMU, self.session.cpus.len() as u64]);
        self.session.cpus.iter().zip(0..).fold(body, |body, (model, cpu)| {
            let pmu = if model.is_on_first_pmu { SPE_PMU } else { u64::MAX };
            body.u64s(&[0x1010_1010_1010_1010, cpu, 4, model.midr.into(), pmu])
                .u64s(&[model.min_interval, model.event_filter])
        })
    }

    fn features(&self) -> Vec<(u64, Body)> {
        let cpus = self.session.cpus.len() as u32;
        let new = Body::default;
        let mut features = vec![
            (6, new().sized_name("aarch64")),
            (7, new().u32s(&[cpus, cpus])),
            (9, new().sized_name(&format!("{:#018x}", self.session.cpus[0].midr))),
            (
                14,
                new()
                    .u32s(&[1, 0])
                    .u64s(&[1 << 20, 1 << 20])
                    .sized_name(&format!("0-{}", cpus - 1)),
            ),
            (16, new().u32s(&[1, SPE_PMU as u32]).sized_name("arm_spe_0")),
        ];
        if !self.session.pipe {
            let index = new().u64s(&[self.index.len() as u64]);
            features.push((18, self.index.iter().fold(index, |body, &at| body.u64s(&[at, 48]))));
        }
        if self.session.compressed {
            features.push((27, new().u32s(&[0, 1, 1, 1, 1 << 20])));
        }
        features
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    /// Writes a record that the kernel would have put in the data ring.
    fn event(&mut self, kind: u32, misc: u16, body: Body) -> io::Result<()> {
        let record = body.record(kind, misc);
        match &mut self.zstd {
            Some(zstd) => zstd.write_all(&record),
            None => self.write(&record),
        }
    }

    fn flush_compressed(&mut self) -> io::Result<()> {
        let Some(zstd) = &mut self.zstd else { return Ok(()) };
        zstd.flush()?;
        // Small pieces, so that records span them.
        for piece in std::mem::take(zstd.get_mut()).chunks(4096) {
            self.write(&Body::default().bytes(piece).record(81, 0))?;
        }
        Ok(())
    }

    /// Names a cgroup.
    pub fn cgroup(&mut self, id: u64, path: &[u8]) -> io::Result<()> {
        self.event(19, 0, Body::default().u64s(&[id]).name(path).trailer(0, 0, (0, 0)))
    }

    /// Names a thread that ran before the recording began.
    pub fn thread(&mut self, pid: u32, tid: u32, comm: &[u8]) -> io::Result<()> {
        self.event(3, 0, Body::default().u32s(&[pid, tid]).name(comm).trailer(0, 0, (pid, tid)))
    }

    /// Maps `len` bytes of a file at `start`, from `offset`, with `mmap`'s `prot` bits.
    pub fn mapping(
        &mut self,
        time: u64,
        pid: u32,
        [start, len, offset]: [u64; 3],
        prot: u32,
        path: &str,
    ) -> io::Result<()> {
        let body = Body::default().u32s(&[pid, pid]).u64s(&[start, len, offset, 0, 0, 0]);
        self.event(10, 2, body.u32s(&[prot, 2]).name(path.as_bytes()).trailer(0, time, (pid, pid)))
    }

    /// Starts a process.
    pub fn fork(&mut self, time: u64, parent: u32, child: u32) -> io::Result<()> {
        let body = Body::default().u32s(&[child, parent, child, parent]).u64s(&[time]);
        self.event(7, 0, body.trailer(0, time, (parent, parent)))
    }

    /// Writes a context switch: a sample of the outgoing thread, and a record for each side.
    pub fn switch(&mut self, cpu: u32, switch: &Switch) -> io::Result<()> {
        let &Switch { time, from, to, cgroup, .. } = switch;
        let sample = Body::default().u64s(&[IDS[2], 0]).u32s(&[from.0, from.1]);
        match self.session.target {
            Target::Host => {
                self.event(9, 1, sample.u64s(&[time, cpu.into(), cgroup]))?;
                let [out, into] = [to, from].map(|(pid, tid)| Body::default().u32s(&[pid, tid]));
                self.event(15, 0x2000, out.trailer(cpu, time, from))?;
                self.event(15, 0, into.trailer(cpu, time, to))
            }
            Target::Process => {
                self.event(9, 1, sample.u64s(&[time, cgroup]))?;
                self.event(14, 0x2000, Body::default().trailer(cpu, time, from))?;
                // The idle task is not among the processes.
                if to == (0, 0) { Ok(()) } else { self.switch_in(cpu, time, to) }
            }
            Target::Thread => self.event(9, 1, sample.u64s(&[cgroup])),
        }
    }

    /// Starts the trace for a thread of a [`Target::Process`], and switches it in. One that exits
    /// is never switched out.
    pub fn switch_in(&mut self, cpu: u32, time: u64, ids: (u32, u32)) -> io::Result<()> {
        self.event(12, 0, Body::default().u32s(&[ids.0, ids.1]).trailer(cpu, time, ids))?;
        self.event(14, 0, Body::default().trailer(cpu, time, ids))
    }

    /// Reports that the kernel dropped `count` of this CPU's records.
    pub fn lost(&mut self, cpu: u32, time: u64, count: u64) -> io::Result<()> {
        self.event(2, 0, Body::default().u64s(&[IDS[1], count]).trailer(cpu, time, (0, 0)))
    }

    /// Reports an AUX buffer with these `PERF_AUX_FLAG_*` bits.
    pub fn aux_flags(&mut self, cpu: u32, time: u64, flags: u64) -> io::Result<()> {
        self.event(11, 0, Body::default().u64s(&[0, 0, flags]).trailer(cpu, time, (0, 0)))
    }

    /// Writes SPE bytes of one CPU.
    pub fn trace(&mut self, cpu: u32, bytes: &[u8]) -> io::Result<()> {
        self.auxtrace(cpu as usize, [cpu, u32::MAX, cpu], bytes)
    }

    /// The same for a [`Target::Process`], which names its first thread whichever ones ran.
    pub fn command_trace(&mut self, cpu: u32, tid: u32, bytes: &[u8]) -> io::Result<()> {
        self.auxtrace(cpu as usize, [cpu, tid, cpu], bytes)
    }

    /// Has each ring's next chunk begin at its start again, as a snapshot's does.
    pub fn rewind_rings(&mut self) {
        self.trace_offsets.fill(0);
    }

    /// Writes SPE bytes of one thread, as `perf record --per-thread` does.
    pub fn thread_trace(&mut self, tid: u32, bytes: &[u8]) -> io::Result<()> {
        self.auxtrace(self.session.cpus.len(), [0, tid, u32::MAX], bytes)
    }

    fn auxtrace(&mut self, stream: usize, ids: [u32; 3], bytes: &[u8]) -> io::Result<()> {
        self.flush_compressed()?;
        let size = bytes.len().next_multiple_of(8);
        let offset = self.trace_offsets[stream];
        self.trace_offsets[stream] += size as u64;
        self.index.push(self.position);
        self.write(
            &Body::default().u64s(&[size as u64, offset, 0]).u32s(&ids).u32s(&[0]).record(71, 0),
        )?;
        self.write(bytes)?;
        self.write(&[0; 8][..size - bytes.len()])
    }

    /// Ends one pass over all the rings.
    pub fn round(&mut self) -> io::Result<()> {
        self.flush_compressed()?;
        self.write(&Body::default().record(68, 0))
    }

    /// Completes the file.
    pub fn finish(mut self) -> io::Result<W> {
        self.round()?;
        if !self.session.pipe {
            let data_size = self.position - self.data_start;
            let features = self.features();
            let mut offset = self.position + 16 * features.len() as u64;
            for (_, data) in &features {
                self.write(&Body::default().u64s(&[offset, data.0.len() as u64]).0)?;
                offset += data.0.len() as u64;
            }
            features.iter().try_for_each(|(_, data)| self.write(&data.0))?;

            let (entry, count) = (ATTR_SIZE + 16, IDS.len() as u64);
            let header = Body::default()
                .bytes(b"PERFILE2")
                .u64s(&[FILE_HEADER, entry, FILE_HEADER + 8 * count, entry * count])
                .u64s(&[self.data_start, data_size, 0, 0])
                .u64s(&[features.iter().map(|(bit, _)| 1 << bit).sum(), 0, 0, 0]);
            self.out.seek(SeekFrom::Start(0))?;
            self.out.write_all(&header.0)?;
        }
        self.out.flush()?;
        Ok(self.out)
    }
}
