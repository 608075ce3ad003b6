//! Recordings from other command lines than the documented one are read right, or with a warning.

use serde_json::{Value, json};
use spe_sim::hip12::L1;
use spe_sim::{Record, Session, Target, Timing};

use crate::recordings::two_cgroups;
use crate::support::{
    Writer, counts, dump, encode, leaves, loads, record, replay, replay_with_warnings, run,
};

/// The owner of each record of `perf record COMMAND`, with cgroups 10 and 11 at `/a` and `/b`.
fn owners(write: impl FnOnce(&mut Writer) -> std::io::Result<()>) -> Value {
    let recording = record(Session { target: Target::Process, ..Session::hip12(1) }, |file| {
        file.cgroup(10, b"/a")?;
        file.cgroup(11, b"/b")?;
        write(file)
    });
    dump(&recording, &[]).iter().map(|it| json!([it["tid"], it["comm"], it["cgroup"]])).collect()
}

#[test]
fn a_recording_of_some_processes_or_threads_has_their_cgroups() {
    let of_processes = two_cgroups(Session { target: Target::Process, ..Session::hip12(2) });
    let of_threads = record(Session { target: Target::Thread, ..Session::hip12(2) }, |file| {
        for (tid, cgroup, path, samples) in [(7, 10, b"/a", 300), (8, 11, b"/b", 200)] {
            file.cgroup(cgroup, path)?;
            file.switch(0, &leaves(1300, tid, cgroup))?;
            file.thread_trace(tid, &loads(L1, 0..samples))?;
        }
        Ok(())
    });
    for recording in [of_processes, of_threads] {
        let scrape = replay(&recording, &[]);
        assert_eq!(scrape.samples_by_cgroup(), counts([("/a", 300), ("/b", 200)]));
        assert_eq!(scrape.sum("spe_losses_total", ""), 0.0);
    }
}

#[test]
fn a_process_that_has_a_cpu_to_itself_can_change_its_name_and_cgroup() {
    let found = owners(|file| {
        for (time, comm, cgroup) in [(1000, "launcher", 10), (2000, "app", 11)] {
            file.thread(7, 7, comm.as_bytes())?;
            file.switch_in(0, time, (7, 7))?;
            file.switch(0, &leaves(time + 500, 7, cgroup))?;
            file.trace(0, &loads(L1, [time + 1]))?;
            file.round()?;
        }
        Ok(())
    });
    assert_eq!(found, json!([[7, "launcher", "/a"], [7, "app", "/b"]]));
}

#[test]
fn a_thread_that_exits_keeps_its_last_samples() {
    let found = owners(|file| {
        file.switch_in(0, 100, (7, 7))?;
        file.switch(0, &leaves(200, 7, 10))?;
        file.switch_in(0, 300, (7, 7))?;
        file.switch_in(0, 2000, (8, 8))?;
        file.switch(0, &leaves(3000, 8, 11))?;
        file.trace(0, &loads(L1, [150, 400, 2100]))
    });
    assert_eq!(found, json!([[7, null, "/a"], [7, null, "/a"], [8, null, "/b"]]));
}

#[test]
fn times_that_cannot_be_matched_leave_only_context_packets_and_a_warning() {
    for (timing, advice) in [
        (Timing::NoTimestamps, "ts_enable=1"),
        (Timing::NoConversion, "no conversion"),
        (Timing::OtherClock, "without -k"),
    ] {
        let recording = record(Session { timing, ..Session::hip12(1) }, |file| {
            file.cgroup(10, b"/a")?;
            file.switch(0, &leaves(2000, 7, 10))?;
            let named = Record { context: Some(7), ..Record::store(4, 8) }.at(1500);
            file.trace(0, &[loads(L1, 1000..1300), encode([named])].concat())
        });
        let (scrape, warnings) = replay_with_warnings(&recording, &[]);
        assert_eq!(scrape.samples_by_cgroup(), counts([("/a", 1), ("unknown", 300)]));
        assert!(warnings.contains(advice) && warnings.lines().count() == 1, "{warnings}");
    }
}

#[test]
fn a_trace_without_times_is_not_all_given_to_the_commands_first_thread() {
    let session = Session { timing: Timing::NoTimestamps, ..Session::hip12(1) };
    let recording = record(session, |file| file.command_trace(0, 7, &loads(L1, [1000])));
    assert_eq!(dump(&recording, &[])[0]["tid"], Value::Null);
}

#[test]
fn snapshots_that_may_repeat_records_draw_a_warning() {
    for write in [Writer::trace, Writer::thread_trace] {
        for is_snapshot in [false, true] {
            let recording = record(Session::hip12(2), |file| {
                for _ in 0..2 {
                    (0..2).try_for_each(|ring| write(file, ring, &loads(L1, 1000..1003)))?;
                    if is_snapshot {
                        file.rewind_rings();
                    }
                }
                Ok(())
            });
            let (scrape, warnings) = replay_with_warnings(&recording, &[]);
            assert_eq!(scrape.sum("spe_records_total", ""), 12.0);
            assert_eq!(warnings.contains("--snapshot"), is_snapshot, "{warnings}");
        }
    }
}

#[test]
fn the_commands_first_thread_is_a_guess_only_until_a_cpu_tells_more() {
    let found = owners(|file| {
        file.command_trace(0, 7, &loads(L1, [50]))?;
        file.switch_in(0, 100, (8, 8))?;
        file.switch(0, &leaves(200, 8, 11))?;
        // The trace stops a moment after the switch is recorded.
        file.command_trace(0, 7, &loads(L1, [150, 201]))?;
        file.switch_in(0, 300, (8, 8))?;
        file.switch(0, &leaves(400, 8, 11))
    });
    assert_eq!(found, json!([[7, null, null], [8, null, "/b"], [8, null, "/b"]]));
}

#[test]
fn a_cpu_that_has_a_trace_was_sampled_whichever_pmu_it_has() {
    let mut session = Session::hip12(3);
    session.cpus[1..].iter_mut().for_each(|cpu| cpu.is_on_first_pmu = false);
    let scrape = replay(&record(session, |file| file.trace(1, &loads(L1, [1000]))), &[]);
    assert_eq!(scrape.by("spe_cpus", "", "state"), counts([("sampling", 2), ("unsupported", 1)]));
}

#[test]
fn a_trace_that_comes_before_its_metadata_is_put_down_to_the_flag_that_does_that() {
    let mut recording = two_cgroups(Session::hip12(1));
    let is_info = |bytes: &[u8]| bytes[..6] == [70, 0, 0, 0, 0, 0] && bytes[8..] == [4, 0, 0, 0];
    let info = recording.windows(12).position(is_info).unwrap();
    recording[info] = u8::MAX;
    let error = run(&["replay", "--once", "-"], &recording).error();
    assert!(error.contains("--tail-synthesize"), "{error}");
}
