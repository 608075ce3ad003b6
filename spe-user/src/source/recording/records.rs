//! The stream of records in a perf.data file or pipe.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};

use bytes::Buf;

use super::attrs::Attr;
use super::caveat::Caveat;
use super::compressed::Decompressor;
use super::error::{Error, within};
use super::file::MAX_FEATURE_LEN;
use super::metadata::{Metadata, cpu_number};
use super::switches::Switches;
use super::{Header, side_band, stream_trace};
use crate::model::{Chunk, Cpu, Input, Loss, Owner, Recent, Sink, Tid, Weight};

/// Records from this kind on are perf's own, not the kernel's.
const HEADER_ATTR: u32 = 64;
const HEADER_TRACING_DATA: u32 = 66;
const HEADER_BUILD_ID: u32 = 67;
const FINISHED_ROUND: u32 = 68;
const AUXTRACE_INFO: u32 = 70;
const AUXTRACE: u32 = 71;
const TIME_CONV: u32 = 79;
const HEADER_FEATURE: u32 = 80;
const COMPRESSED: u32 = 81;
const COMPRESSED2: u32 = 83;

/// The kernel's largest AUX ring.
const MAX_CHUNK: u64 = 4 << 30;

/// Why the records ended before they should have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cut {
    #[error("the recording is cut short")]
    Short,
    #[error("perf was stopped before it finished the recording")]
    Unfinished,
    #[error("the recording is damaged at a record with no size")]
    Damaged,
}

/// Looks ahead in a pipe for the features that a file has in its header, and returns what it read.
pub fn preamble(input: &mut impl Read, metadata: &mut Metadata) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < MAX_FEATURE_LEN {
        let start = bytes.len();
        input.take(8).read_to_end(&mut bytes)?;
        let Some((header @ Header { kind: HEADER_ATTR | HEADER_FEATURE, .. }, _)) =
            Header::split(&bytes[start..])
        else {
            break;
        };
        input.take(header.body_len().unwrap_or(0) as u64).read_to_end(&mut bytes)?;
        let mut body = &bytes[start + 8..];
        if let (HEADER_FEATURE, Ok(feature)) = (header.kind, body.try_get_u64_le()) {
            metadata.feature(feature, body);
        }
    }
    Ok(bytes)
}

pub struct Records<'a> {
    metadata: &'a mut Metadata,
    switches: Switches,
    zstd: Zstd,
    /// How far the last chunk of each ring reached into its trace.
    ends: Recent<u32, u64, { Cpu::LIMIT as usize }>,
    /// The CPUs that had a trace.
    pub traced: BTreeSet<Cpu>,
    pub caveats: BTreeSet<Caveat>,
}

enum Zstd {
    Unused,
    Running(Box<Decompressor>),
    /// A stream cannot be picked up again after damage.
    Broken,
}

impl<'a> Records<'a> {
    pub fn new(metadata: &'a mut Metadata) -> Self {
        let (ends, traced, caveats) = Default::default();
        Self { metadata, switches: Switches::new(), zstd: Zstd::Unused, ends, traced, caveats }
    }

    pub fn read(
        &mut self,
        input: &mut impl BufRead,
        sink: &mut dyn Sink,
    ) -> Result<Option<Cut>, Error> {
        let mut buffer = vec![0; usize::from(u16::MAX)];
        while !sink.is_closed() && self.skim(input, sink)? {
            match self.next(input, &mut buffer, sink) {
                Ok(None) => {}
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Ok(Some(Cut::Short));
                }
                end => return end,
            }
        }
        Ok(None)
    }

    /// Takes the kernel's records where they lie in the buffer, up to one that is perf's own or
    /// is not all there. Returns whether any input is left.
    fn skim(&mut self, input: &mut impl BufRead, sink: &mut dyn Sink) -> io::Result<bool> {
        let buffered = input.fill_buf()?;
        let mut rest = buffered;
        while let Some((header @ Header { kind: ..HEADER_ATTR, .. }, after)) = Header::split(rest)
            && let Some((body, after)) =
                header.body_len().and_then(|len| after.split_at_checked(len))
        {
            side_band::record(header, body, self.metadata, &mut self.switches, sink);
            rest = after;
        }
        self.switches.flush(sink);
        let taken = buffered.len() - rest.len();
        input.consume(taken);
        Ok(!input.fill_buf()?.is_empty())
    }

    fn next(
        &mut self,
        input: &mut impl BufRead,
        buffer: &mut [u8],
        sink: &mut dyn Sink,
    ) -> Result<Option<Cut>, Error> {
        let mut header = [0; 8];
        input.read_exact(&mut header)?;
        let header = Header::from(header);
        let Some(len) = header.body_len() else { return Ok(Some(Cut::Damaged)) };
        input.read_exact(&mut buffer[..len])?;
        let mut body = &buffer[..len];

        match header.kind {
            ..HEADER_ATTR => {
                side_band::record(header, body, self.metadata, &mut self.switches, sink);
            }
            AUXTRACE => self.auxtrace(body, input, sink)?,
            FINISHED_ROUND => sink.accept(Input::Round),
            COMPRESSED => self.decompress(body, sink)?,
            COMPRESSED2 => {
                let len = body.try_get_u64_le().map_or(0, |len| len.min(body.len() as u64));
                self.decompress(&body[..len as usize], sink)?;
            }
            AUXTRACE_INFO => self.metadata.auxtrace_info(body)?,
            TIME_CONV => self.metadata.time_conv(body).map_err(|_| Error::Damaged("clock"))?,
            HEADER_BUILD_ID => self.metadata.add_build_id(header.misc, body),
            HEADER_FEATURE => {
                if let Ok(feature) = body.try_get_u64_le() {
                    self.metadata.feature(feature, body);
                }
            }
            HEADER_ATTR => {
                let attr = Attr::parse(body).map_err(|_| Error::Damaged("list of events"))?;
                let attr_len = (&body[4..]).get_u32_le() as usize;
                self.metadata.attrs.add(attr, body.get(attr_len..).unwrap_or_default())?;
            }
            HEADER_TRACING_DATA => {
                let len = body.try_get_u32_le().map_err(|_| Error::Damaged("tracing data"))?;
                io::copy(&mut input.take(len.into()), &mut io::sink())?;
            }
            _ => {}
        }
        self.switches.flush(sink);
        Ok(None)
    }

    /// The payload follows the record, outside the size in its header.
    fn auxtrace(
        &mut self,
        body: &[u8],
        input: &mut impl BufRead,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let body = body.get(..36).ok_or(Error::Damaged("trace record"))?;
        let len = within("size of a trace chunk", (&body[..8]).get_u64_le(), MAX_CHUNK)?;
        let [tid, cpu] =
            [28, 32].map(|at| Some((&body[at..]).get_u32_le()).filter(|&id| id != u32::MAX));
        let (tid, cpu) = (tid.map(Tid), cpu.map(|cpu| cpu_number(cpu.into())).transpose()?);
        self.metadata.pmu.ok_or(Error::LateMetadata)?;
        self.traced.extend(cpu);
        self.note_chunk((&body[24..]).get_u32_le(), (&body[8..]).get_u64_le(), len);

        let (origin, sampling) = (self.metadata.origin(cpu), self.metadata.sampling(cpu));
        let owner = match cpu {
            Some(cpu) => self.owner_on(cpu, tid, sink),
            None => Some(tid.map(Owner::thread).unwrap_or_default()),
        };
        self.switches.flush(sink);
        let weight = sampling.map_or(Weight(1), |sampling| sampling.period.weight(sampling.jitter));
        let mut payload = input.take(len);
        stream_trace(&mut payload, Chunk { origin, weight, owner, bytes: &[] }, sink)?;
        if payload.limit() > 0 {
            Err(io::Error::from(io::ErrorKind::UnexpectedEof).into())
        } else {
            Ok(())
        }
    }

    fn note_chunk(&mut self, ring: u32, offset: u64, len: u64) {
        const MAX_PADDING: u64 = 7;
        let end = offset.saturating_add(len).saturating_sub(MAX_PADDING);
        if offset < std::mem::replace(self.ends.entry(ring), end) {
            self.caveats.insert(Caveat::Overlap);
        }
    }

    /// `None` if the CPU's switches can tell. `tid` is a command's first thread, whichever ones ran.
    fn owner_on(&mut self, cpu: Cpu, tid: Option<Tid>, sink: &mut dyn Sink) -> Option<Owner> {
        if let Some(mismatch) = self.metadata.mismatch(cpu) {
            self.caveats.insert(Caveat::Unmatched(mismatch));
            return Some(Owner::default());
        }
        tid.into_iter().for_each(|tid| self.switches.assume(cpu, tid, sink));
        None
    }

    fn decompress(&mut self, piece: &[u8], sink: &mut dyn Sink) -> Result<(), Error> {
        if let Zstd::Unused = self.zstd {
            self.zstd = Zstd::Running(Box::new(Decompressor::new()?));
        }
        if let Zstd::Running(zstd) = &mut self.zstd
            && let Err(error) = zstd.feed(piece, |header, body| {
                side_band::record(header, body, self.metadata, &mut self.switches, sink);
            })
        {
            tracing::warn!(%error, "the compressed records are damaged, so later samples lack their switches");
            self.zstd = Zstd::Broken;
            sink.accept(Input::Loss(Loss::SideBand, 1));
            self.switches.lose_all(self.metadata.cpus.len(), sink);
        }
        Ok(())
    }
}
