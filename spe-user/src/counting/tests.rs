use proptest::prelude::*;

use super::*;
use crate::host::Fixture;
use crate::testing::seeded;

const CORE: &str = "sys/bus/event_source/devices/armv8_pmuv3_0";
const NEOVERSE_V2: &str = "0x00000000410fd4f0";

fn set_midr(host: &Fixture, cpu: u32, midr: &str) {
    host.write(&format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"), midr);
}

fn arm_host(midr: &str, slots: &str) -> Fixture {
    let host = Fixture::new(&[
        ("sys/devices/system/cpu/online", "0-1"),
        ("sys/bus/event_source/devices/arm_cmn_0/cpumask", "0"),
    ]);
    for (file, line) in [
        ("type", "10"),
        ("cpus", "0-1"),
        ("caps/slots", slots),
        ("format/event", "config:0-15"),
        ("events/cpu_cycles", "event=0x0011"),
        ("events/op_retired", "event=0x003a"),
        ("events/op_spec", "event=0x003b"),
        ("events/stall_slot_backend", "event=0x003d"),
        ("events/stall_slot_frontend", "event=0x003e"),
        ("events/stall_slot", "event=0x003f"),
    ] {
        host.write(&format!("{CORE}/{file}"), line);
    }
    (0..2).for_each(|cpu| set_midr(&host, cpu, midr));
    host
}

fn amd_host(vendor: &str, family: u32) -> Fixture {
    let cpuinfo = format!("processor\t: 0\nvendor_id\t: {vendor}\ncpu family\t: {family}");
    Fixture::new(&[
        ("proc/cpuinfo", &cpuinfo),
        ("sys/bus/event_source/devices/cpu/type", "4"),
        ("sys/bus/event_source/devices/cpu/format/event", "config:0-7,32-35"),
        ("sys/bus/event_source/devices/cpu/format/umask", "config:8-15"),
    ])
}

fn codes(kind: u32, configs: &[u64]) -> Vec<EventCode> {
    configs.iter().map(|&config| EventCode { kind, config: [config, 0, 0] }).collect()
}

fn slots(set: &EventSet, counts: [u64; 6]) -> [u64; 4] {
    let Input::Topdown(None, slots) = set.input(None, &counts) else { panic!("not topdown") };
    slots
}

#[test]
fn the_width_is_hex_and_the_six_arm_events_are_opened() {
    let set = topdown(&arm_host(NEOVERSE_V2, "0x00000010").paths).unwrap();
    assert_eq!(set.events, codes(10, &[0x11, 0x3a, 0x3b, 0x3f, 0x3e, 0x3d]));
    assert_eq!(set.description, "armv8_pmuv3_0 has 16 issue slots a cycle");
}

#[test]
fn a_worked_example_gives_36_4_10_and_50_percent() {
    let set = topdown(&arm_host(NEOVERSE_V2, "0x00000008").paths).unwrap();
    // Of 8,000 slots, 4,800 stall. Nine in ten of the operations in the other 3,200 retire.
    assert_eq!(slots(&set, [1000, 2700, 3000, 4800, 800, 4000]), [2880, 320, 800, 4000]);
}

#[test]
fn only_early_neoverse_n2_is_corrected() {
    let counts = [1000, 1500, 2000, 4000, 1500, 2500];
    for (midr, expected) in [
        ("0x410fd490", [1500, 500, 500, 2500]),
        ("0x410fd492", [1500, 500, 500, 2500]),
        ("0x6d0fd490", [1500, 500, 500, 2500]),
        ("0x6d0fd493", [750, 250, 1500, 2500]),
        ("0x410fd493", [750, 250, 1500, 2500]),
        ("0x411fd490", [750, 250, 1500, 2500]),
    ] {
        let set = topdown(&arm_host(midr, "0x00000005").paths).unwrap();
        assert_eq!(slots(&set, counts), expected, "{midr}");
    }
}

#[test]
fn zero_and_contradictory_counts_give_no_slots_from_nowhere() {
    let core = Slots { width: 5, overcounts: true };
    assert_eq!(core.split([0; 6]), [0; 4]);
    assert_eq!(core.split([10, 5, 0, 30, 4, 16]), [0, 0, 0, 16]);
    assert_eq!(core.split([10, 9, 6, 30, 14, 16]), [30, 0, 4, 16]);
    assert_eq!(core.split([10, 5, 6, 70, 20, 50]), [0, 0, 10, 50]);
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn consistent_counts_account_for_every_slot(
        (width, overcounts, cycles) in (1..=16u64, any::<bool>(), 1..1u64 << 40),
        (stalled, frontend, retired) in (0.0..1.0, 0.0..=1.0, 0.0..=1.0),
    ) {
        let part = |whole: u64, share: f64| (whole as f64 * share) as u64;
        let (all, extra) = (width * cycles, if overcounts { cycles } else { 0 });
        let stalled = part(all, stalled);
        let (issued, frontend) = (all - stalled, part(stalled, frontend));
        let counts =
            [cycles, part(issued, retired), issued, stalled + extra, frontend + extra, stalled - frontend];
        prop_assert_eq!(Slots { width, overcounts }.split(counts).iter().sum::<u64>(), all);
    }

    #[test]
    fn no_counts_make_a_category_wrap_around(counts: [u64; 6], overcounts: bool, width in 1..=16u64) {
        let [retiring, wasted, frontend, _] = Slots { width, overcounts }.split(counts);
        prop_assert!(u128::from(retiring) + u128::from(wasted) <= u128::from(counts[0]) * u128::from(width));
        prop_assert!(frontend <= counts[4]);
    }
}

#[test]
fn each_reason_against_topdown_is_told_apart() {
    let reason_after = |change: &dyn Fn(&Fixture)| {
        let host = arm_host(NEOVERSE_V2, "0x00000008");
        change(&host);
        topdown(&host.paths).unwrap_err().reason()
    };
    let second_pmu = "sys/bus/event_source/devices/armv8_pmuv3_1/cpus";
    assert_eq!(
        reason_after(&|it| it.write(&format!("{CORE}/caps/slots"), "0x00000000")),
        "no_width"
    );
    assert_eq!(reason_after(&|it| it.remove(&format!("{CORE}/caps/slots"))), "no_width");
    assert_eq!(reason_after(&|it| it.remove(&format!("{CORE}/cpus"))), "no_pmu");
    assert_eq!(reason_after(&|it| it.write(&format!("{CORE}/cpus"), "0")), "mixed_cores");
    assert_eq!(reason_after(&|it| it.write(second_pmu, "2-3")), "mixed_cores");
    assert_eq!(reason_after(&|it| set_midr(it, 1, "0x410fd0c0")), "mixed_cores");
}

#[test]
fn missing_events_are_named() {
    let host = arm_host(NEOVERSE_V2, "0x0000000a");
    host.remove(&format!("{CORE}/events/op_spec"));
    host.remove(&format!("{CORE}/events/stall_slot"));
    let error = topdown(&host.paths).unwrap_err().to_string();
    assert_eq!(error, "armv8_pmuv3_0, of width 10, does not list op_spec, stall_slot");
}

#[test]
fn zen_1_to_4_open_the_three_prefetch_events() {
    for family in [0x17, 0x19] {
        let set = l2_prefetch(&amd_host("AuthenticAMD", family).paths).unwrap();
        assert_eq!(set.events, codes(4, &[0xff70, 0xff71, 0xff72]));
        assert!(matches!(set.input(None, &[7, 8, 9]), Input::Prefetches(None, [7, 8, 9])));
    }
}

#[test]
fn other_x86_cpus_and_guests_without_a_pmu_open_nothing() {
    let others = [
        ("AuthenticAMD", 0x15),
        ("AuthenticAMD", 0x1a),
        ("HygonGenuine", 0x18),
        ("GenuineIntel", 0x17),
    ];
    for (vendor, family) in others {
        let error = l2_prefetch(&amd_host(vendor, family).paths).unwrap_err();
        assert_eq!(error.reason(), "unsupported_cpu", "{vendor} {family}");
    }
    let guest = Fixture::new(&[
        ("proc/cpuinfo", "vendor_id\t: AuthenticAMD\ncpu family\t: 25"),
        ("sys/bus/event_source/devices/software/type", "1"),
    ]);
    assert_eq!(l2_prefetch(&guest.paths).unwrap_err().reason(), "no_pmu");
}
