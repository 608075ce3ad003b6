//! Lines of the kernel, which its CPUs use on behalf of every container.

use fastrand::Rng;
use spe_sim::{Record, Switch, hip12};
use tempfile::NamedTempFile;

use crate::scene::{APP, SECOND, Scene, updater};
use crate::{column, items, json};

const CPUS: u32 = 8;
const CGROUPS: u32 = 300;
const KERNEL: u64 = 0xffff_8000_8000_0000;

/// Each CPU runs every cgroup in turn. It updates a slot of its own in one line, and reads the next.
fn record() -> NamedTempFile {
    let (mut rng, file) = (Rng::with_seed(1), NamedTempFile::new().unwrap());
    let mut out = Scene::of(&[updater(APP, 0, 0); CPUS as usize]).begin(file.as_file(), false);
    for job in 0..CGROUPS {
        out.cgroup((1000 + job).into(), format!("/job-{job}").as_bytes()).unwrap();
    }
    for cpu in 0..CPUS {
        let task = |job| (1000 + job, 10_000 * (1 + cpu) + job);
        let (slot, mut trace) = (KERNEL + 8 * u64::from(cpu), Vec::new());
        let idle = Switch { time: SECOND, from: (0, 0), to: task(0), cgroup: 1, comm: "swapper" };
        out.switch(cpu, &idle).unwrap();
        for job in 0..CGROUPS {
            let began = SECOND * u64::from(1 + job);
            let load = |pc, va| Record::load(KERNEL + pc, va, hip12::PEER_CLUSTER_HITM, 150);
            let samples = [load(0x1000, slot), Record::store(KERNEL + 0x1004, slot)];
            for (part, sample) in (0..).zip([&samples[..], &[load(0x2000, KERNEL + 64)]].concat()) {
                sample.at(began + part * SECOND / 3 + rng.u64(1..SECOND / 3)).encode(&mut trace);
            }
            let (from, to, cgroup) = (task(job), task(job + 1), (1000 + job).into());
            out.switch(cpu, &Switch { time: began + SECOND, from, to, cgroup, comm: "job" })
                .unwrap();
        }
        out.trace(cpu, &trace).unwrap();
    }
    out.finish().unwrap();
    file
}

#[test]
fn a_kernel_line_gets_its_verdict_and_counts_for_each_of_its_many_containers() {
    let file = record();
    let report = json(file.path(), &[]);
    for kind in ["lines", "sites"] {
        assert_eq!(column(&report[kind], "verdict"), ["false_sharing", "undetermined"], "{kind}");
        for item in items(&report[kind]) {
            assert_eq!(items(&item["cgroups"]).len(), CGROUPS as usize, "{kind}");
        }
    }
    assert_eq!(items(&report["lines"][0]["accesses"]).len(), 2 * CPUS as usize);
    let containers = items(&report["containers"]);
    assert_eq!(
        containers.iter().filter(|it| it["false_sharing_lines"] == 1).count(),
        CGROUPS as usize
    );

    let last = json(file.path(), &["--cgroup=/job-299"]);
    assert_eq!(column(&last["lines"], "verdict"), ["false_sharing", "undetermined"]);
}
