//! One arrangement of packets in a record.
//!
//! Headers alone decide where packets lie. So bytes that have a known record's headers at the
//! same offsets have its layout, whatever their payloads.
//!
//! ```text
//! bytes  b0 .. .. .. .. .. .. .. .. 49 .. 52 .. .. 98 .. .. 71 ..
//! mask   ff 00 00 00 00 00 00 00 00 ff 00 ff 00 00 ff 00 00 ff 00
//! ```

use std::mem::offset_of;
use std::ops::Range;

use deranged::RangedU8;

use super::general;
use super::packet::{Kind, Packet};
use crate::model::{Events, Record, Sample};

/// The longest record that can have a layout.
pub const SPAN: usize = 64;

/// A place in such a record, or its end.
pub type Offset = RangedU8<0, { SPAN as u8 }>;

/// Room to load a word at any [`Offset`], with no bounds check.
pub type Window = [u8; SPAN + size_of::<u64>()];

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Layout {
    mask: Span,
    headers: Span,
    /// For each byte of a [`Sample`], the offset that it is copied from. Those that come from
    /// `blank` have 0xff, which a shuffle turns into zero.
    pub shuffle: Span,
    /// What the headers alone tell.
    pub blank: Sample,
    /// Where each [`Kind`] of packet has its payload.
    offsets: [Offset; KINDS],
    /// Each payload's bits. Zero reads an absent packet as 0, without a branch.
    widths: [u64; KINDS],
    pub end: Offset,
}

/// Its alignment lets the compiler use it in place, a vector at a time.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct Span(pub [u8; SPAN]);

const KINDS: usize = Kind::Skipped as usize + 1;

impl Layout {
    /// It matches no record.
    pub fn vacant() -> Self {
        Self { headers: Span([1; _]), ..Self::empty() }
    }

    fn empty() -> Self {
        Self {
            mask: Span([0; _]),
            headers: Span([0; _]),
            shuffle: Span([0xff; _]),
            blank: Sample::default(),
            offsets: [Offset::MIN; KINDS],
            widths: [0; KINDS],
            end: Offset::MIN,
        }
    }

    /// The layout of the valid record at the front of `bytes`, and of the padding after it.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let bytes = &bytes[..bytes.len().min(SPAN)];
        let (mut layout, mut closed) = (Self::empty(), false);
        while let Some(packet) = Packet::frame(&bytes[layout.len()..], 0) {
            match packet.kind {
                Kind::Padding => {}
                _ if closed => break,
                // Its length depends on its place in the buffer.
                Kind::Alignment => return None,
                Kind::End | Kind::Timestamp => closed = true,
                _ => {}
            }
            layout.push(packet, bytes);
        }
        closed.then_some(layout)
    }

    fn push(&mut self, packet: Packet, bytes: &[u8]) {
        let (start, kind) = (self.len(), packet.kind as usize);
        let payload = start + packet.header_len;
        self.mask.0[start..payload].fill(0xff);
        self.headers.0[start..payload].copy_from_slice(&bytes[start..payload]);
        self.offsets[kind] = offset(payload);
        let field = &mut self.shuffle.0[place(packet.kind)];
        let len = packet.payload_len.min(field.len());
        field[..len].iter_mut().zip(payload as u8..).for_each(|(to, from)| *to = from);
        self.widths[kind] = !u64::MAX.unbounded_shl(8 * len as u32);
        self.blank.record.present |= general::field(packet.kind);
        if packet.kind == Kind::Operation {
            self.blank.record.operation.class = bytes[start] & 3;
        }
        self.end = offset(start + packet.len());
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.end.get().into()
    }

    /// The byte that its records have at `offset`, if that is part of a header.
    pub fn header(&self, offset: usize) -> Option<u8> {
        (self.mask.0[offset] != 0).then_some(self.headers.0[offset])
    }

    /// The offsets at which one byte tells the two apart. There is none if they differ only in the
    /// padding at their end.
    pub fn differences(&self, other: &Self) -> Vec<usize> {
        let differs =
            |&at: &usize| self.header(at).zip(other.header(at)).is_some_and(|(a, b)| a != b);
        (0..self.len().min(other.len())).filter(differs).collect()
    }

    #[inline]
    pub fn matches(&self, window: &Window) -> bool {
        let (Span(mask), Span(headers), mut differences) = (&self.mask, &self.headers, 0);
        for at in (0..SPAN / 8).map(|index| 8 * index) {
            differences |= (word(window, at) & word(mask, at)) ^ word(headers, at);
        }
        differences == 0
    }

    /// Does without a shuffle. Storing each field as it is read keeps the registers free.
    #[inline]
    pub fn read(&self, window: &Window, record: &mut Record) {
        let payload = |kind: Kind| {
            word(window, self.offsets[kind as usize].get().into()) & self.widths[kind as usize]
        };
        record.timestamp = payload(Kind::Timestamp);
        record.pc = payload(Kind::Pc);
        record.va = payload(Kind::Va);
        record.pa = payload(Kind::Pa);
        record.events = Events::from_bits_retain(payload(Kind::Events));
        record.context = payload(Kind::Context) as u32;
        let small = |kind| payload(kind) << Record::small_shift(place(kind).start);
        let small = small(Kind::Source) | small(Kind::Operation) | small(Kind::Latency);
        record.set_small_fields(self.blank.record.small_fields() | small);
    }
}

pub fn offset(at: usize) -> Offset {
    at.try_into().ok().and_then(Offset::new).expect("a layout lies within its span")
}

/// The bytes of a [`Record`] that a packet's payload fills.
#[inline]
fn place(kind: Kind) -> Range<usize> {
    let (start, len) = match kind {
        Kind::Timestamp => (offset_of!(Record, timestamp), 8),
        Kind::Pc => (offset_of!(Record, pc), 8),
        Kind::Va => (offset_of!(Record, va), 8),
        Kind::Pa => (offset_of!(Record, pa), 8),
        Kind::Events => (offset_of!(Record, events), 8),
        Kind::Source => (offset_of!(Record, source), 2),
        Kind::Operation => (offset_of!(Record, operation.subclass), 1),
        Kind::Latency => (offset_of!(Record, latency), 2),
        Kind::Context => (offset_of!(Record, context), 4),
        Kind::Padding | Kind::Alignment | Kind::End | Kind::Skipped => (0, 0),
    };
    start..start + len
}

#[inline]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("a word lies within its array"))
}
