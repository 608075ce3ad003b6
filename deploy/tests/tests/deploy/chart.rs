//! What the chart makes of its values.

use regex_lite::Regex;
use serde_json::{Value, json};
use xshell::cmd;

use crate::support::{
    CHART, RULES, Rendered, VERSION, alerts, document, items, outcome, rules, shell, stdout, text,
};
use crate::tarball::Tarball;

/// Values that turn on everything that is off by default.
pub fn everything() -> Value {
    document("deploy/tests/everything.yaml")
}

#[test]
fn helm_lint_passes() {
    let helm = need!("SPE_TEST_HELM");
    let sh = shell();
    for values in [json!({}), everything()] {
        stdout(cmd!(sh, "{helm} lint --strict {CHART} -f -").stdin(values.to_string()));
    }
}

#[test]
fn the_chart_names_this_version() {
    assert_eq!(document(&format!("{CHART}/Chart.yaml"))["appVersion"], VERSION);
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    let helm = need!("SPE_TEST_HELM");
    for (values, name) in [
        (json!({ "podmonitor": { "enabled": true } }), "podmonitor"),
        (json!({ "collectors": { "symbols": "yes" } }), "symbols"),
        (json!({ "collectors": { "spe": false } }), "nothing to collect"),
        (json!({ "sampling": { "period": 100 } }), "period"),
        (json!({ "sampling": { "maxRate": 100_000_001 } }), "maxRate"),
        (json!({ "maxCgroups": 100_001 }), "maxCgroups"),
        (json!({ "log": { "level": null } }), "level"),
        (json!({ "sysAdmin": null }), "sysAdmin"),
        (json!({ "namespaces": { "include": ["a,b"] } }), "include"),
        (json!({ "prometheusRule": { "durations": { "window": "5 min" } } }), "window"),
        (json!({ "prometheusRule": { "disabled": ["SpeNoSuchAlert"] } }), "disabled"),
    ] {
        let error = Rendered::new(&helm, "spe-exporter", &values).err().expect(name);
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn by_default_the_pod_has_three_capabilities_and_can_write_nothing_of_the_hosts() {
    let helm = need!("SPE_TEST_HELM");
    let daemon_set = Rendered::new(&helm, "spe-exporter", &json!({})).unwrap().object("DaemonSet");
    let pod = &daemon_set["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"]["kubernetes.io/arch"], "arm64");
    assert_eq!([&pod["hostPID"], &pod["automountServiceAccountToken"]], [false, false]);

    let container = &pod["containers"][0];
    let rights = &container["securityContext"];
    assert_eq!([&rights["privileged"], &rights["allowPrivilegeEscalation"]], [false, false]);
    assert_eq!(rights["readOnlyRootFilesystem"], true);
    let capabilities = json!({ "drop": ["ALL"], "add": ["BPF", "PERFMON", "IPC_LOCK"] });
    assert_eq!(rights["capabilities"], capabilities);
    for (volume, mount) in items(&pod["volumes"]).iter().zip(items(&container["volumeMounts"])) {
        assert_eq!(volume["name"], mount["name"]);
        assert_eq!(volume["hostPath"].is_object(), mount["readOnly"] == true, "{mount}");
    }
}

#[test]
fn the_agent_knows_every_flag_and_variable_that_the_chart_writes() {
    let (helm, dist) = (need!("SPE_TEST_HELM"), need!("SPE_TEST_DIST"));
    let (sh, tarball) = (shell(), Tarball::runnable(&dist));
    let sampling =
        json!({ "maxRate": null, "period": null, "cpus": null, "physicalAddresses": null });
    let largest = json!({ "sampling": { "maxRate": 100_000_000 }, "maxCgroups": 100_000 });
    for values in [json!({}), everything(), json!({ "sampling": sampling }), largest] {
        let daemon_set = Rendered::new(&helm, "spe-exporter", &values).unwrap().object("DaemonSet");
        let container = &daemon_set["spec"]["template"]["spec"]["containers"][0];
        // The parser stops at `--help`, having refused anything unknown before it.
        let arguments = || items(&container["args"]).iter().map(text);
        let help = stdout(tarball.agent(&sh).args(arguments()).arg("--help"));
        assert!(
            outcome(tarball.agent(&sh).args(arguments()).args(["--unknown", "--help"])).is_err()
        );
        for variable in items(&container["env"]) {
            assert!(help.contains(text(&variable["name"])), "{variable}");
        }
    }
}

#[test]
fn the_default_values_leave_the_rules_as_shipped() {
    let helm = need!("SPE_TEST_HELM");
    let values = json!({ "prometheusRule": { "enabled": true } });
    let rendered = Rendered::new(&helm, "spe-exporter", &values).unwrap();
    let shipped = shell().read_file(RULES).unwrap();
    let lines = shipped.lines().map(|line| line.split_once(" # ").map_or(line, |(code, _)| code));
    let shipped: Value = serde_norway::from_str(&lines.collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!(rendered.object("PrometheusRule")["spec"], shipped);
}

#[test]
fn every_duration_and_threshold_reaches_the_rules() {
    let helm = need!("SPE_TEST_HELM");
    let defaults = &document(&format!("{CHART}/values.yaml"))["prometheusRule"];
    // `30m` is also how another duration is spelled, which must not carry it further.
    for (table, value) in [("durations", json!("30m77s")), ("thresholds", json!(0.77))] {
        for name in defaults[table].as_object().unwrap().keys() {
            let value = if name == "spikeFactor" { json!(7.77) } else { value.clone() };
            let rule = json!({ "enabled": true, table: { name: value } });
            let rendered = Rendered::new(&helm, "x", &json!({ "prometheusRule": rule })).unwrap();
            assert!(rendered.0.contains(value.to_string().trim_matches('"')), "{name}");
        }
    }
}

#[test]
fn alerts_follow_the_release_and_the_values() {
    let helm = need!("SPE_TEST_HELM");
    let rule = Rendered::new(&helm, "monitoring", &everything()).unwrap().object("PrometheusRule");
    let rendered: Vec<_> = alerts(&rule["spec"]).collect();
    assert_eq!(rendered.len(), alerts(&document(RULES)).count() - 1);
    assert!(rendered.iter().all(|alert| alert["alert"] != "SpeExporterCollectorDown"));

    let spike = rendered[0];
    assert_eq!(spike["labels"], json!({ "severity": "warning", "team": "platform" }));
    let runbook = "https://wiki.example/runbooks#speremotesockethitmspike";
    assert_eq!(spike["annotations"]["runbook_url"], runbook);
    assert_eq!(text(&spike["annotations"]["command"]).matches("kubectl -n monitoring ").count(), 2);
}

#[test]
fn the_config_map_holds_the_dashboard() {
    let helm = need!("SPE_TEST_HELM");
    let config_map = Rendered::new(&helm, "x", &everything()).unwrap().object("ConfigMap");
    let held: Value = serde_json::from_str(text(&config_map["data"]["spe-exporter.json"])).unwrap();
    assert_eq!(held, document("deploy/grafana/dashboard.json"));
}

#[test]
fn a_short_interval_is_not_left_with_a_longer_timeout() {
    let helm = need!("SPE_TEST_HELM");
    for timeout in [Value::Null, json!("4s")] {
        let mut monitor = json!({ "enabled": true, "interval": "5s" });
        if !timeout.is_null() {
            monitor["scrapeTimeout"] = timeout.clone();
        }
        let chart = Rendered::new(&helm, "x", &json!({ "podMonitor": monitor })).unwrap();
        assert_eq!(chart.endpoint()["scrapeTimeout"], timeout);
    }
}

#[test]
fn a_lean_monitor_keeps_some_of_every_metric_that_a_rule_reads() {
    let values = json!({ "podMonitor": { "enabled": true, "lean": true } });
    let chart = Rendered::new(&need!("SPE_TEST_HELM"), "spe-exporter", &values).unwrap();
    let endpoint = chart.endpoint();
    let kept = text(&endpoint["metricRelabelings"][0]["regex"]);
    let kept = Regex::new(&format!("^(?:{kept})$")).unwrap();

    // Recorded series have colons in their names.
    let (file, name) = (document(RULES), Regex::new(r"[\w:]*spe_[\w:]+").unwrap());
    let names =
        rules(&file).flat_map(|rule| name.find_iter(text(&rule["expr"]))).map(|it| it.as_str());
    let read: Vec<_> = names.filter(|it| !it.contains(':')).collect();
    assert!(read.contains(&"spe_hitm_total"), "{read:?}");
    for metric in read {
        let labels = [";", "remote_socket;", ";false_sharing"];
        assert!(labels.iter().any(|it| kept.is_match(&format!("{metric};{it}"))), "{metric}");
    }
}
