//! A report that could not have found sharing says so, and passes no check.

use std::io::Write;
use std::path::Path;

use fastrand::Rng;
use spe_sim::{Record, hip12};
use tempfile::NamedTempFile;

use crate::scene::{APP, Scene, updater};
use crate::{items, json, run};

#[track_caller]
fn check(file: &Path, flags: &[&str], spots: &[&str]) {
    assert_eq!(items(&json(file, flags)["blind_spots"]), spots, "{flags:?}");
    let gate = run(file, &[flags, &["--fail-on=true-sharing"]].concat());
    assert_eq!(gate.status.code(), Some((!spots.is_empty()).into()), "{flags:?}");
    if let Some((_, cause)) = String::from_utf8_lossy(&gate.stderr).split_once("(--fail-on). ") {
        assert!(String::from_utf8_lossy(&gate.stdout).contains(&format!("Note: {cause}")));
    } else {
        assert!(spots.is_empty());
    }
}

#[test]
fn flags_can_blind_a_report() {
    let file = Scene::of(&[updater(APP, 0x10, 0), updater(APP, 0x20, 8)]).record();
    for (flags, spots) in [
        (&["--cgroup=/app"][..], &[][..]),
        (&["--cgroup=/ap"], &["filter"]),
        (&["--namespace=absent"], &["filter"]),
        (&["--no-collector.sharing", "--pod=absent"], &["detection_off", "filter"]),
    ] {
        check(file.path(), flags, spots);
    }
}

#[test]
fn a_clean_bill_takes_a_cpu_that_can_report_contention() {
    let mut calm = updater(APP, 0x10, 0);
    calm.miss = (hip12::L2, 12);
    let file = Scene::of(&[calm]).record();
    for (model, spots) in [
        ("--midr=480fd060", &[][..]),
        ("--midr=410fd0c0", &[]),
        ("--midr=481fd010", &["cpu_model"]),
    ] {
        check(file.path(), &[model], spots);
    }
}

#[test]
fn bare_bytes_need_threads_and_stores() {
    let bytes = |is_kept: fn(&Record) -> bool| {
        let (mut rng, mut trace) = (Rng::with_seed(1), Vec::new());
        let threads = [updater(APP, 0x10, 0), updater(APP, 0x20, 8)];
        let records = (1..600).map(|n| threads[n % 2].sample(&mut rng).at(1000 * n as u64));
        records.filter(is_kept).for_each(|record| record.encode(&mut trace));
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(&trace).unwrap();
        file
    };
    let flags = ["--raw", "--midr=480fd060"];
    check(bytes(|_| true).path(), &flags, &["unknown_threads"]);
    check(bytes(|it| it.source.is_none()).path(), &flags, &["missing_samples"]);
    check(bytes(|it| it.source == Some(hip12::L2)).path(), &flags, &["missing_samples"]);
}
