//! Bytes to records.
//!
//! [`general`] reads any record packet by packet, and is the reference. A core writes only a few
//! record layouts, though, so [`Decoder`] remembers those it has met and reads their fields at
//! fixed offsets.

mod general;
mod kernel;
mod layout;
mod layouts;
mod packet;
mod probes;
#[cfg(test)]
mod tests;

use crate::model::{Record, Sample};
use general::Step;
use kernel::Kernel;
use layouts::Layouts;

/// The architecture's limit on the size of a record.
pub const MAX_RECORD: usize = 2048;

#[derive(Default)]
pub struct Decoder {
    layouts: Layouts,
    kernel: Kernel,
    damaged: u64,
}

impl Decoder {
    /// Moves records from the front of `trace` into `samples`, until either runs out. Returns how
    /// many it moved.
    ///
    /// `finish` gets each in turn, to fill in the rest of it. Finding the next record is a chain of
    /// dependent loads, and that work is done while the CPU waits for them.
    pub fn fill(
        &mut self,
        trace: &mut Trace<'_>,
        samples: &mut [Sample],
        mut finish: impl FnMut(&mut Sample),
    ) -> usize {
        let mut filled = 0;
        loop {
            let (len, more) =
                self.kernel.fill(&self.layouts, trace.rest, &mut samples[filled..], &mut finish);
            (trace.rest, filled) = (&trace.rest[len..], filled + more);
            let Some(sample) = samples.get_mut(filled) else { return filled };
            if !trace.skip_padding() {
                let last = self.layouts.take_near_end(&mut trace.rest);
                let Some(record) = last.or_else(|| self.next_unfamiliar(trace)) else {
                    return filled;
                };
                sample.record = record;
                finish(sample);
                filled += 1;
            }
        }
    }

    fn next_unfamiliar(&mut self, trace: &mut Trace<'_>) -> Option<Record> {
        loop {
            trace.skip_padding();
            let (step, len) = general::read(trace.rest, trace.position());
            match step {
                Step::Record(_) => self.layouts.learn(trace.rest),
                Step::Unclosed if trace.continues && len <= MAX_RECORD => return None,
                Step::Unclosed | Step::Damaged => self.damaged += 1,
                Step::End => return None,
            }
            trace.rest = &trace.rest[len..];
            if let Step::Record(record) = step {
                return Some(record);
            }
        }
    }

    /// The records dropped so far, for lack of an Events packet or a closing packet.
    pub fn damaged(&self) -> u64 {
        self.damaged
    }
}

/// SPE bytes being decoded, from a record boundary on.
pub struct Trace<'a> {
    rest: &'a [u8],
    /// The offset of its end in its chunk.
    end: usize,
    continues: bool,
}

impl<'a> Trace<'a> {
    /// If the trace `continues`, a record that the end cuts off is not damaged: it is left in
    /// [`Trace::rest`].
    pub fn new(bytes: &'a [u8], continues: bool) -> Self {
        Self { rest: bytes, end: bytes.len(), continues }
    }

    /// Says that it begins this far into its chunk, which alignment packets depend on.
    pub fn at(self, position: usize) -> Self {
        Self { end: position + self.rest.len(), ..self }
    }

    pub fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Returns whether there was any.
    fn skip_padding(&mut self) -> bool {
        let padding = self.rest.iter().take_while(|&&byte| byte == 0).count();
        self.rest = &self.rest[padding..];
        padding > 0
    }
}

/// The records of `bytes`, and the number dropped. Both kernels must agree on them.
#[cfg(any(test, fuzzing))]
pub fn all(bytes: &[u8]) -> (Vec<Record>, u64) {
    let [fastest, scalar] = [Kernel::default(), Kernel::SCALAR].map(|kernel| {
        let mut decoder = Decoder { kernel, ..Decoder::default() };
        let (mut trace, mut records) = (Trace::new(bytes, false), Vec::new());
        let mut batch = [Sample::default(); 7];
        while decoder.fill(&mut trace, &mut batch, |sample| records.push(sample.record)) > 0 {}
        (records, decoder.damaged())
    });
    assert_eq!(fastest, scalar);
    fastest
}

/// The same, without layouts.
#[cfg(any(test, fuzzing))]
pub fn all_by_reference(bytes: &[u8]) -> (Vec<Record>, u64) {
    let (mut records, mut damaged, mut at) = (Vec::new(), 0, 0);
    loop {
        let (step, len) = general::read(&bytes[at..], at);
        at += len;
        match step {
            Step::Record(record) => records.push(record),
            Step::Damaged | Step::Unclosed => damaged += 1,
            Step::End => return (records, damaged),
        }
    }
}
