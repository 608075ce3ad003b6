//! From a simulated spike to a delivered alert, through real programs:
//!
//! ```text
//! kube-apiserver --finds--> Prometheus --alerts--> Alertmanager --posts--> this test
//!             demo --scraped by--^
//! ```

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::{Rendered, Server, document, eventually, items, rules, stdout, text};
use crate::tarball::Tarball;

const NAMESPACE: &str = "spe-exporter";
const NODE: &str = "node-1";
const POD: &str = "checkout-7d9c6b5f4-x2x7q";

/// Long enough for Prometheus to find the agent and learn a baseline, on a loaded machine too.
const QUIET: &str = "--demo.spike-after=60s";

#[test]
fn a_spike_reaches_a_receiver_with_its_pod_and_a_command_that_works() {
    let (helm, kubectl) = (need!("SPE_TEST_HELM"), need!("SPE_TEST_KUBECTL"));
    let (etcd, api_server) = (need!("SPE_TEST_ETCD"), need!("SPE_TEST_KUBE_APISERVER"));
    let (prometheus, alertmanager) = (need!("SPE_TEST_PROMETHEUS"), need!("SPE_TEST_ALERTMANAGER"));
    let tarball = Tarball::runnable(&need!("SPE_TEST_DIST"));

    let cluster = Cluster::start(&etcd, &api_server, &kubectl);
    let (webhook, deliveries) = receiver();
    let alertmanager = start_alertmanager(&alertmanager, webhook);
    let chart = Rendered::new(&helm, NAMESPACE, &quick_values()).unwrap();
    let rules = chart.object("PrometheusRule")["spec"].to_string();

    let mut config = document("deploy/prometheus/scrape.yaml");
    config["global"] = json!({ "evaluation_interval": "1s" });
    config["scrape_configs"][0]["scrape_interval"] = "1s".into();
    config["scrape_configs"][0]["kubernetes_sd_configs"][0]["kubeconfig_file"] =
        json!(cluster.kubeconfig());
    let mut lean = config.clone();
    lean["scrape_configs"][0]["metric_relabel_configs"] = metric_relabelings(&chart);
    let lean = Prometheus::start(&prometheus, &lean, &rules);
    config["alerting"] =
        json!({ "alertmanagers": [{ "static_configs": [{ "targets": [alertmanager.address] }] }] });
    let full = Prometheus::start(&prometheus, &config, &rules);

    let flags = [QUIET, "--collector.topdown", "--collector.l2-prefetch"];
    let demo = tarball.demo(&flags);
    register_agents(&cluster, &chart, demo.address);

    let spike = eventually("the alert", || {
        deliveries.try_iter().find(|alert| alert["labels"]["alertname"] == SPIKE)
    });
    let labels = ["namespace", "pod", "container", "node"].map(|name| &spike["labels"][name]);
    assert_eq!(labels, ["shop", POD, "api", NODE]);
    let ever_fired =
        format!(r#"count_over_time(ALERTS{{alertname="{SPIKE}",alertstate="firing"}}[1h])"#);
    assert_eq!(full.query(&ever_fired).len(), 1, "only that container spiked");

    let sustained = ["SpeFalseSharingSustained", "SpeRemoteSocketHitmSustained"];
    for prometheus in [&full, &lean] {
        for alert in [SPIKE].iter().chain(&sustained) {
            let firing =
                format!(r#"ALERTS{{alertname="{alert}",alertstate="firing",pod="{POD}"}}"#);
            eventually(alert, || prometheus.query(&firing).pop());
        }
        prometheus.assert_every_rule_is_healthy_and_records();
        assert!(
            prometheus
                .query(r#"ALERTS{alertname=~"SpeExporter.*",alertstate="firing"}"#)
                .is_empty()
        );
    }
    let series = |prometheus: &Prometheus| prometheus.query(r#"{__name__=~"spe_.*"}"#).len();
    // A scrape that takes over a second leaves no series until the next.
    let [kept, all] = [&lean, &full].map(|it| eventually("series", || NonZero::new(series(it))));
    assert!(kept.get() * 2 < all.get(), "{kept} of {all}");

    assert_every_dashboard_query_has_data(&full);

    let report = paste(text(&spike["annotations"]["command"]), &cluster, &kubectl, &tarball, &demo);
    assert!(report.contains(POD) && report.to_lowercase().contains("false sharing"), "{report}");
}

const SPIKE: &str = "SpeRemoteSocketHitmSpike";

fn quick_values() -> Value {
    let durations = json!({
        "window": "8s", "warmUp": "12s", "baseline": "5m", "fresh": "4m", "young": "6m",
        "spikeFor": "3s", "sustainedFor": "5s",
    });
    json!({
        "podMonitor": { "enabled": true, "lean": true },
        "prometheusRule": { "enabled": true, "durations": durations },
    })
}

/// The PodMonitor's, spelled as the operator hands them to Prometheus.
fn metric_relabelings(chart: &Rendered) -> Value {
    let list = chart.endpoint()["metricRelabelings"].to_string();
    serde_json::from_str(&list.replace("sourceLabels", "source_labels")).unwrap()
}

/// Presents the demo as the agent's pod on [`NODE`], beside another node's that has not started.
fn register_agents(cluster: &Cluster, chart: &Rendered, demo: SocketAddr) {
    let mut daemon_set = chart.object("DaemonSet");
    daemon_set["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] =
        demo.port().into();
    stdout(cluster.kubectl(&format!("create namespace {NAMESPACE}")));
    cluster.schedule(&daemon_set, "agent-0", "node-0").unwrap();
    cluster.schedule(&daemon_set, "agent-1", NODE).unwrap();
    let status = json!({ "status": { "phase": "Running", "podIP": demo.ip() } });
    let patch = format!("-n {NAMESPACE} patch pod agent-1 --subresource=status -p {status}");
    stdout(cluster.kubectl(&patch));
}

/// Runs an alert's command in a shell. There is no kubelet, so `kubectl exec` into the right pod
/// runs its command here instead, against the demo.
fn paste(
    command: &str,
    cluster: &Cluster,
    kubectl: &Path,
    tarball: &Tarball,
    demo: &Server,
) -> String {
    let script = format!(
        r#"kubectl() {{
            if [ "$3" != exec ]; then "$KUBECTL" "$@"; return; fi
            [ "$2 $4 $5" = "{NAMESPACE} pod/agent-1 --" ] || {{ echo "wrong pod: $*"; exit 1; }}
            program=$PREFIX/bin/$6
            shift 6
            "$LAUNCHER" "$program" "$@"
        }}
        {command}"#
    );
    let shell = cluster.command("sh").args(["-c", &script]).env("KUBECTL", kubectl);
    let shell = shell.env("LAUNCHER", tarball.launcher()).env("PREFIX", tarball.prefix());
    let socket = demo.folder.path().join("control.sock");
    stdout(shell.env("SPE_CONTROL_SOCKET", socket))
}

fn assert_every_dashboard_query_has_data(prometheus: &Prometheus) {
    let dashboard = document("deploy/grafana/dashboard.json");
    let choices = [
        ("job", "spe-exporter"),
        ("namespace", "shop"),
        ("pod", POD),
        ("container", "api"),
        ("instance", NODE),
        ("__rate_interval", "20s"),
    ];
    let expand = |query: &str| {
        let choose = |query: String, &(name, value): &(&str, &str)| {
            query.replace(&format!("${name}"), value)
        };
        choices.iter().fold(query.to_owned(), choose)
    };

    for variable in items(&dashboard["templating"]["list"]).iter().filter(|v| v["type"] == "query")
    {
        let call = text(&variable["query"]).strip_prefix("label_values(").unwrap();
        let (series, label) = call.trim_end_matches(')').rsplit_once(", ").unwrap();
        let (_, choice) = choices.iter().find(|(name, _)| variable["name"] == *name).unwrap();
        let offers_it = |series: &Value| series["metric"][label] == *choice;
        eventually(call, || prometheus.query(&expand(series)).into_iter().find(offers_it));
    }

    let panels = items(&dashboard["panels"]).iter().filter(|panel| panel["type"] != "row");
    for panel in panels {
        assert!(!items(&panel["targets"]).is_empty(), "{}", panel["title"]);
        for target in items(&panel["targets"]) {
            let query = expand(text(&target["expr"]));
            let is_number = |series: &Value| text(&series["value"][1]) != "NaN";
            let result =
                eventually(&query, || prometheus.query(&query).into_iter().find(is_number));
            for label in text(&target["legendFormat"]).split("{{").skip(1) {
                let (label, _) = label.split_once("}}").unwrap();
                assert!(result["metric"][label].is_string(), "{query} gives no {label}");
            }
        }
    }
}

struct Prometheus(Server);

impl Prometheus {
    fn start(program: &Path, config: &Value, rules: &str) -> Self {
        let files = [("config.yaml", config.to_string()), ("rules.yaml", rules.to_owned())];
        let arguments = [
            "--config.file=config.yaml",
            "--storage.tsdb.path=data",
            "--web.listen-address={address}",
        ];
        Self(Server::start(program, &files, &arguments).ready("/-/ready"))
    }

    fn api(&self, path: &str, query: &[(&str, &str)]) -> Value {
        let body = self.0.get(path, query).unwrap_or_else(|| panic!("refused: {path} {query:?}"));
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    fn query(&self, query: &str) -> Vec<Value> {
        items(&self.api("/api/v1/query", &[("query", query)])["result"]).to_vec()
    }

    fn assert_every_rule_is_healthy_and_records(&self) {
        let loaded = self.api("/api/v1/rules", &[]);
        for rule in rules(&loaded) {
            assert_eq!(rule["health"], "ok", "{rule}");
            // No container starts during the demo.
            if rule["type"] == "recording" && rule["name"] != "cgroup:spe_remote_hitm:newcomer" {
                eventually(text(&rule["name"]), || self.query(text(&rule["name"])).pop());
            }
        }
    }
}

fn start_alertmanager(program: &Path, webhook: SocketAddr) -> Server {
    let url = format!("http://{webhook}/");
    let config = json!({
        "route": { "receiver": "test", "group_by": ["..."], "group_wait": "0s" },
        "receivers": [{ "name": "test", "webhook_configs": [{ "url": url }] }],
    });
    let arguments = [
        "--config.file={folder}/config.yaml",
        "--storage.path={folder}/data",
        "--web.listen-address={address}",
        "--cluster.listen-address=",
    ];
    Server::start(program, &[("config.yaml", config.to_string())], &arguments).ready("/-/ready")
}

/// A webhook, and the alerts that are posted to it.
fn receiver() -> (SocketAddr, Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, alerts)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let mut request = BufReader::new(&stream);
            let head = request.by_ref().lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            // The body's closing brace ends the read, so its length is not needed.
            let mut values = serde_json::Deserializer::from_reader(request).into_iter::<Value>();
            let body = values.next().unwrap().unwrap();
            (&stream).write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").unwrap();
            if items(&body["alerts"]).iter().any(|alert| sender.send(alert.clone()).is_err()) {
                return;
            }
        }
    });
    (address, alerts)
}
