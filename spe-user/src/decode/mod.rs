//! Bytes to records.
//!
//! [`general`] reads any record packet by packet, and is the reference. A core writes only a few
//! record layouts, though, so [`Decoder`] remembers those it has met and reads their fields at
//! fixed offsets.

mod general;
mod layout;
mod layouts;
mod packet;
#[cfg(test)]
mod tests;

use crate::model::Record;
use general::Step;
use layouts::Layouts;

/// The architecture's limit on the size of a record.
const MAX_RECORD: usize = 2048;

#[derive(Default)]
pub struct Decoder {
    layouts: Layouts,
    damaged: u64,
}

impl Decoder {
    /// Takes the next record off the front of `trace`.
    #[inline]
    pub fn next(&mut self, trace: &mut Trace<'_>) -> Option<Record> {
        if let Some(window) = trace.rest.first_chunk()
            && let Some(layout) = self.layouts.find(window)
        {
            trace.rest = &trace.rest[layout.len()..];
            return Some(layout.read(window));
        }
        self.next_unfamiliar(trace)
    }

    #[inline(never)]
    fn next_unfamiliar(&mut self, trace: &mut Trace<'_>) -> Option<Record> {
        loop {
            trace.skip_padding();
            if let Some(window) = trace.rest.first_chunk()
                && self.layouts.find(window).is_some()
            {
                return self.next(trace);
            }
            let (step, len) = general::read(trace.rest, trace.len - trace.rest.len());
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
    len: usize,
    continues: bool,
}

impl<'a> Trace<'a> {
    /// If the trace `continues`, a record that the end cuts off is not damaged: it is left in
    /// [`Trace::rest`].
    pub fn new(bytes: &'a [u8], continues: bool) -> Self {
        Self { rest: bytes, len: bytes.len(), continues }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    fn skip_padding(&mut self) {
        let padding = self.rest.iter().take_while(|&&byte| byte == 0).count();
        self.rest = &self.rest[padding..];
    }
}

/// The records of `bytes`, and the number dropped.
#[cfg(any(test, fuzzing))]
pub fn all(bytes: &[u8]) -> (Vec<Record>, u64) {
    let (mut decoder, mut trace) = (Decoder::default(), Trace::new(bytes, false));
    (std::iter::from_fn(|| decoder.next(&mut trace)).collect(), decoder.damaged())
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
