//! The exposition: its form, its names and its bounds.

use std::os::unix::fs::symlink;
use std::time::Duration;

use assert_cmd::Command;
use spe_sim::Session;
use spe_sim::hip12::L1;

use crate::support::{Scrape, counts, leaves, loads, provided, record, replay};

pub fn assert_promtool_accepts(scrape: &Scrape) {
    let Some(promtool) = provided("SPE_TEST_PROMTOOL") else { return };
    Command::new(promtool).args(["check", "metrics"]).write_stdin(&*scrape.0).assert().success();
}

/// One sample in each of these cgroups.
fn one_sample_each(paths: &[Vec<u8>]) -> Vec<u8> {
    record(Session::hip12(1), |file| {
        paths.iter().zip(1000..).try_for_each(|(path, n)| {
            file.cgroup(n, path)?;
            file.switch(0, &leaves(n + 1, n as u32, n))?;
            file.trace(0, &loads(L1, [n]))
        })
    })
}

#[test]
fn the_shops_scrape_equals_its_golden_copy() {
    let (mut host, _) = spe_sim::shop(Duration::ZERO);
    let links = tempfile::tempdir().unwrap();
    for name in host.containers.iter().filter_map(|container| container.log_link.as_ref()) {
        symlink("gone", links.path().join(name)).unwrap();
    }
    let (mut recording, session) =
        (std::io::Cursor::new(Vec::new()), Session::hip12(host.cpus() as usize));
    host.record(&mut recording, session, 50_000).unwrap();

    let flags = ["--path.container-logs", links.path().to_str().unwrap(), "--no-collector.symbols"];
    let scrape = replay(recording.get_ref(), &flags);
    insta::assert_snapshot!("shop", scrape.0.replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    assert_promtool_accepts(&scrape);
}

#[test]
fn odd_names_give_distinct_and_valid_series() {
    let paths = [&b"/a\xe9"[..], b"/a\xe8", b"/a\"b", b"/a\nb", br"/a\x2db", b"/a-b"];
    let scrape = replay(&one_sample_each(&paths.map(Vec::from)), &[]);
    let labels = ["/a%E9", "/a%E8", r#"/a\"b"#, "/a%0Ab", r"/a\\x2db", "/a-b"];
    assert_eq!(scrape.samples_by_cgroup(), counts(labels.map(|label| (label, 1))));
    assert_promtool_accepts(&scrape);
}

#[test]
fn cgroups_beyond_the_limit_count_under_other() {
    let paths: Vec<_> = (0..10_000).map(|n| format!("/job-{n}").into_bytes()).collect();
    let recording = one_sample_each(&paths);
    for (flags, max) in [(&[][..], 1000), (&["--cgroups.max", "3"], 3)] {
        let samples = replay(&recording, flags).samples_by_cgroup();
        assert_eq!((samples.len(), samples["other"]), (max + 1, (10_000 - max) as f64));
    }
}
