//! The front of the pipeline: decode, classify and attribute.

use std::time::Duration;

use crate::attribute::{Attributor, Output, Patience};
use crate::classify::{C2c, Classifier, Model};
use crate::decode::{Decoder, MAX_RECORD, Trace};
use crate::model::{Chunk, Clock, Cpu, Input, PerfTime, Sample, Task, prefetch};

/// Samples go from stage to stage in batches that take a quarter of an Arm server core's L1 cache.
const BATCH: usize = 256;

pub struct Intake {
    decoder: Decoder,
    /// One for each kind of CPU.
    classifiers: Vec<Classifier>,
    c2c: C2c,
    attributor: Attributor,
    batch: Box<[Sample; BATCH]>,
    /// The start of a record that the next piece of its chunk completes.
    carry: Vec<u8>,
    /// The bytes of that chunk that have been decoded.
    position: usize,
    /// By CPU, after one for the traces that have none.
    streams: Vec<Stream>,
    samples: u64,
}

#[derive(Clone, Default)]
struct Stream {
    operations: u64,
    latest: PerfTime,
    is_within_chunk: bool,
    /// From its first sample up to `counted`. Only the first and last sample of each chunk count,
    /// so a damaged timestamp between them does no harm.
    covered: Duration,
    counted: Option<PerfTime>,
}

impl Stream {
    /// A longer step than this is taken for a damaged timestamp.
    const MAX_GAP: Duration = Duration::from_secs(3600);

    fn enter_chunk(&mut self, first: PerfTime) {
        if !std::mem::replace(&mut self.is_within_chunk, true) {
            self.count(first);
        }
    }

    fn end_chunk(&mut self) {
        if std::mem::take(&mut self.is_within_chunk) {
            self.count(self.latest);
        }
    }

    fn count(&mut self, time: PerfTime) {
        let before = self.counted.replace(time).unwrap_or(time);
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
            position: 0,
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
        prefetch::start(chunk.bytes);
        let bytes =
            if self.carry.is_empty() { chunk.bytes } else { self.mend(chunk, continues, out) };
        let rest = self.decode(chunk, Trace::new(bytes, continues), out);
        self.carry.extend_from_slice(rest);
        if !continues {
            self.carry.clear();
            self.position = 0;
            stream(&mut self.streams, chunk.origin.cpu).end_chunk();
            chunk.origin.cpu.into_iter().for_each(|cpu| self.attributor.end_chunk(cpu));
        }
    }

    /// Completes the record that was cut, and returns the bytes that can be read in place.
    fn mend<'a>(&mut self, chunk: &Chunk<'a>, continues: bool, out: &mut impl Output) -> &'a [u8] {
        let (head, tail) = chunk.bytes.split_at(chunk.bytes.len().min(MAX_RECORD));
        let mut joint = std::mem::take(&mut self.carry);
        joint.extend_from_slice(head);
        let left = self.decode(chunk, Trace::new(&joint, continues || !tail.is_empty()), out).len();
        let (carried, unread) = match tail {
            [] => (left, tail),
            // More than `head` is left only of endless alignment packets, which hold nothing.
            _ => (0, &chunk.bytes[head.len().saturating_sub(left)..]),
        };
        joint.drain(..joint.len() - carried);
        self.carry = joint;
        unread
    }

    /// Returns the bytes of a record that `trace` cuts off.
    fn decode<'a>(
        &mut self,
        chunk: &Chunk<'_>,
        trace: Trace<'a>,
        out: &mut impl Output,
    ) -> &'a [u8] {
        let Chunk { origin, weight, owner, .. } = *chunk;
        let mut trace = trace.at(self.position);
        let classifier = classifier(&mut self.classifiers, Model::of(&origin));
        let stream = stream(&mut self.streams, origin.cpu);
        let clock = origin.clock.unwrap_or(Clock::NANOSECONDS);
        loop {
            let mut time = stream.latest;
            let (mut classify, convert) = (classifier.counting(&mut self.c2c), clock.converter());
            let len = self.decoder.fill(&mut trace, &mut *self.batch, move |sample| {
                time = sample.record.timestamp().map_or(time, &convert);
                (sample.class, sample.time) = (classify(&sample.record), time);
            });
            let samples = &self.batch[..len];
            let Some(first) = samples.first() else {
                self.position = trace.position();
                return trace.rest();
            };
            self.samples += len as u64;
            stream.operations = stream.operations.wrapping_add(len as u64 * u64::from(weight.0));
            stream.latest = samples[len - 1].time;
            // Ticks of an unknown length put samples in order, and measure nothing.
            if origin.clock.is_some() {
                stream.enter_chunk(first.time);
            }
            match (origin.cpu, owner) {
                (Some(cpu), None) => self.attributor.samples(cpu, &origin, weight, samples, out),
                _ => {
                    let owner = owner.unwrap_or_default();
                    self.attributor.samples_of(owner, &origin, weight, samples, out);
                }
            }
        }
    }

    /// As [`Attributor::complete`].
    pub fn complete(&self, task: Task) -> Task {
        self.attributor.complete(task)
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

    pub fn can_show_contention(&self) -> bool {
        self.classifiers.iter().any(Classifier::can_show_contention)
    }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{CgroupId, Origin, Run, Weight};
    use crate::testing::seeded;

    impl Output for Vec<Sample> {
        fn runs(&mut self, runs: &[Run<'_>]) {
            self.extend(runs.iter().flat_map(|run| run.samples));
        }

        fn resolve(&mut self, _: CgroupId, _: Option<CgroupId>) {}
    }

    fn feed(mut bytes: &[u8], pieces: &[usize]) -> (Intake, Vec<Sample>) {
        let (mut intake, mut samples) = (Intake::new(Patience::OneRound), Vec::new());
        let origin = Origin { clock: Some(Clock::NANOSECONDS), ..Origin::default() };
        let chunk = |bytes| Chunk { origin, weight: Weight(1), owner: None, bytes };
        for piece in pieces.iter().map_while(|&len| bytes.split_off(..len)) {
            intake.accept(&Input::TracePiece(chunk(piece)), &mut samples);
        }
        intake.accept(&Input::Trace(chunk(bytes)), &mut samples);
        (intake, samples)
    }

    fn samples(bytes: &[u8], pieces: &[usize]) -> (Vec<Sample>, u64) {
        let (intake, samples) = feed(bytes, pieces);
        (samples, intake.damaged_records())
    }

    #[test]
    fn alignment_is_to_the_chunk_and_not_to_a_piece() {
        let bytes = [0x42, 0x02, 0x01, 0x22, 0x00, 0xff, 0xff, 0xff].repeat(400);
        for cut in 1..20 {
            let (samples, damaged) = samples(&bytes, &[cut]);
            assert_eq!((samples.len(), damaged), (400, 0), "{cut}");
        }
    }

    #[test]
    fn a_damaged_timestamp_within_a_chunk_covers_no_time() {
        let mut bytes = Vec::new();
        for n in 0..1000 {
            let time = if n == BATCH as u64 { 1 << 40 } else { n };
            spe_sim::Record::store(4, 8).at(time).encode(&mut bytes);
        }
        assert_eq!(feed(&bytes, &[]).0.time_covered(), Duration::from_nanos(999));
    }

    proptest! {
        #![proptest_config(seeded(32))]

        #[test]
        fn a_chunk_may_be_cut_anywhere(
            pieces in prop::collection::vec(prop_oneof![0..40usize, 2000..2100usize, 0..6000usize], 1..12),
        ) {
            let mut host = spe_sim::fleet(1, 4);
            host.format = spe_sim::Format::Mixed;
            let slice = host.run(0, spe_sim::Host::EPOCH + 5_000_000, 4096);
            let whole = samples(&slice.trace, &[]);
            prop_assert_eq!((whole.0.len() as u64, whole.1), (slice.records, 0));
            prop_assert_eq!(samples(&slice.trace, &pieces), whole);
        }
    }
}
