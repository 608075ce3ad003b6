use proptest::prelude::*;

use super::*;
use crate::model::{Level, Marks, Midr, Op, Origin};
use crate::testing::seeded;

const N1: Midr = Midr(0x410f_d0c0);
const AMPERE_ONE: Midr = Midr(0xc00f_ac40);
const KUNPENG_920: Midr = Midr(0x481f_d010);
const HITM_EVENTS: u64 = 1 << 21 | 1 << 23;

fn model(midr: Midr) -> Model {
    Model::of(&Origin { midr: Some(midr), ..Origin::default() })
}

fn load(source: Option<u16>, events: u64) -> Record {
    Record {
        va: 0x1000,
        events: Events::from_bits_retain(events | 2),
        operation: Operation { class: 1, subclass: 0 },
        source: source.unwrap_or(0),
        present: if source.is_some() { Fields::all() } else { !Fields::SOURCE },
        ..Record::default()
    }
}

fn class(midr: Midr, source: Option<u16>, events: u64) -> (Level, bool) {
    let (class, _) = model(midr).classify(&load(source, events));
    (class.level(), class.is(Marks::HITM))
}

#[test]
fn hip12_codes_have_our_level_and_perfs_data_src() {
    for (code, level, hitm, data_src) in [
        (0, Level::PeerCpu, false, 0x84_0008_0442),
        (1, Level::PeerCpu, true, 0x84_0080_0442),
        (2, Level::L3, false, 0x06_0020_0842),
        (3, Level::L3, true, 0x06_0080_0842),
        (4, Level::PeerCluster, false, 0x86_0008_8042),
        (5, Level::PeerCluster, true, 0x86_0080_8042),
        (6, Level::RemoteSocket, false, 0xb6_0009_0002),
        (7, Level::RemoteSocket, true, 0xb6_0081_0002),
        (8, Level::LocalDram, false, 0x1a_0010_1042),
        (9, Level::RemoteDram, false, 0x3a_0008_2042),
        (13, Level::Io, false, 0x14_0012_0042),
        (16, Level::L2, false, 0x04_0010_0442),
        (17, Level::L2, true, 0x04_0080_0442),
        (18, Level::L1, false, 0x02_0010_0142),
        (19, Level::Unknown, false, 0x1e_0008_0022),
    ] {
        let (class, src) = model(Midr::HIP12).classify(&load(Some(code), 0));
        assert_eq!(
            (class.level(), class.is(Marks::HITM), src.unwrap().bits()),
            (level, hitm, data_src),
            "{code}"
        );
    }
}

#[test]
fn another_cluster_is_never_the_other_socket() {
    assert_eq!(class(Midr::HIP12, Some(5), 1 << 10), (Level::PeerCluster, true));
}

#[test]
fn an_absent_data_source_is_not_code_zero() {
    assert_eq!(class(Midr::HIP12, None, 1 << 2), (Level::L1, false));
    assert_eq!(class(N1, None, 0b11 << 2), (Level::L1Miss, false));
    assert_eq!(class(AMPERE_ONE, None, 0), (Level::Unknown, false));
}

#[test]
fn without_a_code_hitm_needs_both_snooped_and_modified() {
    assert!(class(KUNPENG_920, None, HITM_EVENTS).1);
    assert!(!class(KUNPENG_920, None, 1 << 21).1);
    assert!(!class(KUNPENG_920, None, 1 << 23).1);
}

#[test]
fn events_raise_only_codes_that_leave_the_snoop_open() {
    assert_eq!(class(N1, Some(13), HITM_EVENTS), (Level::RemoteSocket, true));
    assert_eq!(class(N1, Some(11), HITM_EVENTS), (Level::L3, false));
}

#[test]
fn peer_transfers_stand_in_only_where_hitm_cannot_be_reported() {
    let contended = |midr, code| model(midr).classify(&load(Some(code), 0)).0.is(Marks::CONTENDED);
    assert!(contended(N1, 9) && contended(AMPERE_ONE, 0));
    assert!(!contended(N1, 11) && !contended(Midr::HIP12, 0));
}

#[test]
fn variant_and_revision_do_not_change_the_table() {
    assert_eq!(Encoding::of(Midr(0x483f_d062)), Some(Encoding::Hip12));
    assert_eq!(Encoding::of(Midr(0x6d0f_d490)), None);
    assert_eq!(Encoding::of(Midr(0xc00f_ac30)), None);
}

#[test]
fn l2_hitm_counts_as_local_hitm_and_cluster_hitm_as_remote() {
    let mut c2c = C2c::default();
    for code in [1, 17, 5] {
        c2c.add(model(Midr::HIP12).classify(&load(Some(code), 0)).1, true, 1);
    }
    assert_eq!((c2c.lcl_hitm, c2c.rmt_hitm, c2c.tot_hitm, c2c.ld_l2hit), (2, 1, 3, 0));
}

#[test]
fn a_store_is_never_hitm() {
    let store =
        Record { operation: Operation { class: 1, subclass: 1 }, ..load(Some(7), HITM_EVENTS) };
    for midr in [Midr::HIP12, KUNPENG_920] {
        let class = model(midr).classify(&store).0;
        assert_eq!((class.op(), class.level()), (Op::Store, Level::Unknown));
        assert!(!class.marks.intersects(Marks::HITM | Marks::CONTENDED));
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn the_cache_agrees_with_the_rules(
        midr in prop::sample::select(&[Midr::HIP12, N1, AMPERE_ONE, KUNPENG_920]),
        cases in prop::collection::vec((any::<u64>(), 0..4u8, any::<u8>(), prop::option::of(0..24u16), 0..4u64, any::<u8>()), 3000),
    ) {
        let mut classifier = Classifier::new(model(midr));
        let (mut cached, mut direct) = (C2c::default(), C2c::default());
        for (events, class, subclass, source, va, absent) in cases {
            let mut record = Record { operation: Operation { class, subclass }, va: va << 55, ..load(source, events) };
            record.present = { record.present } - (Fields::from_bits_retain(absent.into()) - Fields::VA - Fields::SOURCE);
            let (class, data_src) = model(midr).classify(&record);
            direct.add(data_src, record.va() != Some(0), 1);
            prop_assert_eq!(classifier.counting(&mut cached)(&record), class);
        }
        classifier.drain_into(&mut cached);
        prop_assert_eq!(cached, direct);
    }
}
