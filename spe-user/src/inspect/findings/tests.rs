use std::fs;
use std::sync::Arc;

use super::*;
use crate::model::{CgroupId, Pid, Workload};
use crate::report::{self, Evidence, Site};
use crate::sharing::tests::{Agent, falsely_shared_line, run_kernel};
use crate::symbols::{Source, Symbolizer};

const HOUR: Duration = Duration::from_secs(3600);

fn at(hours: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + hours * HOUR
}

/// Those of an agent that has found nothing for days.
fn none() -> Findings {
    Findings::new(at(0) - 99 * HOUR)
}

fn workload(pod: usize) -> Arc<Workload> {
    Arc::new(Workload { pod: pod.to_string(), cgroup: format!("/{pod}"), ..<_>::default() })
}

/// The same site in each of these pods.
fn found(pods: std::ops::Range<usize>) -> Vec<Sighting> {
    let evidence = Evidence { lines: vec![falsely_shared_line()], ..Evidence::default() };
    let sighting = report::review(&evidence, &mut Symbolizer::new(Source::None)).remove(0);
    let site = |pod| Site { workloads: vec![workload(pod)], ..sighting.site.clone() };
    pods.map(|pod| Sighting { site: site(pod), ..sighting.clone() }).collect()
}

fn pods(findings: &Findings, since: Duration, now: SystemTime) -> Vec<String> {
    let report = findings.report(Vec::new(), &Query { top: 0, ..Query::default() }, since, now);
    report.sites.iter().map(|site| site.workloads[0].pod.clone()).collect()
}

#[test]
fn a_finding_lasts_24_hours_from_when_it_was_last_seen() {
    let mut findings = none();
    findings.note(found(0..2), at(0));
    findings.note(found(1..2), at(10));
    assert_eq!(pods(&findings, 24 * HOUR, at(23)), ["0", "1"]);
    assert_eq!(pods(&findings, 14 * HOUR, at(23)), ["1"]);
    assert_eq!(pods(&findings, 99 * HOUR, at(25)), ["1"]);
    findings.note(Vec::new(), at(35));
    assert!(findings.all.is_empty());
}

/// The sites of two lines of the kernel with the same code, each used by some pods.
fn in_kernel(pods: [std::ops::Range<u64>; 2]) -> Vec<Sighting> {
    let named = |pod| (Some(CgroupId(pod)), workload(pod as usize));
    let workloads = pods.iter().cloned().flatten().map(named).collect();
    let lines = pods.map(|pods| run_kernel(&mut Agent::new(), pods).summary()).into();
    let evidence = Evidence { lines, workloads, ..<_>::default() };
    report::review(&evidence, &mut Symbolizer::new(Source::None))
}

#[test]
fn a_site_in_the_kernel_is_one_finding_while_its_pods_come_and_go() {
    let mut findings = none();
    findings.note(in_kernel([1..3, 2..4]), at(0));
    findings.note(in_kernel([3..5, 5..6]), at(2));
    let sites = |pod: &str, hours| {
        let query = Query { pod: Some(pod.into()), ..Query::default() };
        let sites = findings.report(Vec::new(), &query, hours * HOUR, at(2)).sites;
        let pods = |site: &Site| site.workloads.iter().map(|it| &*it.pod).collect::<String>();
        Vec::from_iter(sites.iter().map(pods))
    };
    assert_eq!([sites("", 3), sites("1", 3), sites("3", 1)], [["12345"], ["12345"], ["345"]]);
    assert!(sites("1", 1).is_empty() && sites("6", 3).is_empty());
    assert_eq!(findings.all[0].site.lines, 2);
}

/// The cgroups of each finding, after sightings on these physical lines by these pods. `?` is unknown.
fn merged(sightings: &[(u64, &str)]) -> Vec<String> {
    let user = |pod: char| match pod.to_digit(10) {
        Some(pod) => workload(pod as usize),
        None => Evidence::default().workload(None).clone(),
    };
    let mut findings = none();
    for (hour, &(physical, users)) in (0..).zip(sightings) {
        let mut line = falsely_shared_line();
        line.physical = Some(physical);
        let evidence = Evidence { lines: vec![line], ..Evidence::default() };
        let mut found = report::review(&evidence, &mut Symbolizer::new(Source::None));
        found[0].site.workloads = users.chars().map(user).collect();
        findings.note(found, at(hour));
    }
    let sites = findings.report(Vec::new(), &Query::default(), 9 * HOUR, at(9)).sites;
    sites.iter().map(|site| site.cgroups.concat()).collect()
}

#[test]
fn a_line_in_shared_memory_is_one_finding_while_some_of_its_pods_stay() {
    assert_eq!(merged(&[(0, "1"), (0, "12"), (0, "23"), (0, "45")]), ["/1/2/3", "/4/5"]);
    assert_eq!(merged(&[(0, "12"), (64, "13"), (128, "13")]), ["/1/2", "/1/3"]);
    // Another line of the site becomes its costliest.
    assert_eq!(merged(&[(0, "12"), (0, "23"), (64, "23"), (64, "123")]), ["/1/2/3"]);
}

#[test]
fn samples_with_no_cgroup_neither_part_findings_nor_join_them() {
    let findings = merged(&[(0, "1?"), (64, "1"), (0, "2?"), (0, "?"), (64, "?")]);
    assert_eq!(findings, ["/1unknown", "/2unknown", "unknown"]);
}

#[test]
fn a_finding_keeps_the_latest_of_too_many_pods() {
    let mut findings = none();
    findings.note(in_kernel([1000..1500, 1500..2000]), at(0));
    findings.note(in_kernel([2000..2500, 2500..3000]), at(1));
    let report = findings.report(Vec::new(), &Query::default(), HOUR, at(1));
    let [Site { workloads, .. }] = &report.sites[..] else { panic!("{}", report.sites.len()) };
    let latest = workloads.iter().filter(|it| *it.pod >= *"2000").count();
    assert_eq!((workloads.len(), latest, workloads.is_sorted()), (1024, 1000, true));
}

#[test]
fn a_finding_has_the_cgroups_of_its_workloads() {
    let report = none().report(found(0..1), &Query::default(), HOUR, at(0));
    assert_eq!([&report.sites[0].cgroups[..], &report.lines[0].cgroups], [["/0"], ["unknown"]]);
}

#[test]
fn a_finding_keeps_the_notes_on_its_own_names() {
    let line_of = |pod: u32| {
        let mut line = falsely_shared_line();
        line.address.pid = Some(Pid(pod));
        for party in &mut line.parties {
            (party.task.pid, party.cgroup) = (Some(Pid(pod)), Some(CgroupId(pod.into())));
        }
        line
    };
    let workloads = [1, 2].map(|pod| (Some(CgroupId(pod)), workload(pod as usize)));
    let workloads = workloads.into_iter().collect();
    let evidence = Evidence { lines: vec![line_of(1), line_of(2)], workloads, ..<_>::default() };

    // The first process has exited, and the second's code and data lie in files that are gone.
    let procfs = tempfile::tempdir().unwrap();
    let folder = procfs.path().join("2");
    fs::create_dir_all(folder.join("root")).unwrap();
    let maps = "800-900 r-xp 0 00:2a 6 /data.so\n400000-500000 r-xp 0 00:2a 7 /shop\n";
    fs::write(folder.join("maps"), maps).unwrap();
    fs::write(folder.join("status"), "").unwrap();
    let mut symbolizer =
        Symbolizer::new(Source::Live { procfs: procfs.path().into(), reserved: 0 });
    let mut findings = none();
    findings.note(report::review(&evidence, &mut symbolizer), at(0));

    let notes = |pod: &str| {
        let query = Query { pod: Some(pod.into()), ..Query::default() };
        findings.report(Vec::new(), &query, HOUR, at(0)).notes
    };
    let exited = "Some processes exited before their symbols were read.";
    let [data, code] = ["/data.so was not found.", "/shop was not found."];
    assert_eq!(notes("1"), [exited]);
    assert_eq!(notes("2"), [data, code]);
    assert_eq!(notes(""), [data, code, exited]);
}

#[test]
fn a_findings_notes_are_those_of_its_costliest_sighting() {
    let mut findings = none();
    for (cycles, note, expected) in [(2, "a", "a"), (3, "b", "b"), (1, "c", "b")] {
        let mut sighting = Sighting { notes: vec![note.into()], ..found(0..1).remove(0) };
        sighting.site.counts.cycles = cycles;
        findings.note(vec![sighting], at(0));
        assert_eq!(findings.report(Vec::new(), &Query::default(), HOUR, at(0)).notes, [expected]);
    }
}

#[test]
fn at_the_limit_only_a_finding_that_has_ended_gives_way() {
    let mut findings = none();
    findings.note(found(0..600), at(0));
    assert_eq!(pods(&findings, HOUR, at(0)).last().unwrap(), "511");
    findings.note(found(600..601), at(1));
    let kept = pods(&findings, HOUR, at(1));
    assert_eq!((kept.len(), &*kept[0], &*kept[511]), (Findings::LIMIT, "1", "600"));
}

#[test]
fn a_lack_of_room_blinds_only_the_reports_whose_time_lost_a_finding() {
    let blind_hours = |findings: &Findings, now| {
        let spots =
            |hours| findings.report(Vec::new(), &Query::default(), hours * HOUR, now).blind_spots;
        (0..30).find(|&hours| spots(hours) == [BlindSpot::NoRoom])
    };
    let mut findings = none();
    findings.note(found(0..512), at(0));
    assert_eq!(blind_hours(&findings, at(1)), None, "full, with nothing lost");
    findings.note(found(1..513), at(2));
    assert_eq!(blind_hours(&findings, at(3)), Some(3), "the first gave way");
    findings.note(found(1..514), at(4));
    assert_eq!(blind_hours(&findings, at(5)), Some(1), "the last was turned away");
    findings.note(found(600..601), at(6));
    assert_eq!(blind_hours(&findings, at(7)), Some(3));
    assert_eq!(blind_hours(&findings, at(29)), None);
}

#[test]
fn a_report_says_when_it_covers_less_than_was_asked_for() {
    let notes = |hours, now| {
        let report = Findings::new(at(0)).report(Vec::new(), &Query::default(), hours * HOUR, now);
        assert_eq!(report.blind_spots, []);
        report.notes
    };
    let young = "The agent started 2h 1s ago, and knows of nothing earlier.";
    assert_eq!(notes(3, at(2) + Duration::from_millis(1500)), [young]);
    assert_eq!(notes(25, at(30)), ["The agent forgets a finding after 24 hours."]);
    assert!(notes(2, at(2)).is_empty() && notes(24, at(30)).is_empty());
}

#[test]
fn a_report_takes_in_the_present_without_keeping_it() {
    let mut findings = none();
    findings.note(found(0..2), at(0));
    let seen = |present, since| {
        let sites = findings.report(present, &Query::default(), since, at(5)).sites;
        let times = |site: &Site| [site.first_seen, site.last_seen].map(|it| it.unwrap().0);
        sites.iter().map(|site| (site.workloads[0].pod.clone(), times(site))).collect::<Vec<_>>()
    };
    let [old, lasting, new] = [(0, [0, 0]), (1, [0, 5]), (2, [5, 5])]
        .map(|(pod, hours)| (pod.to_string(), hours.map(at)));
    assert_eq!(seen(found(1..3), 9 * HOUR), [old, lasting.clone(), new.clone()]);
    assert_eq!(seen(found(1..3), Duration::ZERO), [lasting, new]);
    assert_eq!(seen(Vec::new(), HOUR), []);
}

#[test]
fn a_site_in_several_pods_counts_its_lines_and_has_an_anchor_in_each() {
    let mut sightings = found(0..2);
    for sighting in &mut sightings {
        sighting.site.lines = 8;
        sighting.line.workloads.clone_from(&sighting.site.workloads);
    }
    let report = none().report(sightings, &Query::default(), HOUR, at(0));
    assert_eq!((report.matched.sites.false_sharing, report.matched.lines.false_sharing), (2, 16));

    let page = report::page(&Report { line_size: 64, ..report.clone() }, None);
    assert!(page.contains("Lines: the costliest of each site"));
    let id = &report.sites[0].id;
    for anchor in [format!("site-{id}"), format!("site-{id}-1")] {
        for attribute in [format!("id=\"{anchor}\""), format!("href=\"#{anchor}\"")] {
            assert_eq!(page.matches(&attribute).count(), 1, "{attribute}");
        }
    }
}
