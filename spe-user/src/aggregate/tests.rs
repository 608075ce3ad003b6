use std::collections::BTreeMap;
use std::time::Duration;

use super::*;
use crate::model::{CgroupId, Class, Fields, Level, Marks, Op, Record, Sample, Weight, Workload};
use crate::naming::Namespaces;

struct Test {
    ledger: Ledger,
    /// The namespace of every container, once the kubelet has named them.
    namespace: Option<&'static str>,
}

fn pod_path(n: u64) -> String {
    format!("/kubepods/pod1/{n:064x}")
}

impl Test {
    fn new(max_series: usize) -> Self {
        Self { ledger: Ledger::new(max_series, Namespaces::default()), namespace: None }
    }

    fn sample(&mut self, id: u64) -> &mut Self {
        self.ledger.tally(Some(CgroupId(id))).add(
            Weight(1),
            &[Sample::default()],
            &mut Latencies::default(),
        );
        self
    }

    fn cgroup(&mut self, id: u64, path: &str) -> &mut Self {
        self.ledger.name(CgroupId(id), path.as_bytes());
        self.sample(id)
    }

    fn remove(&mut self, id: u64) -> &mut Self {
        self.ledger.remove(CgroupId(id));
        self
    }

    /// Settles at this second, and lists the series as `cgroup namespace samples`.
    fn at(&mut self, second: u64) -> Vec<String> {
        self.ledger.settle(Duration::from_secs(second), Wait::Allowed, |place| {
            let namespace = self.namespace.filter(|_| place.in_pod())?.into();
            Some(Workload { cgroup: place.path().into(), namespace, ..Workload::default() })
        });
        let line = |s: Series| {
            format!("{:.9} {} {}", s.workload.cgroup, s.workload.namespace, s.tally.samples())
        };
        self.ledger.series([]).into_iter().map(line).collect()
    }
}

#[test]
fn a_restarted_service_carries_on_in_one_series() {
    let mut test = Test::new(10);
    assert_eq!(test.cgroup(1, "/a").at(1), ["/a  1"]);
    assert_eq!(test.remove(1).at(2), ["/a  1"]);
    assert_eq!(test.cgroup(2, "/a").at(100), ["/a  2"]);
    assert_eq!(test.at(1000), ["/a  2"]);
}

#[test]
fn a_removed_cgroup_lingers_and_is_then_counted_as_retired() {
    let mut test = Test::new(10);
    assert_eq!(test.cgroup(1, "/a").remove(1).at(1), ["/a  1"]);
    assert_eq!(test.at(301), ["/a  1"]);
    assert!(test.at(302).is_empty());
    assert_eq!((test.ledger.retired(), test.ledger.size()), (1, 0));
}

#[test]
fn a_container_waits_for_its_name() {
    let mut test = Test::new(10);
    assert!(test.cgroup(1, &pod_path(1)).at(29).is_empty());
    test.namespace = Some("shop");
    assert_eq!(test.sample(1).at(30), ["/kubepods shop 2"]);
}

#[test]
fn a_name_that_comes_too_late_changes_no_label() {
    let mut test = Test::new(10);
    assert_eq!(test.cgroup(1, &pod_path(1)).at(30), ["/kubepods  1"]);
    test.namespace = Some("shop");
    assert_eq!(test.cgroup(2, &format!("{}/child", pod_path(1))).at(31), ["/kubepods  2"]);
}

#[test]
fn a_path_may_follow_its_samples_but_not_for_ever() {
    let mut test = Test::new(10);
    assert!(test.sample(1).sample(2).at(1).is_empty());
    assert_eq!(test.cgroup(1, "/a").at(5), ["/a  2", "unknown  1"]);
}

#[test]
fn at_the_limit_removed_cgroups_give_way_and_counts_never_move() {
    let mut test = Test::new(2);
    test.cgroup(1, "/a").cgroup(2, "/b").at(1);
    assert_eq!(test.cgroup(3, "/c").at(2), ["/a  1", "/b  1", "other  1"]);
    assert_eq!(test.at(100), ["/a  1", "/b  1", "other  1"]);
    assert_eq!(test.remove(1).sample(3).at(101), ["/b  1", "/c  1", "other  1"]);
    assert_eq!(test.ledger.retired(), 1);
}

#[test]
fn short_jobs_at_the_limit_leave_each_other_time_to_be_scraped_and_a_service_a_place() {
    const SERVICE: u64 = 1000;
    let (mut test, mut seconds_shown) = (Test::new(1), BTreeMap::<_, u32>::new());
    for second in 1..400 {
        // A job outdoes the service, and its removal is seen only after it is booked.
        test.cgroup(second, &format!("/job-{second}")).sample(second).remove(second - 1);
        if second >= 330 {
            test.cgroup(SERVICE, "/service");
        }
        let series = test.at(second).swap_remove(0);
        *seconds_shown.entry(series.split(' ').next().unwrap().to_owned()).or_default() += 1;
    }
    assert_eq!(seconds_shown.remove("/service"), Some(11));
    assert_eq!(seconds_shown.remove("/job-367"), Some(22), "it gave way to the service");
    assert_eq!(Vec::from_iter(seconds_shown.into_values()), [61; 6]);
}

#[test]
fn a_flood_of_short_lived_cgroups_stays_bounded_and_fully_counted() {
    let mut test = Test::new(100);
    for id in 0..10_000 {
        test.cgroup(id, &if id % 2 == 0 { format!("/job-{id}") } else { pod_path(id) }).remove(id);
        if id % 1000 == 999 {
            assert!(test.at(id / 1000).len() <= 101);
            assert!(test.ledger.size() < 7000);
        }
    }
    test.at(50);
    assert_eq!(
        test.ledger.series([]).iter().map(|series| series.tally.samples()).sum::<u64>(),
        10_000
    );
}

#[test]
fn namespaces_that_are_left_out_count_under_other() {
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    for (include, exclude, expected) in [
        (&[][..], &["shop"][..], ["/a  1", "other  1"]),
        (&["shop"], &[], ["/kubepods shop 1", "other  1"]),
    ] {
        let namespaces = Namespaces { include: names(include), exclude: names(exclude) };
        let mut test = Test { ledger: Ledger::new(10, namespaces), namespace: Some("shop") };
        assert_eq!(test.cgroup(1, "/a").cgroup(2, &pod_path(2)).at(1), expected);
    }
}

#[test]
fn a_stand_in_waits_until_it_is_resolved() {
    let (mut test, stand_in) = (Test::new(10), CgroupId::stand_in(1));
    assert_eq!(test.cgroup(1, "/a").sample(stand_in.0).at(100), ["/a  1"]);
    assert_eq!(test.ledger.workload(Some(stand_in)), None);
    test.ledger.resolve(stand_in, Some(CgroupId(1)));
    assert_eq!(test.at(101), ["/a  2"]);
    assert_eq!(test.ledger.workload(Some(stand_in)).unwrap().cgroup, "/a");
}

#[test]
fn samples_are_weighted_and_an_untimed_load_is_in_no_bucket() {
    let load = |latency: Option<u16>, marks| Sample {
        record: Record {
            latency: latency.unwrap_or(0),
            present: if latency.is_some() { Fields::LATENCY } else { Fields::empty() },
            ..Record::default()
        },
        class: Class::new(Op::Load, Level::L3, marks),
        ..Sample::default()
    };
    let (mut tally, mut latencies) = (Tally::default(), Latencies::default());
    for (weight, sample) in [
        (10, load(Some(8), Marks::WALKS)),
        (100, load(Some(9), Marks::HITM)),
        (1000, load(None, Marks::empty())),
    ] {
        tally.add(Weight(weight), &[sample], &mut latencies);
    }
    assert_eq!(tally.tlb_walks, 10);
    assert_eq!((tally.loads(Level::L3).operations, tally.loads(Level::L3).cycles), (1110, 980));
    assert_eq!((tally.hitm(Level::L3).samples, tally.hitm(Level::L3).operations), (1, 100));
    let histogram = latencies.of(Level::L3);
    assert!(histogram.cumulative().take(3).eq([(4.0, 0), (8.0, 10), (16.0, 110)]));
    assert_eq!((histogram.count(), histogram.cycles), (110, 980));
}

#[test]
fn a_removed_cgroup_never_counts_in_the_series_that_took_its_place() {
    let mut test = Test::new(1);
    assert_eq!(test.cgroup(1, "/a").at(1), ["/a  1"]);
    assert_eq!(test.sample(1).remove(1).cgroup(2, "/b").at(100), ["/b  1"]);
    assert_eq!(test.sample(1).sample(2).at(101), ["/b  2", "other  1"]);
    assert_eq!(test.ledger.retired(), 2);
}

#[test]
fn more_cgroups_than_have_a_shortcut_each_keep_their_own_counts() {
    let (mut test, ids) = (Test::new(5000), 1000..6000);
    ids.clone().for_each(|id| _ = test.cgroup(id, &format!("/{id}")));
    test.at(1);
    ids.clone().for_each(|id| (0..id % 3).for_each(|_| _ = test.sample(id)));
    let expected: Vec<_> = ids.map(|id| format!("/{id}  {}", 1 + id % 3)).collect();
    assert_eq!(test.at(2), expected);
    assert_eq!(test.at(1000), expected);
}

#[test]
fn a_falsely_shared_line_counts_once_in_each_series() {
    let mut test = Test::new(1);
    assert_eq!(test.cgroup(1, "/a").cgroup(2, "/b").cgroup(3, "/c").at(1), ["/a  1", "other  2"]);
    let users = [1, 2, 3].map(|id| test.ledger.workload(Some(CgroupId(id))).unwrap());
    let series = test.ledger.series([(&users[..], 5), (&users[2..], 1)]);
    assert_eq!(Vec::from_iter(series.iter().map(|it| it.false_sharing_lines)), [5, 6]);
}

#[test]
fn months_of_issue_slots_do_not_wrap() {
    let mut tally = Tally::default();
    (0..4).for_each(|_| add_counts(&mut tally.topdown, Some([1u64 << 63; 4])));
    assert_eq!(tally.topdown, Some([1 << 65; 4]));
}
