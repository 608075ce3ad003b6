//! The front of the pipeline: decode, classify and attribute.

use std::time::Duration;

use crate::attribute::{Attributor, Output, Patience};
use crate::classify::{C2c, Classifier, Model};
use crate::decode::{Decoder, Trace};
use crate::model::{Chunk, Clock, Cpu, Input, PerfTime, Sample, Weight};

/// Samples go from stage to stage in batches that fit the 64 KiB L1 cache of an Arm server core.
const BATCH: usize = 512;

pub struct Intake {
    decoder: Decoder,
    /// One for each kind of CPU.
    classifiers: Vec<Classifier>,
    c2c: C2c,
    attributor: Attributor,
    batch: Box<[Sample; BATCH]>,
    /// The start of a record that the next piece of its chunk completes.
    carry: Vec<u8>,
    /// By CPU, after one for the traces that have none.
    streams: Vec<Stream>,
    samples: u64,
}

#[derive(Clone, Default)]
struct Stream {
    operations: u64,
    latest: Option<PerfTime>,
    /// From its first sample to its latest.
    covered: Duration,
}

impl Stream {
    /// A longer step than this is taken for a damaged timestamp.
    const MAX_GAP: Duration = Duration::from_secs(3600);

    fn advance(&mut self, time: PerfTime) {
        let before = self.latest.replace(time).unwrap_or(time);
        let gap = Duration::from_nanos(time.0.saturating_sub(before.0));
        self.covered += if gap <= Self::MAX_GAP { gap } else { Duration::ZERO };
    }
}

impl Intake {
    pub fn new(patience: Patience) -> Self {
        Self {
            decoder: Decoder::default(),
            classifiers: Vec::new(),
            c2c: C2c::default(),
            attributor: Attributor::new(patience),
            batch: Box::new([Sample::default(); BATCH]),
            carry: Vec::new(),
            streams: Vec::new(),
            samples: 0,
        }
    }

    /// Takes the inputs that these stages need, and ignores the rest.
    #[inline]
    pub fn accept(&mut self, input: &Input<'_>, out: &mut impl Output) {
        match *input {
            Input::Trace(ref chunk) => self.chunk(chunk, false, out),
            Input::TracePiece(ref chunk) => self.chunk(chunk, true, out),
            Input::Intervals(cpu, intervals) => self.attributor.intervals(cpu, intervals, out),
            Input::Running(cpu, owner) => self.attributor.running(cpu, owner),
            Input::Thread(time, event) => self.attributor.thread(time, event),
            Input::Horizon(time) => self.attributor.end_round(Some(time), out),
            Input::Round => self.attributor.end_round(None, out),
            _ => {}
        }
    }

    pub fn finish(&mut self, out: &mut impl Output) {
        self.attributor.finish(out);
    }

    #[inline(never)]
    fn chunk(&mut self, chunk: &Chunk<'_>, continues: bool, out: &mut impl Output) {
        if self.carry.is_empty() {
            let rest = self.decode(chunk, Trace::new(chunk.bytes, continues), out);
            self.carry.extend_from_slice(rest);
        } else {
            let mut bytes = std::mem::take(&mut self.carry);
            bytes.extend_from_slice(chunk.bytes);
            let rest = self.decode(chunk, Trace::new(&bytes, continues), out).len();
            bytes.drain(..bytes.len() - rest);
            self.carry = bytes;
        }
        if !continues {
            self.carry.clear();
            chunk.origin.cpu.into_iter().for_each(|cpu| self.attributor.end_chunk(cpu));
        }
    }

    /// Returns the bytes of a record that `trace` cuts off.
    fn decode<'a>(
        &mut self,
        chunk: &Chunk<'_>,
        mut trace: Trace<'a>,
        out: &mut impl Output,
    ) -> &'a [u8] {
        let Chunk { origin, weight, owner, .. } = *chunk;
        let classifier = classifier(&mut self.classifiers, Model::of(&origin));
        let stream = stream(&mut self.streams, origin.cpu);
        let clock = origin.clock.unwrap_or(Clock::NANOSECONDS);
        let mut time = stream.latest.unwrap_or_default();
        loop {
            let len = self.decoder.fill(&mut trace, &mut *self.batch);
            let samples = &mut self.batch[..len];
            classifier.classify(samples, &mut self.c2c);
            time = stamp(samples, clock, time, weight);
            let Some(first) = samples.first() else { return trace.rest() };
            self.samples += len as u64;
            stream.operations = stream.operations.wrapping_add(len as u64 * u64::from(weight.0));
            stream.advance(first.time);
            stream.advance(time);
            match (origin.cpu, owner) {
                (Some(cpu), None) => self.attributor.samples(cpu, &origin, samples, out),
                _ => self.attributor.samples_of(owner.unwrap_or_default(), &origin, samples, out),
            }
        }
    }

    /// The records decoded so far.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    pub fn damaged_records(&self) -> u64 {
        self.decoder.damaged()
    }

    pub fn forgotten_intervals(&self) -> u64 {
        self.attributor.forgotten()
    }

    /// The operations that this CPU's samples stand for. The count wraps.
    pub fn operations(&self, cpu: Cpu) -> u64 {
        self.streams.get(cpu.index() + 1).map_or(0, |stream| stream.operations)
    }

    /// The time from each CPU's first sample to its last, summed.
    pub fn time_covered(&self) -> Duration {
        self.streams.iter().map(|stream| stream.covered).sum()
    }

    pub fn c2c(&mut self) -> C2c {
        self.classifiers.iter_mut().for_each(|classifier| classifier.drain_into(&mut self.c2c));
        self.c2c
    }

    pub fn reports_hitm(&self) -> bool {
        self.classifiers.iter().any(|classifier| classifier.model().reports_hitm())
    }
}

/// Gives each sample its time and weight. Takes the time before them, and returns the last.
#[inline(never)]
fn stamp(samples: &mut [Sample], clock: Clock, mut time: PerfTime, weight: Weight) -> PerfTime {
    for sample in samples {
        time = sample.record.timestamp().map_or(time, |ticks| clock.time(ticks));
        (sample.time, sample.weight) = (time, weight);
    }
    time
}

fn classifier(classifiers: &mut Vec<Classifier>, model: Model) -> &mut Classifier {
    let index = classifiers.iter().position(|classifier| classifier.model() == model);
    let index = index.unwrap_or_else(|| {
        classifiers.push(Classifier::new(model));
        classifiers.len() - 1
    });
    &mut classifiers[index]
}

fn stream(streams: &mut Vec<Stream>, cpu: Option<Cpu>) -> &mut Stream {
    let index = cpu.map_or(0, |cpu| cpu.index() + 1);
    streams.resize(streams.len().max(index + 1), Stream::default());
    &mut streams[index]
}
