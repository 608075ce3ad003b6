//! `report` and the inspect page, through the binary.

mod agent;
mod blind;
mod browser;
mod filters;
mod flood;
mod kernel;
mod page;
mod scene;
mod symfs;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// The binary, with none of the settings of whoever runs the tests.
fn exporter(verb: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spe-exporter"));
    command.env_clear().arg(verb);
    command
}

fn run(file: &Path, flags: &[&str]) -> Output {
    exporter("report").arg(file).args(flags).output().unwrap()
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The whole report, unless `flags` say otherwise.
#[track_caller]
fn json(file: &Path, flags: &[&str]) -> Value {
    let output = run(file, &[&["--format=json", "--top=0"], flags].concat());
    serde_json::from_str(&stdout(output)).unwrap()
}

#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The text under `key` in each item.
#[track_caller]
fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// A path from the environment. Without it, says that the test is skipped.
fn setting(variable: &str) -> Option<PathBuf> {
    use std::io::Write;
    let path = std::env::var_os(variable).map(PathBuf::from);
    if path.is_none() {
        // The test harness would swallow `eprintln!`.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        writeln!(std::io::stderr().lock(), "SKIPPED {test}: {variable} is not set").unwrap();
    }
    path
}
