//! Recordings that others wrote, in the folder that `SPE_TEST_RECORDINGS` names.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::{dump, provided, replay, run};

fn read(name: &str) -> Option<Vec<u8>> {
    Some(fs::read(provided("SPE_TEST_RECORDINGS")?.join(name)).unwrap())
}

fn answers(name: &str) -> Option<Value> {
    Some(serde_json::from_slice(&read(name)?).unwrap())
}

fn numbers(object: &Value) -> BTreeMap<String, f64> {
    serde_json::from_value(object.clone()).unwrap()
}

#[test]
fn files_that_perf_wrote_give_their_counts() {
    let Some(files) = answers("perf/expected.json") else { return };
    for (name, expected) in files.as_object().unwrap() {
        let flags = if name.starts_with("killed") { &["--midr", "0x480fd060"][..] } else { &[] };
        let scrape = replay(&read(&format!("perf/{name}")).unwrap(), flags);
        assert_eq!(
            Some(scrape.sum("spe_samples_total", "")),
            expected["samples"].as_f64(),
            "{name}"
        );
        let remote = scrape.sum("spe_hitm_samples_total", "remote_socket");
        assert_eq!(Some(remote), expected["remote_socket_hitm_samples"].as_f64(), "{name}");
        for (cgroup, count) in expected.get("samples_by_cgroup").map(numbers).unwrap_or_default() {
            assert_eq!(scrape.samples_by_cgroup()[&cgroup], count, "{name}: {cgroup}");
        }
    }
    let error = run(&["replay", "--once", "-"], &read("perf/no-spe.perf.data").unwrap()).error();
    assert!(error.contains("no SPE data"), "{error}");
}

#[test]
fn containers_that_share_cpus_get_exactly_their_samples() {
    let Some(expected) = answers("simulated/containers.json") else { return };
    let scrape = replay(&read("simulated/containers.perf.data").unwrap(), &[]);
    let weight = expected["period"].as_f64().unwrap() + 1.0;
    assert_eq!(Some(scrape.sum("spe_samples_total", "")), expected["samples"].as_f64());
    for (cgroup, expected) in expected["cgroups"].as_object().unwrap() {
        let own = format!("cgroup=\"{}\"", cgroup.replace('\\', r"\\"));
        let samples = |metric, weight: f64| {
            let counts = scrape.by(metric, &own, "level").into_iter().filter(|(_, n)| *n > 0.0);
            counts.map(|(level, count)| (level, count / weight)).collect::<BTreeMap<_, _>>()
        };
        assert_eq!(samples("spe_loads_total", weight), numbers(&expected["loads"]), "{cgroup}");
        assert_eq!(samples("spe_hitm_samples_total", 1.0), numbers(&expected["hitm"]), "{cgroup}");
        assert_eq!(
            Some(scrape.sum("spe_stores_total", &own) / weight),
            expected["stores"].as_f64()
        );
    }
}

#[test]
fn bare_traces_from_other_projects_decode_as_published() {
    let Some(unclosed) = read("public/arm-spe-parser-load-pa.spe") else { return };
    let trace = |name| read(&format!("public/{name}.spe")).unwrap();
    let fields = |bytes: &[u8], names: &[&str]| {
        let pick = |line: Value| names.iter().map(|name| line[name].clone()).collect::<Value>();
        dump(bytes, &["--raw"]).into_iter().map(pick).collect::<Value>()
    };
    assert!(run(&["dump", "--raw", "-"], &unclosed).error().contains("no complete SPE record"));
    assert_eq!(
        fields(&[&unclosed[..], &[1]].concat(), &["pc", "va", "pa", "latency", "source"]),
        json!([["0xaaaae4a9b600", "0xaaaae65dda43", "0x8032c955a43", 8, 0]])
    );
    for (name, latency) in [("wperf-spe-b1-ts0", 40), ("wperf-spe-b1-ts1", 42)] {
        let expected = json!([["branch", "0x7ffdbf2143e0", latency]]);
        assert_eq!(fields(&trace(name), &["op", "pc", "latency"]), expected);
    }
    assert_eq!(
        fields(&trace("quipper-load-branch"), &["op", "tid", "va", "latency"]),
        json!([["load", 0x5f80, "0xffff0e3703096b28", 12], ["branch", 0xe, null, 17]])
    );
    let mut operations = dump(&trace("hiperf-192"), &["--raw"]);
    operations.sort_by_key(|line| line["op"].to_string());
    assert!(operations.iter().map(|line| &line["op"]).eq(["branch", "branch", "load", "store"]));
    assert_eq!(dump(&trace("hiperf-1624"), &["--raw"]).len(), 28);
    assert_eq!(fields(&trace("hiperf-112"), &["op", "pc"]), json!([["branch", null]]));
}
