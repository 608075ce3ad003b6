//! From a cgroup's path and the kubelet's log links to labels, and how many series a pod costs.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;

use spe_sim::{Record, Session, Switch, events, hip12};
use tempfile::TempDir;

use crate::support::{leaves, record, replay};

/// A recording in which cgroups take turns on one CPU, and a folder of log links.
struct Node {
    recording: Vec<u8>,
    links: TempDir,
}

impl Node {
    /// Each cgroup gets the same `records`. A link is given as `POD_NAMESPACE_CONTAINER-ID`.
    fn new(cgroups: &[String], links: &[String], records: &[Record]) -> Self {
        let recording = record(Session::hip12(1), |file| {
            let (mut time, mut trace) = (1000, Vec::new());
            file.switch(0, &Switch { to: (2, 2), ..leaves(time, 1, 1) })?;
            for (id, path) in (2..).zip(cgroups) {
                for record in records {
                    time += 10;
                    record.at(time).encode(&mut trace);
                }
                time += 10;
                file.cgroup(id.into(), path.as_bytes())?;
                file.switch(0, &Switch { to: (id + 1, id + 1), ..leaves(time, id, id.into()) })?;
            }
            file.trace(0, &trace)
        });
        let folder = TempDir::new().unwrap();
        for link in links {
            symlink("/nowhere", folder.path().join(format!("{link}.log"))).unwrap();
        }
        Self { recording, links: folder }
    }

    fn scrape(&self, flags: &[&str]) -> String {
        let links = ["--path.container-logs", self.links.path().to_str().unwrap()];
        replay(&self.recording, &[&links, flags].concat()).0
    }

    /// The loads that were sampled, by `cgroup namespace pod container`.
    fn loads(&self, flags: &[&str]) -> BTreeMap<String, u64> {
        let series = |line: &str| {
            let (labels, count) = line.strip_prefix("spe_samples_total{")?.rsplit_once(' ')?;
            let values: Vec<_> = labels.split('"').skip(1).step_by(2).take(4).collect();
            Some((values.join(" ").trim_end().to_owned(), count.parse().ok()?))
        };
        self.scrape(flags).lines().filter_map(series).collect()
    }
}

fn id(number: usize) -> String {
    format!("{number:02x}").repeat(32)
}

fn load(source: u16) -> Record {
    Record::load(0x40_0000, 0x1000, source, 100)
}

#[test]
fn every_runtime_is_named_under_both_drivers() {
    let cgroupfs =
        ["/kubepods/burstable/pod1-2", "/kubepods/besteffort/pod1-2", "/kubepods/pod1-2"];
    let systemd = [
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice",
        "/kubepods.slice/kubepods-pod1_2.slice",
        "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod1_2.slice",
        "/docker/OUTER/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod1_2.slice",
    ];
    let mut shapes = [
        "/system.slice/containerd.service/kubepods-burstable-pod1_2.slice:cri-containerd:ID",
        "/docker/ID",
        "/system.slice/docker-ID.scope",
        "/isulad/ID",
        "/system.slice/isulad-ID.scope",
        "/machine.slice/libpod-ID.scope",
        "/system.slice/web.service/libpod-payload-ID",
    ]
    .map(String::from)
    .to_vec();
    for pod in cgroupfs {
        shapes.extend(["ID", "crio-ID"].map(|name| format!("{pod}/{name}")));
    }
    for pod in systemd {
        for runtime in ["cri-containerd", "crio", "docker", "isulad"] {
            shapes.extend(["", ".scope"].map(|suffix| format!("{pod}/{runtime}-ID{suffix}")));
        }
    }

    let (mut cgroups, mut links, mut expected) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (n, shape) in shapes.iter().enumerate() {
        let path = shape.replace("ID", &id(n)).replace("OUTER", &id(255));
        cgroups.extend([format!("{path}/container"), format!("{path}/init.scope/a"), path.clone()]);
        links.push(format!("web-{n}_kube-system_side-car-{}", id(n)));
        expected.insert(format!("{path} kube-system web-{n} side-car"), 3);
    }
    assert_eq!(Node::new(&cgroups, &links, &[load(hip12::L1)]).loads(&[]), expected);
}

#[test]
fn a_monitor_a_sandbox_and_a_host_service_take_no_pods_name() {
    let cgroups = [
        format!("/kubepods.slice/kubepods-pod1.slice/crio-conmon-{}.scope", id(1)),
        format!("/kubepods/pod1/crio-conmon-{}", id(1)),
        format!("/kubepods/pod1/{}", id(2)),
        "/system.slice/containerd.service".into(),
    ];
    let node = Node::new(&cgroups, &[format!("web_shop_api-{}", id(1))], &[load(hip12::L1)]);
    assert_eq!(node.loads(&[]), cgroups.map(|path| (path, 1)).into());
}

#[test]
fn what_the_namespace_filters_leave_out_counts_under_other() {
    let namespaces = ["shop", "shop-ci", "data"];
    let mut cgroups: Vec<_> = (0..3).map(|n| format!("/kubepods/pod{n}/{}", id(n))).collect();
    cgroups.push("/host.service".into());
    let links = [0, 1, 2].map(|n| format!("web_{}_api-{}", namespaces[n], id(n)));
    let node = Node::new(&cgroups, &links, &[load(hip12::L1)]);

    for (flags, kept) in [
        (&["--namespaces.include="][..], &[0, 1, 2, 3][..]),
        (&["--namespaces.exclude=shop"], &[1, 2, 3]),
        (&["--namespaces.exclude=shop", "--namespaces.exclude=data,"], &[1, 3]),
        (&["--namespaces.include=shop, data"], &[0, 2]),
        (&["--namespaces.include=shop,data", "--namespaces.exclude=data"], &[0]),
        (&["--namespaces.include=absent"], &[]),
    ] {
        let series = |&n: &usize| match namespaces.get(n) {
            Some(namespace) => (format!("{} {namespace} web api", cgroups[n]), 1),
            None => (cgroups[n].clone(), 1),
        };
        let other = (kept.len() < 4).then(|| ("other".into(), 4 - kept.len() as u64));
        assert_eq!(node.loads(flags), kept.iter().map(series).chain(other).collect(), "{flags:?}");
    }
}

#[test]
fn a_container_has_as_many_series_as_the_manual_says() {
    let store = Record { events: events::RETIRED | events::TLB_WALK, ..Record::store(4, 8) };
    let branch = Record { operation: Some((2, 0)), ..store };
    let codes = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 18].map(load);
    let listed = [&codes[..], &[store, branch]].concat();
    // Every mix of the bits that can decide a level, or make a load HITM.
    let by_events = (0..1 << 9).map(|mix| {
        let bits = [2, 3, 8, 9, 19, 20, 21, 22, 23].into_iter().enumerate();
        let events = bits.map(|(at, bit)| (mix >> at & 1) << bit).sum::<u64>() | events::RETIRED;
        Record { source: None, events, ..load(0) }
    });
    let any = listed.iter().copied().chain(by_events).collect();

    let manual = include_str!("../../../docs/deployment.md");
    for (row, records) in [
        ("Only loads that hit L1", vec![load(hip12::L1)]),
        ("Every data source that HIP12 has", listed),
        ("Those, and every level that event bits can give", any),
    ] {
        let scrape = Node::new(&["/a".into()], &[], &records).scrape(&[]);
        let own = scrape.lines().filter(|line| line.contains(r#"cgroup="/a""#));
        // One thread alone earns one of the four verdicts.
        let count: usize = own.map(|line| if line.contains("verdict=") { 4 } else { 1 }).sum();
        assert!(manual.contains(&format!("| {row} | {count} |")), "{row}: {count}\n{scrape}");
    }
}
