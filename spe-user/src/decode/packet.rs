//! Packet framing: Arm Architecture Reference Manual, "Statistical Profiling Extension Sample
//! Record Specification".

/// The packets that a [`Record`](crate::model::Record) keeps, and the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Padding,
    /// Pads to a power of two. Only early versions of the architecture have it.
    Alignment,
    End,
    Timestamp,
    Events,
    Source,
    Context,
    Operation,
    Pc,
    Va,
    Pa,
    Latency,
    /// Branch targets, the other counters, and whatever is reserved or implementation-defined.
    Skipped,
}

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub kind: Kind,
    pub header_len: usize,
    pub payload_len: usize,
}

impl Packet {
    /// Frames the packet at the front of `bytes`, which lie `position` bytes into their buffer.
    /// `None` if it is cut off.
    #[inline]
    pub fn frame(bytes: &[u8], position: usize) -> Option<Self> {
        // One rule gives the length of every packet, known or not.
        let sized_by = |header: u8| 1 << ((header >> 4) & 3);
        let (kind, header_len, payload_len) = match *bytes {
            [] | [0x20..=0x3f] => return None,
            [0x00, ..] => (Kind::Padding, 1, 0),
            [0x01, ..] => (Kind::End, 1, 0),
            [0x02..=0x1f, ..] => (Kind::Skipped, 1, 0),
            [first @ 0x20..=0x23, 0x00, ..] => {
                let gap = (position + 1).next_multiple_of(2 << (first & 3)) - position;
                (Kind::Alignment, gap.clamp(2, bytes.len()), 0)
            }
            // An extended header carries the high bits of an index, and ours are all below 8.
            [0x20, second @ (0x98..=0x9f | 0xb0..=0xb7), ..] => (kind(second), 2, sized_by(second)),
            [0x20..=0x3f, second, ..] => (Kind::Skipped, 2, sized_by(second)),
            [header, ..] => (kind(header), 1, sized_by(header)),
        };
        let packet = Self { kind, header_len, payload_len };
        (packet.len() <= bytes.len()).then_some(packet)
    }

    pub fn len(self) -> usize {
        self.header_len + self.payload_len
    }

    /// The payload of the packet that was framed from `bytes`.
    #[inline]
    pub fn payload(self, bytes: &[u8]) -> u64 {
        let payload = &bytes[self.header_len..self.len()];
        payload.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }
}

#[inline]
fn kind(header: u8) -> Kind {
    match header {
        0x71 => Kind::Timestamp,
        0x42 | 0x52 | 0x62 | 0x72 => Kind::Events,
        0x43 | 0x53 | 0x63 | 0x73 => Kind::Source,
        // CONTEXTIDR_EL1, or CONTEXTIDR_EL2 where the kernel runs at EL2.
        0x64 | 0x65 => Kind::Context,
        0x48..=0x4b => Kind::Operation,
        0xb0 => Kind::Pc,
        0xb2 => Kind::Va,
        0xb3 => Kind::Pa,
        0x98 => Kind::Latency,
        _ => Kind::Skipped,
    }
}
