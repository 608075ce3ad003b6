//! Recordings: perf.data as a file or a pipe, and bare SPE bytes. All of them are streamed.

mod attrs;
mod caveat;
mod compressed;
mod error;
mod file;
mod metadata;
mod records;
mod side_band;
mod switches;

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Seek};

pub use caveat::Caveat;
pub use error::Error;
pub use records::Cut;

use crate::model::{
    Chunk, Cpu, CpuState, CpuStatus, CpuTime, Input, Midr, Origin, Owner, Period, Sink, Weight,
};
use metadata::Metadata;
use records::Records;

const MAGIC: &[u8] = b"PERFILE2";
const PIPE_HEADER_LEN: u64 = 16;

/// Small enough to stay in the L2 cache between being read and being decoded.
const READ_BUFFER: usize = 128 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The input is bare SPE bytes.
    pub raw: bool,
    /// The CPU model, in place of the recorded one.
    pub midr: Option<Midr>,
    /// The period of bare SPE bytes. Without it, each sample stands for itself.
    pub period: Option<Period>,
}

pub struct Recording<'a> {
    input: Box<dyn Read + 'a>,
    format: Format,
    metadata: Metadata,
}

#[derive(Clone, Copy)]
enum Format {
    Raw(Option<Period>),
    Pipe,
    /// With the length of its records, if perf got as far as writing that.
    File(Option<u64>),
}

/// What is known once a recording has been read.
#[derive(Debug)]
pub struct Summary {
    pub cpus: Vec<CpuStatus>,
    pub cut: Option<Cut>,
    pub caveats: BTreeSet<Caveat>,
}

impl<'a> Recording<'a> {
    /// `input` may be a pipe, on which seeking fails.
    pub fn open(mut input: impl Read + Seek + 'a, options: Options) -> Result<Self, Error> {
        let mut start = Vec::new();
        input.by_ref().take(PIPE_HEADER_LEN).read_to_end(&mut start)?;
        let header_len =
            start.strip_prefix(MAGIC).map(|len| len.try_into().map(u64::from_le_bytes));
        let mut metadata = Metadata::default();
        metadata.midr_override = options.midr;

        let (format, input): (_, Box<dyn Read>) = match header_len {
            _ if start.is_empty() => return Err(Error::Empty),
            None if options.raw => {
                (Format::Raw(options.period), Box::new(io::Cursor::new(start).chain(input)))
            }
            None if start.starts_with(b"2ELIFREP") => return Err(Error::BigEndian),
            None => return Err(Error::NotPerfData),
            Some(_) if options.raw => return Err(Error::NotRaw),
            Some(Err(_)) => return Err(Error::CutShort("header")),
            Some(Ok(PIPE_HEADER_LEN)) => {
                let preamble = records::preamble(&mut input, &mut metadata)?;
                (Format::Pipe, Box::new(io::Cursor::new(preamble).chain(input)))
            }
            Some(Ok(..file::HEADER_LEN)) => return Err(Error::Damaged("header")),
            Some(Ok(_)) if input.rewind().is_ok() => {
                (Format::File(file::open(&mut input, &mut metadata)?), Box::new(input))
            }
            // A file keeps the CPU model at its end, so one that comes through a pipe is spooled.
            Some(Ok(_)) => {
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut start.chain(input), &mut spool)?;
                (Format::File(file::open(&mut spool, &mut metadata)?), Box::new(spool))
            }
        };
        Ok(Self { input, format, metadata })
    }

    /// The cache line size of the recorded machine. Only recent perf writes it.
    pub fn line_size(&self) -> Option<u32> {
        self.metadata.line_size
    }

    pub fn read(mut self, sink: &mut dyn Sink) -> Result<Summary, Error> {
        let len = if let Format::File(Some(len)) = self.format { len } else { u64::MAX };
        let mut input = BufReader::with_capacity(READ_BUFFER, self.input.take(len));
        if let Format::Raw(period) = self.format {
            let origin = Origin { midr: self.metadata.midr_override, ..Origin::default() };
            let weight = period.map_or(Weight(1), |period| period.weight(false));
            stream_trace(
                &mut input,
                Chunk { origin, weight, owner: Some(Owner::default()), bytes: &[] },
                sink,
            )?;
            let cpu = CpuStatus {
                cpu: Cpu(0),
                midr: origin.midr,
                state: CpuState::Sampling,
                period,
                time: CpuTime::default(),
            };
            return Ok(Summary { cpus: vec![cpu], cut: None, caveats: BTreeSet::new() });
        }

        let mut records = Records::new(&mut self.metadata);
        let cut = records.read(&mut input, sink)?.or(match self.format {
            Format::File(Some(_)) if input.get_ref().limit() > 0 => Some(Cut::Short),
            Format::File(None) => Some(Cut::Unfinished),
            _ => None,
        });
        let Records { traced, caveats, .. } = records;
        let metadata = &self.metadata;
        let cut = cut.or(metadata.is_cut.then_some(Cut::Short));
        if metadata.pmu.is_none() {
            return Err(if cut == Some(Cut::Short) {
                Error::CutShort("metadata")
            } else {
                Error::NoSpe
            });
        }

        let mut cpus: Vec<_> = metadata.cpus.keys().copied().collect();
        if cpus.is_empty() {
            cpus.extend(&traced);
        }
        if cpus.is_empty() {
            cpus.extend((0..metadata.online_cpus.unwrap_or(1).clamp(1, Cpu::LIMIT)).map(Cpu));
        }
        let status = |cpu| status(metadata, cpu, traced.contains(&cpu));
        Ok(Summary { cpus: cpus.into_iter().map(status).collect(), cut, caveats })
    }
}

fn status(metadata: &Metadata, cpu: Cpu, is_traced: bool) -> CpuStatus {
    // perf describes only the first SPE PMU.
    let has_spe = is_traced || metadata.cpus.get(&cpu).is_none_or(|info| info.pmu.is_some());
    CpuStatus {
        cpu,
        midr: metadata.origin(Some(cpu)).midr,
        state: if has_spe { CpuState::Sampling } else { CpuState::Unsupported },
        time: CpuTime::default(),
        period: metadata.sampling(Some(cpu)).filter(|_| has_spe).map(|sampling| sampling.period),
    }
}

/// Yields all of `input` as the bytes of one chunk, a buffer at a time.
fn stream_trace(input: &mut impl BufRead, chunk: Chunk<'_>, sink: &mut dyn Sink) -> io::Result<()> {
    loop {
        let bytes = input.fill_buf()?;
        if bytes.is_empty() || sink.is_closed() {
            sink.accept(Input::Trace(Chunk { bytes, ..chunk }));
            return Ok(());
        }
        sink.accept(Input::TracePiece(Chunk { bytes, ..chunk }));
        let len = bytes.len();
        input.consume(len);
    }
}

/// `struct perf_event_header`.
#[derive(Clone, Copy, Debug)]
struct Header {
    kind: u32,
    misc: u16,
    size: u16,
}

impl From<[u8; 8]> for Header {
    fn from(bytes: [u8; 8]) -> Self {
        let word = u64::from_le_bytes(bytes);
        Self { kind: word as u32, misc: (word >> 32) as u16, size: (word >> 48) as u16 }
    }
}

impl Header {
    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        bytes.split_first_chunk().map(|(&header, rest)| (header.into(), rest))
    }

    fn body_len(self) -> Option<usize> {
        usize::from(self.size).checked_sub(8)
    }
}
