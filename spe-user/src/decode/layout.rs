//! One arrangement of packets in a record.
//!
//! Headers alone decide where packets lie. So bytes that have a known record's headers at the
//! same offsets have its layout, whatever their payloads.
//!
//! ```text
//! bytes  b0 .. .. .. .. .. .. .. .. 49 .. 52 .. .. 98 .. .. 71 ..
//! mask   ff 00 00 00 00 00 00 00 00 fc 00 ff 00 00 ff 00 00 ff 00
//! ```

use super::general;
use super::packet::{Kind, Packet};
use crate::model::{Events, Fields, Operation, Record};

/// The longest record that can have a layout.
pub const SPAN: usize = 64;

/// Room to load a word at any `u8` offset, with no bounds check.
pub type Window = [u8; 256 + 8];

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Layout {
    mask: Span,
    headers: Span,
    /// Where each [`Kind`] of packet has its payload.
    offsets: [u8; KINDS],
    /// Each payload's bits. Zero reads an absent packet as 0, without a branch.
    widths: [u64; KINDS],
    present: Fields,
    len: u8,
}

/// Its alignment lets the compiler compare it in place, a vector at a time.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Span([u8; SPAN]);

const KINDS: usize = Kind::Skipped as usize + 1;

impl Layout {
    /// It matches no record.
    pub const VACANT: Self = Self { headers: Span([1; _]), ..Self::EMPTY };
    const EMPTY: Self = Self {
        mask: Span([0; _]),
        headers: Span([0; _]),
        offsets: [0; KINDS],
        widths: [0; KINDS],
        present: Fields::empty(),
        len: 0,
    };

    /// The layout of the valid record at the front of `bytes`, and of the padding after it.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let bytes = &bytes[..bytes.len().min(SPAN)];
        let (mut layout, mut closed) = (Self::EMPTY, false);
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
        let (at, kind) = (self.len(), packet.kind as usize);
        // An operation's class is in its header, so that is read along with its payload.
        let (mask, shared) = if packet.kind == Kind::Operation { (0xfc, 1) } else { (0xff, 0) };
        for (at, header) in (at..).zip(&bytes[at..][..packet.header_len]) {
            (self.mask.0[at], self.headers.0[at]) = (mask, header & mask);
        }
        self.offsets[kind] = (at + packet.header_len - shared) as u8;
        self.widths[kind] = !u64::MAX.unbounded_shl(8 * (packet.payload_len + shared) as u32);
        if packet.kind == Kind::Operation {
            self.widths[kind] &= !u64::from(mask);
        }
        self.present |= general::field(packet.kind);
        self.len += packet.len() as u8;
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// Whether a record with this layout can have `byte` at `offset`.
    pub fn allows(&self, offset: u8, byte: u8) -> bool {
        byte & self.mask.0[usize::from(offset)] == self.headers.0[usize::from(offset)]
    }

    /// The offsets at which one byte tells the two apart. There is none if they differ only in the
    /// padding at their end.
    pub fn differences(&self, other: &Self) -> impl Iterator<Item = u8> {
        let differs = |at: usize| {
            (self.headers.0[at] ^ other.headers.0[at]) & self.mask.0[at] & other.mask.0[at] != 0
        };
        (0..SPAN as u8).filter(move |&at| differs(at.into()))
    }

    #[inline]
    pub fn matches(&self, window: &Window) -> bool {
        let (Span(mask), Span(headers)) = (self.mask, self.headers);
        let differences = (0..SPAN)
            .step_by(8)
            .map(|at| (word(window, at) & word(&mask, at)) ^ word(&headers, at));
        differences.fold(0, |all, difference| all | difference) == 0
    }

    /// Storing each field as it is read keeps them from crowding the registers.
    #[inline]
    pub fn read(&self, window: &Window, record: &mut Record) {
        let payload = |kind: Kind| {
            word(window, self.offsets[kind as usize].into()) & self.widths[kind as usize]
        };
        let [class, subclass] = (payload(Kind::Operation) as u16).to_le_bytes();
        record.operation = Operation { class, subclass };
        record.timestamp = payload(Kind::Timestamp);
        record.pc = payload(Kind::Pc);
        record.va = payload(Kind::Va);
        record.pa = payload(Kind::Pa);
        record.events = Events::from_bits_retain(payload(Kind::Events));
        record.context = payload(Kind::Context) as u32;
        record.latency = payload(Kind::Latency) as u16;
        record.source = payload(Kind::Source) as u16;
        record.present = self.present;
    }
}

#[inline]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("a word lies within its array"))
}
