use proptest::collection::vec;
use proptest::option::of;
use proptest::prelude::*;

use super::{all as decode, all_by_reference as decode_by_reference, *};
use crate::model::{Events, Op, Ticks, Tid};
use crate::testing::seeded;

fn hex(text: &str) -> Vec<u8> {
    text.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

const LOAD: &str = "b0 00 10 00 00 aa aa 00 80  49 00  42 02  98 07 00  43 07";

#[test]
fn packets_that_a_record_does_not_keep_leave_it_unchanged() {
    let plain = decode(&hex(&format!("{LOAD} 01")));
    assert_eq!(plain.0[0].latency(), Some(7));
    for extra in [
        "b4 01 01 01 01 01 01 01 01",
        "9e 01 01",
        "21 98 05 00",
        "23 b7 71 71 71 71 71 71 71 71",
        "66 01 01 01 01",
        "c5 01",
        "3f f0 01 01 01 01 01 01 01 01",
        "07",
        "00 00",
    ] {
        assert_eq!(decode(&hex(&format!("{LOAD} {extra} 01"))), plain, "{extra}");
    }
}

#[test]
fn an_extended_header_with_a_small_index_is_the_same_packet() {
    assert_eq!(decode(&hex("42 02  20 98 09 00  01")), decode(&hex("42 02  98 09 00  01")));
}

#[test]
fn an_alignment_packet_skips_to_its_boundary() {
    let (records, damaged) = decode(&hex("42 02 01  22 00 ff ff ff  42 04 01"));
    assert_eq!((records.len(), damaged), (2, 0));
    assert_eq!(records[1].events(), Events::L1D_ACCESS);
}

#[test]
fn a_record_without_events_or_a_closing_packet_is_dropped_and_counted() {
    assert_eq!(decode(&hex("49 00 01")), (vec![], 1));
    assert_eq!(decode(&hex(LOAD)), (vec![], 1));
    assert_eq!(decode(&hex(&format!("{LOAD} 71 01 02"))), (vec![], 1));
    assert_eq!(decode(&hex("00 00 00")), (vec![], 0));
}

#[test]
fn an_unclosed_record_lends_nothing_to_the_next() {
    let (records, damaged) =
        decode(&hex(&format!("{LOAD}  b0 00 20 00 00 aa aa 00 80 49 01 42 02 01")));
    assert_eq!((records.len(), damaged), (1, 1));
    assert_eq!((records[0].operation.op(), records[0].source()), (Op::Store, None));
}

#[test]
fn a_cut_off_record_is_left_for_the_rest_of_its_trace() {
    let bytes = hex(&format!("{LOAD} 01 00 {LOAD}"));
    let (mut decoder, mut trace) = (Decoder::default(), Trace::new(&bytes, true));
    assert_eq!(decoder.fill(&mut trace, &mut [Sample::default(); 8], |_| {}), 1);
    assert_eq!((trace.rest(), decoder.damaged()), (&hex(LOAD)[..], 0));
}

#[test]
fn every_layout_of_a_mixed_trace_is_learnt() {
    let mut host = spe_sim::fleet(1, 4);
    host.format = spe_sim::Format::Mixed;
    let bytes = host.run(0, spe_sim::Host::EPOCH + 20_000_000, 4096).trace;
    let (mut decoder, mut trace) = (Decoder::default(), Trace::new(&bytes, false));
    while decoder.fill(&mut trace, &mut [Sample::default(); 8], |_| {}) > 0 {}

    let mut trace = Trace::new(&bytes, false);
    while let Some(window) = trace.rest.first_chunk() {
        assert!(decoder.layouts.find(window).is_some());
        decoder.fill(&mut trace, &mut [Sample::default()], |_| {});
    }
}

prop_compose! {
    fn any_record()(
        (pc, va, pa, target) in (of(0..1u64 << 48), of(0..1u64 << 48), of(0..1u64 << 48), of(0..1u64 << 48)),
        (context, timestamp, operation) in (any::<Option<u32>>(), any::<Option<u64>>(), of((0..4u8, any::<u8>()))),
        (latency, issue_latency, source) in any::<(Option<u16>, Option<u16>, Option<u16>)>(),
        (events, shift) in (any::<u64>(), 0..64),
    ) -> spe_sim::Record {
        let events = events >> shift;
        spe_sim::Record {
            pc, va, pa, target, context, timestamp, operation, latency, issue_latency, source, events,
            events_size: 1,
        }
    }
}

prop_compose! {
    /// A few layouts, many times over, with other payloads and padding.
    fn any_trace()(
        shapes in vec(any_record(), 1..80),
        picks in vec(any::<(prop::sample::Index, u32, bool)>(), 0..200),
    ) -> (Vec<spe_sim::Record>, Vec<u8>) {
        let mut bytes = Vec::new();
        let records = picks.into_iter().map(|(pick, salt, pad)| {
            let shape = pick.get(&shapes);
            let salted = |value: Option<u64>| value.map(|value| value ^ u64::from(salt));
            let record = spe_sim::Record {
                pc: salted(shape.pc),
                va: salted(shape.va),
                timestamp: salted(shape.timestamp),
                operation: shape.operation.map(|_| (salt as u8 & 3, (salt >> 8) as u8)),
                ..*shape
            };
            record.encode(&mut bytes);
            bytes.resize(bytes.len() + if pad { salt as usize % 24 } else { 0 }, 0);
            record
        });
        (records.collect(), bytes)
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn what_the_encoder_writes_comes_back((written, bytes) in any_trace()) {
        let (records, damaged) = decode(&bytes);
        prop_assert_eq!((records.len(), damaged), (written.len(), 0));
        for (read, written) in records.iter().zip(written) {
            prop_assert_eq!((read.pc(), read.va(), read.pa()), (written.pc, written.va, written.pa));
            prop_assert_eq!((read.latency(), read.source()), (written.latency, written.source));
            prop_assert_eq!(read.context(), written.context.map(Tid));
            prop_assert_eq!(read.timestamp(), written.timestamp.map(Ticks));
            prop_assert_eq!(read.operation().map(|op| (op.class, op.subclass)), written.operation);
            prop_assert_eq!(read.events().bits(), written.events);
        }
    }

    #[test]
    fn layouts_agree_with_the_reference_on_damaged_bytes(
        (_, mut bytes) in any_trace(),
        damage in vec(any::<(prop::sample::Index, u8, bool)>(), 0..40),
    ) {
        for (at, byte, insert) in damage {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + usize::from(!insert)), [byte]);
        }
        prop_assert_eq!(decode(&bytes), decode_by_reference(&bytes));
    }

    #[test]
    fn layouts_agree_with_the_reference_on_noise(bytes in vec(any::<u8>(), 0..4096)) {
        prop_assert_eq!(decode(&bytes), decode_by_reference(&bytes));
    }
}
