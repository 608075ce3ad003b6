//! Flags, exit statuses and the commands that need no input.

use std::fs;

use serde_json::Value;
use spe_sim::Session;

use crate::recordings::two_cgroups;
use crate::support::{BINARY, replay, run};

#[test]
fn a_wrong_flag_is_named_and_the_status_is_2() {
    for (args, named) in [
        (&["dump", "-", "--midr", "hip12"][..], "--midr"),
        (&["demo", "--web.listen-address", "9000"], "--web.listen-address"),
        (&["replay", "-", "--once", "--web.inspect-address="], "--web.inspect-address"),
        (&["demo", "--sampling.period", "0"], "--sampling.period"),
        (&["demo", "--sampling.max-rate", "fast"], "--sampling.max-rate"),
        (&["demo", "--cgroups.max", "99999999"], "--cgroups.max"),
        (&["demo", "--sharing.line-size", "100"], "--sharing.line-size"),
        (&["replay", "-", "--once", "--namespaces.exclude", "shop data"], "--namespaces.exclude"),
        (&["replay", "-", "--once", "--namespaces.include", "a,kube-*"], "kube-*"),
        (&["run", "--sampling.cpus", "0-9999999"], "--sampling.cpus"),
        (&["pause", "soon"], "DURATION"),
        (&["pause", "9d"], "24 hours"),
        (&["doctor", "--format", "xml"], "--format"),
    ] {
        let outcome = run(args, &[]);
        assert_eq!(outcome.status, 2, "{args:?}");
        assert!(outcome.stderr.contains(named), "{}", outcome.stderr);
    }
}

#[test]
fn a_host_without_spe_is_told_so_by_run_and_by_doctor() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("bus/event_source/devices")).unwrap();
    let root = folder.path().to_str().unwrap();
    let paths = ["--path.sysfs", root, "--path.procfs", root];

    let socket = format!("--control.socket={root}/control.sock");
    let error =
        run(&[&["run", "--web.listen-address=127.0.0.1:0", &socket], &paths[..]].concat(), &[])
            .error();
    assert!(error.contains("no arm_spe PMU") && error.contains("spe-exporter demo"), "{error}");

    let outcome = run(&[&["doctor", "--format", "json"], &paths[..]].concat(), &[]);
    let diagnosis: Value = outcome.stdout.parse().unwrap();
    assert_eq!((outcome.status, &diagnosis["ready"]), (1, &Value::Bool(false)));
    let pmu = &diagnosis["checks"][0];
    assert!(pmu["name"] == "spe_pmu" && pmu["ok"] == false && pmu["fix"].is_string(), "{pmu}");
}

#[test]
fn asking_an_agent_that_is_not_there_says_where_it_was_sought() {
    for command in [&["pause", "10m"][..], &["report"]] {
        let error = run(&[command, &["--control.socket", "/no/such.sock"]].concat(), &[]).error();
        assert!(error.contains("cannot reach an agent at /no/such.sock"), "{error}");
    }
}

#[test]
fn a_blank_variable_is_as_good_as_none() {
    let help = run(&["replay", "--help"], &[]).success();
    let variables = help.split("[env: ").skip(1).filter_map(|rest| Some(rest.split_once('=')?.0));
    let variables: Vec<_> = variables.collect();
    assert!(variables.contains(&"SPE_CGROUPS_MAX") && variables.contains(&"SPE_LOG_LEVEL"));

    let whole = two_cgroups(Session::hip12(1));
    let cut = &whole[..whole.len() - 4];
    for blank in ["", " "] {
        let mut command = assert_cmd::Command::new(BINARY);
        command.args(["replay", "--once", "-"]).envs(variables.iter().map(|name| (name, blank)));
        let output = command.write_stdin(cut).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && log.contains("cut short"), "{log}");
        assert_eq!(output.stdout, replay(cut, &[]).0.as_bytes());
    }
}
