//! Every way in which perf saves a recording reads the same.

use serde_json::json;
use spe_sim::hip12::{L1, REMOTE_SOCKET_HITM};
use spe_sim::{CpuModel, Metadata, Record, Session};

use crate::support::{
    Scrape, counts, dump, encode, leaves, loads, record, replay, replay_with_warnings, run,
};

const NEOVERSE_N1: u32 = 0x413f_d0c1;

/// `/a` takes 300 samples, and `/b` 200 that are all remote HITM.
pub fn two_cgroups(session: Session) -> Vec<u8> {
    record(session, |file| {
        file.cgroup(10, b"/a")?;
        file.cgroup(11, b"/b")?;
        file.switch(0, &leaves(1300, 7, 10))?;
        file.trace(0, &[loads(L1, 1000..1300), loads(REMOTE_SOCKET_HITM, 1300..1400)].concat())?;
        file.round()?;
        file.trace(0, &loads(REMOTE_SOCKET_HITM, 1400..1500))?;
        file.switch(0, &leaves(2000, 8, 11))
    })
}

#[test]
fn file_or_pipe_compressed_or_not_and_either_metadata_version() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.data");
    for pipe in [false, true] {
        for compressed in [false, true] {
            for metadata in [Metadata::V1, Metadata::V2] {
                let bytes =
                    two_cgroups(Session { pipe, compressed, metadata, ..Session::hip12(2) });
                std::fs::write(&path, &bytes).unwrap();
                let outcome = run(&["replay", "--once", path.to_str().unwrap()], &[]);
                assert_eq!(outcome.stderr, "");
                let scrape = Scrape(outcome.success());
                assert_eq!(scrape.samples_by_cgroup(), counts([("/a", 300), ("/b", 200)]));
                let remote = scrape.by("spe_hitm_total", "remote_socket", "cgroup");
                assert_eq!(remote, counts([("/a", 0), ("/b", 200 * 4097)]));
                assert_eq!(replay(&bytes, &[]).0, scrape.0, "on standard input");
            }
        }
    }
}

#[test]
fn a_thread_has_a_table_only_if_every_cpu_has_the_same() {
    let level = |session| {
        let recording = record(session, |file| file.thread_trace(42, &loads(7, [1000])));
        let [line] = &dump(&recording, &[])[..] else { panic!("not one record") };
        json!([line["tid"], line["cpu"], line["level"]])
    };
    let mut session = Session::hip12(2);
    assert_eq!(level(session.clone()), json!([42, null, "remote_socket"]));
    session.cpus[1] = CpuModel::new(NEOVERSE_N1);
    assert_eq!(level(session), json!([42, null, "unknown"]));
}

#[test]
fn bare_bytes_take_their_model_and_period_from_flags() {
    let bytes = loads(REMOTE_SOCKET_HITM, 0..10);
    for midr in ["0x480FD060", "480fd060"] {
        let scrape = replay(&bytes, &["--raw", "--midr", midr, "--sampling.period", "1100"]);
        assert_eq!(scrape.sum("spe_hitm_total", "remote_socket"), 10.0 * 1025.0);
        assert!(!scrape.0.contains("spe_sampled_cpu_seconds_total"), "a tick has no known length");
    }
    let (scrape, warnings) = replay_with_warnings(&bytes, &["--raw"]);
    assert!(warnings.contains("--midr"), "{warnings}");
    assert_eq!(scrape.by("spe_cpus", "", "encoding"), counts([("unknown", 1)]));
    assert!(!scrape.0.contains("spe_hitm_total{"));
}

#[test]
fn a_neoverse_has_no_hitm_series_and_its_peer_transfers_count_as_contention() {
    let session = Session { cpus: vec![CpuModel::new(NEOVERSE_N1)], ..Session::hip12(1) };
    let trace = [loads(9, 1000..1050), loads(13, 1050..1060)].concat();
    let scrape = replay(&record(session, |file| file.trace(0, &trace)), &[]);
    assert!(!scrape.0.contains("spe_hitm_total{"));
    assert_eq!(scrape.sum("spe_contended_loads_total", ""), 60.0 * 4097.0);
    let levels = counts([("peer_cpu", 50 * 4097), ("remote_socket", 10 * 4097)]);
    assert_eq!(scrape.by("spe_loads_total", "", "level"), levels);
}

#[test]
fn tags_are_dropped_from_addresses_and_only_class_1_touches_memory() {
    let access = |va, class| Record { operation: Some((class, 1)), ..Record::store(4, va) };
    let bytes = encode([access(0x2a00_0000_0000_1000, 1), access(0x00f0_0000_0000_1000, 1)]);
    let addresses: Vec<_> = dump(&bytes, &["--raw"]).iter().map(|it| it["va"].clone()).collect();
    assert_eq!(addresses, ["0x1000", "0xfff0000000001000"]);
    let scrape = replay(&encode([0, 1, 2].map(|class| access(8, class))), &["--raw"]);
    assert_eq!(scrape.by("spe_samples_total", "", "op"), counts([("other", 2), ("store", 1)]));
}

#[test]
fn a_chunk_far_longer_than_the_read_buffer_loses_no_record() {
    let trace = loads(L1, 1000..31_000);
    let recording = record(Session::hip12(1), |file| file.trace(0, &trace));
    for scrape in [replay(&recording, &[]), replay(&trace, &["--raw"])] {
        assert_eq!(scrape.samples_by_cgroup(), counts([("unknown", 30_000)]));
        assert_eq!(scrape.sum("spe_losses_total", ""), 0.0);
    }
}

#[test]
fn a_pipe_tells_its_line_size_as_a_file_does() {
    let mut bytes = two_cgroups(Session { pipe: true, ..Session::hip12(1) });
    // A HEADER_FEATURE record of 24 bytes, with feature 34.
    bytes.splice(16..16, [24 << 48 | 80, 34, 128].into_iter().flat_map(u64::to_le_bytes));
    let report = run(&["report", "--format=json", "-"], &bytes).success();
    assert_eq!(report.parse::<serde_json::Value>().unwrap()["line_size"], 128);
}
