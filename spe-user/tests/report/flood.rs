//! Ten million contended lines, against the real process's memory.

use std::io::{self, Seek, SeekFrom, Write};
use std::process::{ChildStdin, Stdio};

use fastrand::Rng;
use serde_json::Value;
use spe_sim::{Record, hip12};

use crate::scene::{APP, DATA, SECOND, Scene, TEXT, updater};
use crate::{exporter, stdout};

/// perf's pipe format never seeks.
struct Pipe(ChildStdin);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for Pipe {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

fn peak_kib(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn ten_million_contended_lines_leave_memory_flat_and_the_hot_line_is_found() {
    const ROUNDS: u64 = 1000;
    const COLD_LINES: u64 = 5000;
    let mut report = exporter("report");
    report.args(["-", "--format=json"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = report.stderr(Stdio::piped()).spawn().unwrap();
    let scene = Scene::of(&[updater(APP, 0, 0), updater(APP, 0, 8)]);
    let mut out = scene.begin(Pipe(child.stdin.take().unwrap()), true);

    let (mut rng, mut cold, mut peaks) = (Rng::with_seed(1), DATA, Vec::new());
    for round in 0..ROUNDS {
        let began = SECOND * (round + 1);
        scene.switch(&mut out, began + SECOND - 1);
        for (cpu, thread) in (0..).zip(&scene.threads) {
            let (mut trace, hot) = (Vec::new(), rng.u64(..COLD_LINES));
            for n in 0..COLD_LINES {
                // The hot line begins once the table is full, and has one sample in 5,000.
                if n == hot && round >= ROUNDS / 2 {
                    thread.sample(&mut rng).at(began + n).encode(&mut trace);
                }
                cold += 64;
                let pc = TEXT + 0x1000 + 4 * (n % 64);
                Record::load(pc, cold, hip12::REMOTE_SOCKET_HITM, 500)
                    .at(began + n)
                    .encode(&mut trace);
            }
            // The ring of writes takes its memory at the first one.
            Record::store(TEXT, cold).at(began + COLD_LINES).encode(&mut trace);
            out.trace(cpu, &trace).unwrap();
        }
        out.round().unwrap();
        peaks.push(peak_kib(child.id()));
    }
    drop(out.finish().unwrap());

    let report: Value = serde_json::from_str(&stdout(child.wait_with_output().unwrap())).unwrap();
    assert_eq!(report["c2c"]["rmt_hitm"].as_u64().map(|loads| loads / 1_000_000), Some(10));
    assert_eq!(report["lines"][0]["address"], format!("{DATA:#x}"));
    assert_eq!(report["lines"][0]["verdict"], "false_sharing");
    let (early, last) = (peaks[peaks.len() / 10], peaks[peaks.len() - 1]);
    println!("peak memory: {early} KiB after a million lines, {last} KiB after ten million");
    assert!(last <= early + 2048 && last < 64 << 10);
}
