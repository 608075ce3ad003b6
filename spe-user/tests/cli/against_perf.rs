//! Record by record, and counter by counter, we say what perf says.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::Value;
use spe_sim::{CpuModel, Format, Record, Session, Switch, hip12};

use crate::support::{dump, encode, provided, record, run};

/// HIP12, Neoverse V2, AmpereOne and Kunpeng 920.
const MIDRS: [u32; 4] = [hip12::MIDR, 0x410f_d4f0, 0xc00f_ac40, 0x481f_d010];

/// perf's label for each counter. It adds local HITM to "LLC hit".
const COUNTERS: &[(&str, &[&str])] = &[
    ("Load Operations", &["load"]),
    ("Loads - uncacheable", &["ld_uncache"]),
    ("Loads - IO", &["ld_io"]),
    ("Loads - Miss", &["ld_miss"]),
    ("Loads - no mapping", &["ld_noadrs"]),
    ("Load Fill Buffer Hit", &["ld_fbhit"]),
    ("Load L1D hit", &["ld_l1hit"]),
    ("Load L2D hit", &["ld_l2hit"]),
    ("Load LLC hit", &["ld_llchit", "lcl_hitm"]),
    ("Load Local HITM", &["lcl_hitm"]),
    ("Load Remote HITM", &["rmt_hitm"]),
    ("Load Remote HIT", &["rmt_hit"]),
    ("Load Local DRAM", &["lcl_dram"]),
    ("Load Remote DRAM", &["rmt_dram"]),
    ("Load MESI State Exclusive", &["ld_excl"]),
    ("Load MESI State Shared", &["ld_shared"]),
    ("Load HIT Local Peer", &["lcl_peer"]),
    ("Load HIT Remote Peer", &["rmt_peer"]),
    ("Store Operations", &["store"]),
    ("Store - no mapping", &["st_noadrs"]),
    ("Store L1D Hit", &["st_l1hit"]),
    ("Store L1D Miss", &["st_l1miss"]),
    ("Store No available memory level", &["st_na"]),
];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    cpu: u64,
    time: u64,
    tid: u64,
    pc: u64,
    address: u64,
    latency: u64,
    data_src: u64,
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

fn perf(perf: &Path, args: &[&str], file: &Path) -> String {
    let output = Command::new(perf).args(args).args(["--force", "-i"]).arg(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn perfs_accesses(program: &Path, file: &Path) -> Vec<Access> {
    let fields = "event,cpu,time,tid,addr,data_src,weight,ip";
    let script = perf(program, &["script", "--itrace=M", "--ns", "-F", fields], file);
    let access = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [tid, cpu, time, "memory:", address, data_src, .., latency, pc] => Some(Access {
            cpu: cpu.trim_matches(['[', ']']).parse().unwrap(),
            time: time.replace(['.', ':'], "").parse().unwrap(),
            tid: tid.parse().unwrap(),
            pc: hex(pc),
            address: hex(address),
            latency: latency.parse().unwrap(),
            data_src: hex(data_src),
        }),
        _ => None,
    };
    script.lines().filter_map(access).collect()
}

fn our_accesses(recording: &[u8]) -> Vec<Access> {
    let access = |line: Value| {
        let number = |field| line[field].as_u64().unwrap();
        let address = |field| line[field].as_str().map_or(0, hex);
        line["data_src"].is_string().then(|| Access {
            cpu: number("cpu"),
            time: number("time_ns"),
            tid: number("tid"),
            pc: address("pc"),
            address: address("va"),
            latency: number("latency"),
            data_src: address("data_src"),
        })
    };
    dump(recording, &[]).into_iter().filter_map(access).collect()
}

fn assert_agreement(program: &Path, recording: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, recording).unwrap();

    let [mut ours, mut theirs] = [our_accesses(recording), perfs_accesses(program, file.path())];
    ours.sort();
    theirs.sort();
    assert!(ours.len() >= 3000, "only {} records", ours.len());
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));

    let stats = perf(program, &["c2c", "report", "--stats"], file.path());
    let stats = stats.lines().take_while(|line| !line.contains("Shared Cache Line"));
    let stats = stats.filter_map(|line| line.split_once(':'));
    let stats: BTreeMap<_, _> = stats.map(|(label, count)| (label.trim(), count.trim())).collect();
    let report = run(&["report", "--format", "json", "-"], recording).success();
    let report: Value = serde_json::from_str(&report).unwrap();
    for (label, names) in COUNTERS {
        let ours: u64 = names.iter().map(|name| report["c2c"][name].as_u64().unwrap()).sum();
        assert_eq!(ours.to_string(), stats[label], "{label}");
    }
}

/// A load or a store with any code and any events.
fn any_access(rng: &mut Rng) -> Record {
    let pc = if rng.bool() { 0xffff_8000_8000_0000 } else { 0xaaaa_0000_0000 } + 4 * rng.u64(..99);
    let tagged = u64::from(rng.u8(..)) << 56 | rng.u64(1..1 << 48);
    let va = [0, tagged, tagged, tagged | 0xff << 48][rng.usize(..4)];
    let events = rng.u64(..) & rng.u64(..) & 0x00f8_0f3c | 2;
    let load = Record::load(pc, va, rng.u16(..20), rng.u16(1..4096));
    Record { events, operation: Some((1, rng.u8(..2))), ..load }
}

#[test]
fn on_every_code_and_event_of_each_cpu_model() {
    let Some(program) = provided("SPE_TEST_PERF") else { return };
    // Each model twice: without the "data snooped" event, and with it.
    let cpus = [0xaa, 0xf8_00aa].into_iter().flat_map(|event_filter| {
        MIDRS.map(|midr| CpuModel { event_filter, ..CpuModel::new(midr) })
    });
    let mut rng = Rng::with_seed(7);
    let recording = record(Session { cpus: cpus.collect(), ..Session::hip12(1) }, |file| {
        (0..8).try_for_each(|cpu| {
            let thread = (700, 700 + cpu);
            file.thread(thread.0, thread.1, b"app")?;
            let first = Switch { time: 1_000_000, from: (0, 0), cgroup: 1, comm: "", to: thread };
            file.switch(cpu, &first)?;
            file.trace(cpu, &encode((0..1000).map(|n| any_access(&mut rng).at(2_000_000 + 10 * n))))
        })
    });
    assert_agreement(&program, &recording);
}

#[test]
fn on_threads_that_share_cpus_with_context_packets_and_without() {
    let Some(program) = provided("SPE_TEST_PERF") else { return };
    for format in [Format::Packed, Format::Padded] {
        let mut host = spe_sim::fleet(4, 8);
        (host.format, host.quantum) = (format, 500_000);
        let mut recording = std::io::Cursor::new(Vec::new());
        host.record(&mut recording, Session::hip12(4), 5000).unwrap();
        assert_agreement(&program, recording.get_ref());
    }
}

#[test]
fn on_the_provided_recording_of_every_encoding() {
    let Some(program) = provided("SPE_TEST_PERF") else { return };
    let Some(folder) = provided("SPE_TEST_RECORDINGS") else { return };
    assert_agreement(
        &program,
        &std::fs::read(folder.join("simulated/encodings.perf.data")).unwrap(),
    );
}
