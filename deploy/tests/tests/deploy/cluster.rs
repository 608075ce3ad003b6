//! The chart and the manifests against a real API server.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use xshell::{Cmd, Shell, cmd};

use crate::chart::everything;
use crate::support::{CHART, Rendered, Server, eventually, free_address, outcome, shell, stdout};

/// kube-apiserver and etcd, with no controller and no node.
pub struct Cluster {
    sh: Shell,
    kubectl: PathBuf,
    api: Server,
    _etcd: Server,
}

impl Cluster {
    pub fn start(etcd: &Path, api_server: &Path, kubectl: &Path) -> Self {
        let peer = format!("http://{}", free_address());
        let arguments = [
            "--listen-client-urls=http://{address}",
            "--advertise-client-urls=http://{address}",
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
        ];
        let etcd = Server::start(etcd, &[], &arguments).ready("/health");

        let sh = shell();
        let token = stdout(cmd!(sh, "openssl rand -hex 16")).trim().to_owned();
        let files = [
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
            ("key.pem", stdout(cmd!(sh, "openssl genrsa 2048"))),
        ];
        let arguments = [
            &format!("--etcd-servers=http://{}", etcd.address),
            "--bind-address=127.0.0.1",
            "--secure-port={port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=key.pem",
            "--service-account-signing-key-file=key.pem",
            // No controller makes the default service accounts that this plugin would wait for.
            "--disable-admission-plugins=ServiceAccount",
        ];
        let api = Server::start(api_server, &files, &arguments);

        let folder = api.folder.path();
        let server = format!("https://{}", api.address);
        let cluster = json!({ "server": server, "certificate-authority": "apiserver.crt" });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "current-context": "test",
        });
        sh.write_file(folder.join("kubeconfig"), config.to_string()).unwrap();
        sh.set_var("KUBECONFIG", folder.join("kubeconfig"));
        sh.set_var("HOME", folder);
        let cluster = Self { sh, kubectl: kubectl.into(), api, _etcd: etcd };
        eventually("the API server", || outcome(cluster.kubectl("get --raw /readyz")).ok());
        cluster
    }

    /// A command that talks to this cluster.
    pub fn command(&self, program: impl AsRef<Path>) -> Cmd<'_> {
        self.sh.cmd(program)
    }

    pub fn kubectl(&self, arguments: &str) -> Cmd<'_> {
        self.command(&self.kubectl).args(arguments.split(' '))
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.api.folder.path().join("kubeconfig")
    }

    /// Refuses unknown and repeated fields, and anything that draws a warning.
    pub fn apply(&self, objects: &str) -> Result<String, String> {
        outcome(self.kubectl("apply --validate=strict --warnings-as-errors -f -").stdin(objects))
    }

    /// Makes the pod that the DaemonSet's controller and the scheduler would put on `node`.
    pub fn schedule(&self, daemon_set: &Value, name: &str, node: &str) -> Result<String, String> {
        let mut pod = daemon_set["spec"]["template"].clone();
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["metadata"]["name"] = name.into();
        pod["metadata"]["namespace"] = daemon_set["metadata"]["namespace"].clone();
        pod["spec"]["nodeName"] = node.into();
        self.apply(&pod.to_string())
    }
}

#[test]
fn an_api_server_accepts_the_manifests_and_the_chart_under_strict_validation() {
    let (helm, kubectl) = (need!("SPE_TEST_HELM"), need!("SPE_TEST_KUBECTL"));
    let (etcd, api_server) = (need!("SPE_TEST_ETCD"), need!("SPE_TEST_KUBE_APISERVER"));
    let cluster = Cluster::start(&etcd, &api_server, &kubectl);
    let read = |path| shell().read_file(path).unwrap();

    // The plain manifest needs no operator.
    let plain = Rendered(read("deploy/kubernetes/spe-exporter.yaml"));
    cluster.apply(&plain.0).unwrap();
    cluster.schedule(&plain.object("DaemonSet"), "agent", "node-1").unwrap();
    let misspelt = cluster.apply(&plain.0.replace("readOnlyRootFilesystem", "readOnlyRoot"));
    assert!(misspelt.unwrap_err().contains("unknown field"));

    cluster.apply(&read("deploy/tests/crds.yaml")).unwrap();
    stdout(cluster.kubectl("wait --for=condition=established --timeout=3m crd --all"));
    cluster.apply(&read("deploy/kubernetes/spe-exporter-with-operator.yaml")).unwrap();

    let full = Rendered::new(&helm, "full", &everything()).unwrap();
    stdout(cluster.kubectl("create namespace full"));
    cluster.apply(&full.0).unwrap();
    cluster.schedule(&full.object("DaemonSet"), "agent", "node-1").unwrap();

    let release = ["upgrade", "--install", "spe", CHART, "-n", "helm", "--create-namespace"];
    for values in [json!({}), everything()] {
        stdout(cluster.command(&helm).args(release).args(["-f", "-"]).stdin(values.to_string()));
    }
    let kinds = "daemonset,podmonitor,prometheusrule,networkpolicy,configmap";
    stdout(cluster.kubectl(&format!("-n helm get {kinds} spe-spe-exporter")));
}
