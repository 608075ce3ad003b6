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

/// Room to load a word at any offset in a layout, with no bounds check.
pub type Window = [u8; SPAN + 8];

#[derive(Clone, Debug)]
#[repr(C, align(64))]
pub struct Layout {
    mask: [u8; SPAN],
    headers: [u8; SPAN],
    /// Where each [`Kind`] of packet has its payload.
    offsets: [u8; KINDS],
    /// Each payload's bits. Zero reads an absent packet as 0, without a branch.
    widths: [u64; KINDS],
    present: Fields,
    len: u8,
}

const KINDS: usize = Kind::Skipped as usize + 1;

impl Layout {
    /// The layout of the valid record at the front of `bytes`, and of the padding after it.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let bytes = &bytes[..bytes.len().min(SPAN)];
        let mut layout = Self {
            mask: [0; SPAN],
            headers: [0; SPAN],
            offsets: [0; KINDS],
            widths: [0; KINDS],
            present: Fields::empty(),
            len: 0,
        };
        let mut closed = false;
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
        for header in at..at + packet.header_len {
            self.mask[header] = mask;
            self.headers[header] = bytes[header] & mask;
        }
        self.offsets[kind] = (at + packet.header_len - shared) as u8;
        self.widths[kind] = !u64::MAX.unbounded_shl(8 * (packet.payload_len + shared) as u32);
        self.present |= general::field(packet.kind);
        self.len += packet.len() as u8;
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// Whether a record with this layout can have `byte` at `offset`.
    pub fn allows(&self, offset: usize, byte: u8) -> bool {
        byte & self.mask[offset] == self.headers[offset]
    }

    /// The first offset at which one byte tells the two apart. There is none if they differ only
    /// in the padding at their end.
    pub fn first_difference(&self, other: &Self) -> Option<usize> {
        (0..SPAN).find(|&at| {
            (self.headers[at] ^ other.headers[at]) & self.mask[at] & other.mask[at] != 0
        })
    }

    #[inline]
    pub fn matches(&self, window: &Window) -> bool {
        let differences = (0..SPAN)
            .step_by(8)
            .map(|at| (word(window, at) & word(&self.mask, at)) ^ word(&self.headers, at));
        differences.fold(0, |all, difference| all | difference) == 0
    }

    #[inline]
    pub fn read(&self, window: &Window) -> Record {
        let payload = |kind: Kind| {
            word(window, usize::from(self.offsets[kind as usize]) % SPAN)
                & self.widths[kind as usize]
        };
        let [header, subclass, ..] = payload(Kind::Operation).to_le_bytes();
        Record {
            timestamp: payload(Kind::Timestamp),
            pc: payload(Kind::Pc),
            va: payload(Kind::Va),
            pa: payload(Kind::Pa),
            events: Events::from_bits_retain(payload(Kind::Events)),
            context: payload(Kind::Context) as u32,
            latency: payload(Kind::Latency) as u16,
            source: payload(Kind::Source) as u16,
            operation: Operation { class: header & 3, subclass },
            present: self.present,
        }
    }
}

#[inline]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("a word lies within its array"))
}
