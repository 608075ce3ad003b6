//! What must hold for any bytes at all. The fuzz targets call these, and so do quick seeded tests.

use std::io::Cursor;

use crate::agent::{Pipeline, Settings};
use crate::naming::{Links, Names, Namespaces, Place};
use crate::report::Query;
use crate::sharing::Span;
use crate::source::recording::{Options, Recording};
use crate::{decode, inspect, symbols};

/// The fast decoder equals the reference.
pub fn decoder(bytes: &[u8]) {
    assert_eq!(decode::all(bytes), decode::all_by_reference(bytes));
}

/// A recording is refused, or else each record that it yields is in exactly one series.
pub fn recording(bytes: &[u8]) {
    let Ok(recording) = Recording::open(Cursor::new(bytes), Options::default()) else { return };
    let (observer, inspector) = inspect::start(inspect::Options {
        line_size: Default::default(),
        evidence: Span::WholeInput,
        symbols: symbols::Source::None,
    });
    let (names, namespaces) = (Names::fixed(Links::default()), Namespaces::default());
    let mut pipeline =
        Pipeline::new(Settings { max_cgroups: 4, namespaces, names, sharing: true }, observer);
    if recording.read(&mut pipeline).is_ok() {
        let snapshot = pipeline.finish();
        let counted: u64 = snapshot.series.iter().map(|series| series.tally.samples()).sum();
        assert_eq!(counted + snapshot.retired, snapshot.samples);
        inspector.report(&Query::default(), &snapshot).expect("the evidence is there");
    }
}

/// Every address gets an answer, and every name is printable.
pub fn perf_map(bytes: &[u8]) {
    let pcs = [0, 1, 0x10, 0x1000, 0x1010, 0xffff_8000_0000, u64::MAX];
    let names = symbols::perf_map::find(bytes, &pcs).expect("a slice can be read");
    assert_eq!(names.len(), pcs.len());
    assert!(!names.iter().flatten().any(|name| name.contains(char::is_control)));
}

/// A label is a printable path, and a container's id is hex.
pub fn cgroup_path(bytes: &[u8]) {
    let place = Place::parse(bytes);
    assert!(place.path().starts_with('/') && !place.path().contains(char::is_control));
    assert!(place.container_id().is_none_or(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())));
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::testing::seeded;

    // The other three have property tests beside their parsers.
    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_damaged_recording_never_loses_a_record_that_it_yields(
            mut bytes in select(spe_sim::specimens()),
            damage in vec((any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()]), 0..12),
            end in proptest::option::weighted(0.2, any::<Index>()),
        ) {
            for (at, byte) in damage {
                *at.get_mut(&mut bytes) = byte;
            }
            recording(&bytes[..end.map_or(bytes.len(), |end| end.index(bytes.len()))]);
        }
    }

    #[test]
    fn ordinary_input_passes_each_check() {
        spe_sim::specimens().iter().for_each(|bytes| decoder(bytes));
        perf_map(b"1000 20 tick\n");
        cgroup_path(format!("/kubepods/pod1/crio-{}.scope", "ab".repeat(32)).as_bytes());
    }
}
