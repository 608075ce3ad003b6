//! Verdicts and sites, from perf.data to JSON.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};
use spe_sim::{Record, Switch, hip12};
use tempfile::NamedTempFile;

use crate::scene::{APP, DB, Process, Scene, TEXT, Updater, in_lockstep, updater};
use crate::{column, items, json, setting};

fn verdicts(threads: &[Updater], flags: &[&str]) -> Vec<String> {
    let report = json(Scene::of(threads).record().path(), flags);
    column(&report["lines"], "verdict").into_iter().map(Into::into).collect()
}

#[test]
fn every_line_of_the_reference_recording_gets_its_known_verdict() {
    let Some(folder) = setting("SPE_TEST_RECORDINGS") else { return };
    let answers = fs::read(folder.join("simulated/sharing.json")).unwrap();
    let answers: Value = serde_json::from_slice(&answers).unwrap();
    let report = json(&folder.join("simulated/sharing.perf.data"), &[]);
    let judged = || items(&report["lines"]).iter().filter(|line| line["verdict"] != "undetermined");

    for answer in items(&answers) {
        let line = judged()
            .find(|line| line["address"] == answer["address"] && line["pids"][0] == answer["pid"]);
        assert_eq!(
            line.map_or(&Value::Null, |line| &line["verdict"]),
            &answer["verdict"],
            "{answer}"
        );
    }
    let due = items(&answers).iter().filter(|answer| !answer["verdict"].is_null()).count();
    assert!(due > 0 && judged().count() == due);
}

#[test]
fn a_line_tells_who_uses_which_bytes_and_what_that_costs() {
    let far = Updater { miss: (hip12::REMOTE_SOCKET_HITM, 500), ..updater(APP, 0x20, 24) };
    let report = json(Scene::of(&[updater(APP, 0x10, 16), far]).record().path(), &[]);
    let [line] = items(&report["lines"]) else { panic!("{report:#}") };

    let facts = ["address", "pids", "cgroups", "verdict", "samples"].map(|key| &line[key]);
    assert_eq!(json!(facts), json!(["0xffff00000000", [100], ["/app"], "false_sharing", 600]));
    let accesses = items(&line["accesses"]).iter().map(|access| {
        let field = &access["fields"][0];
        json!([
            access["tid"],
            access["op"],
            field["offset"],
            field["width"],
            access["width_inferred"]
        ])
    });
    assert_eq!(
        accesses.collect::<Value>(),
        json!([
            [101, "load", 16, 8, true],
            [101, "store", 16, 8, true],
            [102, "load", 24, 8, true],
            [102, "store", 24, 8, true],
        ])
    );
    let [contended, far, cycles] =
        ["contended", "cross_socket", "cycles"].map(|key| line[key].as_u64().unwrap());
    assert_eq!(report["c2c"]["tot_hitm"], contended);
    assert_eq!(line["accesses"][2]["contended"], far);
    assert_eq!(cycles, 4097 * (500 * far + 150 * (contended - far)));
    assert_eq!(report["containers"][0]["contended_cycles"], cycles);
}

#[test]
fn two_processes_share_a_line_only_at_one_physical_address() {
    let (app, db) = (updater(APP, 0, 0), updater(DB, 0, 8));
    let at = |thread, pa| Updater { pa: Some(pa), ..thread };
    assert_eq!(verdicts(&[app, db], &[]), ["undetermined"; 2]);
    assert_eq!(verdicts(&[at(app, 0x8000), at(db, 0x9008)], &[]), ["undetermined"; 2]);

    let elsewhere = updater(DB, 0, 0x7_0008);
    let report = json(Scene::of(&[at(app, 0x8000), at(elsewhere, 0x8008)]).record().path(), &[]);
    assert_eq!(column(&report["lines"], "verdict"), ["false_sharing"]);
    assert_eq!(report["lines"][0]["pids"], json!([100, 200]));
    assert_eq!(report["lines"][0]["cgroups"], json!(["/app", "/db"]));
    assert!(items(&report["containers"]).iter().all(|c| c["false_sharing_lines"] == 1));
}

#[test]
fn fields_64_bytes_apart_share_only_a_128_byte_line() {
    let threads = [updater(APP, 0, 0), updater(APP, 0, 64)];
    assert_eq!(verdicts(&threads, &[]), ["undetermined"; 2]);
    assert_eq!(verdicts(&threads, &["--sharing.line-size=128"]), ["false_sharing"]);
}

#[test]
fn peer_transfers_give_verdicts_on_a_neoverse() {
    const PEER_CORE: (u16, u16) = (9, 60);
    let threads = [0, 8, 256, 256].map(|at| Updater { miss: PEER_CORE, ..updater(APP, 0, at) });
    let report = json(Scene { midr: 0x414f_d0c1, ..Scene::of(&threads) }.record().path(), &[]);
    let mut verdicts = column(&report["lines"], "verdict");
    verdicts.sort_unstable();
    assert_eq!(verdicts, ["false_sharing", "true_sharing"]);
    assert_eq!(report["c2c"]["tot_hitm"], 0);
}

fn heap(process: Process, instances: u64) -> [Updater; 2] {
    [(0x10, 0), (0x40, 8)].map(|(code, at)| Updater { instances, ..updater(process, code, at) })
}

#[test]
fn ten_thousand_instances_of_a_struct_are_one_finding() {
    let scene = Scene { samples: 400_000, ..Scene::of(&heap(APP, 10_000)) };
    let report = json(scene.record().path(), &["--top=3"]);
    let sites = &report["matched"]["sites"];
    assert_eq!(
        json!([sites["false_sharing"], sites["true_sharing"], sites["mixed"]]),
        json!([1, 0, 0])
    );
    assert_eq!(report["sites"][0]["verdict"], "false_sharing");
    assert!(report["sites"][0]["lines"].as_u64() > Some(5_000), "{}", report["sites"][0]);
}

#[test]
fn a_site_keeps_its_id_when_addresses_and_samples_differ() {
    let id = |threads: &[Updater], seed| {
        let report = json(Scene { seed, ..Scene::of(threads) }.record().path(), &[]);
        assert_eq!(report["lines"][0]["site"], report["sites"][0]["id"]);
        report["sites"][0]["id"].as_str().unwrap().to_owned()
    };
    let again = heap(Process { pid: 300, text: 0xbbbb_0000_0000, ..APP }, 2);
    let first = id(&heap(APP, 1), 1);
    assert_eq!(first, id(&again.map(|thread| Updater { va: thread.va + 4096, ..thread }), 2));
    assert_ne!(first, id(&[updater(APP, 0x80, 0), updater(APP, 0x90, 8)], 1));
}

#[test]
fn samples_with_no_thread_give_no_verdict_and_are_still_ranked() {
    let (mut rng, mut bytes) = (fastrand::Rng::with_seed(1), Vec::new());
    for time in 1..500 {
        updater(APP, 0, 8 * rng.u64(..2)).sample(&mut rng).at(time).encode(&mut bytes);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let report = json(file.path(), &["--raw", "--midr=480fd060"]);
    assert_eq!(report["lines"][0]["evidence"]["doubt"], "unknown_threads");
    assert_eq!(report["sites"][0]["contended"], report["c2c"]["tot_hitm"]);
}

#[test]
fn contended_loads_with_no_verdict_are_ranked_by_instruction() {
    let scattered = |code, latency| {
        let miss = (hip12::L3_HITM, latency);
        Updater { instances: 1 << 30, miss, ..updater(APP, code, 0) }
    };
    let report = json(Scene::of(&[scattered(0x10, 50), scattered(0x20, 500)]).record().path(), &[]);
    let sites = items(&report["sites"]);
    assert_eq!(column(&report["sites"], "verdict"), ["undetermined"; 2]);
    assert_eq!(
        json!([0, 1].map(|n| &sites[n]["readers"][0]["module_offset"])),
        json!([0x20, 0x10])
    );
    let contended: u64 = sites.iter().map(|site| site["contended"].as_u64().unwrap()).sum();
    assert_eq!(report["c2c"]["tot_hitm"], contended);
}

#[test]
fn instructions_beyond_the_list_count_in_the_totals_and_are_shown_nowhere() {
    for (has_stores, verdict) in [(true, "false_sharing"), (false, "undetermined")] {
        let file = in_lockstep(2001, |cpu, n| {
            let (pc, va) = (TEXT + 4 * (n % 200), updater(APP, 0, 8 * u64::from(cpu)).va);
            match has_stores && n % 2 == 0 {
                true => Record::store(pc, va),
                false => Record::load(pc, va, hip12::L3_HITM, 100),
            }
        });
        let report = json(file.path(), &["--top=0"]);
        let (line, sites) = (&report["lines"][0], items(&report["sites"]));
        let in_sites: u64 = sites.iter().map(|site| site["contended"].as_u64().unwrap()).sum();
        assert_eq!((&line["verdict"], items(&line["accesses"]).len()), (&json!(verdict), 128));
        assert_eq!(line["loads"], if has_stores { 2000 } else { 4000 });
        assert!(!report.to_string().contains("0x8000000000000000"));
        assert_eq!(line["contended"], in_sites);
    }
}

#[test]
fn a_thread_has_its_name_though_perf_tells_of_it_after_its_last_sample() {
    let (file, mut rng) = (NamedTempFile::new().unwrap(), Rng::with_seed(1));
    let scene = Scene::of(&[updater(APP, 0, 0), updater(APP, 0, 8)]);
    let mut out = scene.begin(file.as_file(), false);
    for (cpu, thread) in (0..).zip(&scene.threads) {
        let (mut trace, task) = (Vec::new(), (APP.pid, 900 + cpu));
        (2..300).for_each(|time| thread.sample(&mut rng).at(time).encode(&mut trace));
        out.switch(cpu, &Switch { time: 300, from: task, to: task, cgroup: 1, comm: "" }).unwrap();
        out.trace(cpu, &trace).unwrap();
        out.thread(task.0, task.1, b"late").unwrap();
    }
    out.finish().unwrap();
    assert_eq!(column(&json(file.path(), &[])["lines"][0]["accesses"], "comm"), ["late"; 4]);
}
