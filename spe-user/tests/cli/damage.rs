//! Recordings that are cut, damaged, lossy or beyond the limits.

use spe_sim::Session;
use spe_sim::hip12::L1;

use crate::recordings::two_cgroups;
use crate::support::{Scrape, counts, leaves, loads, record, replay, run};

const ONCE: &[&str] = &["replay", "--once", "-"];

#[test]
fn a_cut_recording_yields_its_complete_records_and_a_warning() {
    let whole = two_cgroups(Session { pipe: true, ..Session::hip12(1) });
    let first = loads(L1, [1000]);
    let start = whole.windows(first.len()).position(|bytes| bytes == first).unwrap();

    let outcome = run(ONCE, &whole[..start + 10 * first.len() + 5]);
    assert!(outcome.stderr.contains("cut short"), "{}", outcome.stderr);
    assert_eq!(Scrape(outcome.success()).samples_by_cgroup(), counts([("/a", 10)]));
    for len in [12, 200, start + 5] {
        assert!(run(ONCE, &whole[..len]).error().contains("cut short"), "{len}");
    }
}

#[test]
fn damage_in_one_chunk_costs_that_chunk_only() {
    let recording = record(Session::hip12(1), |file| {
        file.trace(0, &[&loads(L1, 1000..1010)[..], &[0xb0; 61]].concat())?;
        file.trace(0, &loads(L1, 2000..2010))
    });
    let scrape = replay(&recording, &[]);
    assert_eq!(scrape.sum("spe_samples_total", ""), 20.0);
    // Each repeated PC packet begins a record that never closes.
    assert_eq!(scrape.sum("spe_losses_total", "damaged_record"), 7.0);
}

#[test]
fn each_loss_is_counted_and_a_lost_span_is_nobodys() {
    let recording = record(Session::hip12(1), |file| {
        file.cgroup(10, b"/a")?;
        file.switch(0, &leaves(1010, 7, 10))?;
        file.lost(0, 1025, 6)?;
        file.switch(0, &leaves(1030, 7, 10))?;
        file.switch(0, &leaves(1040, 7, 10))?;
        [1, 1 | 4, 8].into_iter().try_for_each(|flags| file.aux_flags(0, 1040, flags))?;
        file.trace(0, &loads(L1, 1000..1040))
    });
    let scrape = replay(&recording, &[]);
    assert_eq!(scrape.samples_by_cgroup(), counts([("/a", 20), ("unknown", 20)]));
    let losses = [
        ("collision", 1),
        ("damaged_record", 0),
        ("partial", 1),
        ("side_band", 6),
        ("truncated", 2),
    ];
    assert_eq!(scrape.by("spe_losses_total", "", "reason"), counts(losses));
}

#[test]
fn sizes_beyond_the_limits_are_refused_by_name() {
    let whole = two_cgroups(Session::hip12(1));
    let auxtrace =
        whole.windows(8).position(|header| header == [71, 0, 0, 0, 0, 0, 48, 0]).unwrap();
    for (offset, value, what) in [
        (16, 1 << 40, "size of an event"),
        (32, 1 << 40, "number of events"),
        (auxtrace + 8, 1 << 40, "size of a trace chunk"),
        (auxtrace + 40, 1 << 20, "CPU number"),
    ] {
        let mut bytes = whole.clone();
        bytes[offset..][..8].copy_from_slice(&u64::to_le_bytes(value));
        let error = run(ONCE, &bytes).error();
        assert!(error.contains(what) && error.contains("the limit is"), "{error}");
    }
}

#[test]
fn input_that_yields_nothing_gets_one_error_with_its_cause() {
    let recording = two_cgroups(Session::hip12(1));
    for (args, input, cause) in [
        (ONCE, &b""[..], "is empty"),
        (ONCE, b"Some text that is no recording.", "not a perf.data"),
        (ONCE, b"2ELIFREP\0\0\0\0\0\0\0\x68", "big-endian"),
        (ONCE, b"PERFILE2\x10\0\0\0\0\0\0\0", "no SPE data"),
        (ONCE, &record(Session::hip12(1), |_| Ok(())), "no SPE records"),
        (&["dump", "--raw", "-"], &recording, "leave out --raw"),
        (&["report", "/no/such/perf.data"], b"", "/no/such/perf.data: No such file"),
        (&["dump", "/"], b"", "Is a directory"),
    ] {
        let error = run(args, input).error();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_file_cut_within_its_features_yields_all_its_records_and_a_warning() {
    let whole = two_cgroups(Session::hip12(1));
    let outcome = run(ONCE, &whole[..whole.len() - 4]);
    assert!(outcome.stderr.contains("cut short"), "{}", outcome.stderr);
    assert_eq!(Scrape(outcome.success()).sum("spe_samples_total", ""), 500.0);
}

#[test]
fn a_damaged_timestamp_adds_no_sampled_time() {
    let chunks = [loads(L1, [1_000_000_000, 3_000_000_000]), loads(L1, [1 << 60])];
    let recording =
        record(Session::hip12(1), |file| chunks.iter().try_for_each(|it| file.trace(0, it)));
    assert_eq!(replay(&recording, &[]).sum("spe_sampled_cpu_seconds_total", ""), 2.0);
}
