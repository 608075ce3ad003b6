//! The reference decoder: any packets, in any order.

use super::packet::{Kind, Packet};
use crate::model::{Events, Fields, Operation, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Record(Record),
    /// A record closed without an Events packet, or the next one began before it closed.
    Damaged,
    /// The bytes end inside a record.
    Unclosed,
    /// There are no bytes.
    End,
}

/// Reads the record at the very front of `bytes`, and says how many bytes it took.
pub fn read(bytes: &[u8], position: usize) -> (Step, usize) {
    let mut record = Record::default();
    let mut seen = 0u16;
    let mut at = 0;
    while let Some(packet) = Packet::frame(&bytes[at..], position + at) {
        let bit = 1 << packet.kind as u16;
        let may_repeat =
            matches!(packet.kind, Kind::Padding | Kind::Alignment | Kind::Context | Kind::Skipped);
        if seen & bit != 0 && !may_repeat {
            // Reading on would lend one record's packets to another.
            return (Step::Damaged, at);
        }
        seen |= bit;
        store(&mut record, packet, &bytes[at..]);
        at += packet.len();
        match packet.kind {
            Kind::End | Kind::Timestamp if seen & 1 << Kind::Events as u16 == 0 => {
                return (Step::Damaged, at);
            }
            Kind::End | Kind::Timestamp => return (Step::Record(record), at),
            _ => {}
        }
    }
    let only_padding =
        at == bytes.len() && seen & !(1 << Kind::Padding as u16 | 1 << Kind::Alignment as u16) == 0;
    (if only_padding { Step::End } else { Step::Unclosed }, bytes.len())
}

fn store(record: &mut Record, packet: Packet, bytes: &[u8]) {
    let payload = packet.payload(bytes);
    record.present |= field(packet.kind);
    match packet.kind {
        Kind::Timestamp => record.timestamp = payload,
        Kind::Events => record.events = Events::from_bits_retain(payload),
        Kind::Source => record.source = payload as u16,
        Kind::Context => record.context = payload as u32,
        Kind::Operation => {
            record.operation = Operation { class: bytes[0] & 3, subclass: payload as u8 }
        }
        Kind::Pc => record.pc = payload,
        Kind::Va => record.va = payload,
        Kind::Pa => record.pa = payload,
        Kind::Latency => record.latency = payload as u16,
        Kind::Padding | Kind::Alignment | Kind::End | Kind::Skipped => {}
    }
}

/// The optional field that a packet fills.
pub fn field(kind: Kind) -> Fields {
    match kind {
        Kind::Timestamp => Fields::TIMESTAMP,
        Kind::Source => Fields::SOURCE,
        Kind::Context => Fields::CONTEXT,
        Kind::Operation => Fields::OPERATION,
        Kind::Pc => Fields::PC,
        Kind::Va => Fields::VA,
        Kind::Pa => Fields::PA,
        Kind::Latency => Fields::LATENCY,
        _ => Fields::empty(),
    }
}
