//! When `SpeRemoteSocketHitmSpike` fires, with the shipped durations.

use crate::history::{Agent, Load, cgroup, load, pod, story};

const OLD: &str = "checkout-7d9c6b5f4-x2x7q";
const TWIN: &str = "checkout-7d9c6b5f4-m4kzt";
const NEW: &str = "checkout-56b8f4cd97-p9wvl";

const NONE: Load = load(0.0);
const IDLE: Load = Load { other_cycles: 0.0, ..NONE };
const CALM: Load = load(50e3);
const HOT: Load = load(20e6);

#[test]
fn a_rise_fires_within_ten_minutes_and_while_it_is_fresh() {
    let api = pod(OLD, &[(0, CALM), (60, HOT)]);
    story([api.clone(), pod("search-0", &[(0, HOT)])]).fires(&api, 60);
}

#[test]
fn a_rise_from_zero_fires() {
    for before in [NONE, IDLE] {
        let api = pod(OLD, &[(0, before), (30, HOT)]);
        story([api.clone()]).fires(&api, 30);
    }
}

#[test]
fn a_rise_after_hours_of_quiet_fires() {
    let api = pod(OLD, &[(0, CALM), (10, NONE), (120, HOT)]);
    story([api.clone()]).fires(&api, 120);
}

#[test]
fn waking_after_hours_of_idleness_fires() {
    let api = pod(OLD, &[(0, CALM), (10, IDLE), (120, HOT)]);
    story([api.clone()]).given_node_metrics().fires(&api, 120);
}

#[test]
fn a_quarter_of_an_hour_is_history_enough() {
    let api = pod(OLD, &[(0, CALM), (16, HOT)]);
    story([api.clone()]).fires(&api, 16);
}

#[test]
fn a_host_service_fires_too() {
    let service = cgroup("/system.slice/db.service", &[(0, CALM), (30, HOT)]);
    story([service.clone()]).fires(&service, 30);
}

#[test]
fn the_hitm_counter_alone_is_enough() {
    let api = pod(OLD, &[(0, NONE), (30, HOT)]);
    let others = &["spe_hitm_samples_total", "spe_hitm_cycles_total", "spe_load_cycles_total"];
    story([api.clone()]).without(others).fires(&api, 30);
}

#[test]
fn a_replica_that_was_always_hot_hides_no_other() {
    let api = pod(OLD, &[(0, CALM), (30, HOT)]);
    story([api.clone(), pod(TWIN, &[(0, HOT)]).on("b")]).fires(&api, 30);
}

#[test]
fn a_release_that_brings_contention_fires() {
    let new = pod(NEW, &[(60, HOT)]).on("b");
    story([pod(OLD, &[(0, CALM)]).until(62), new.clone()]).fires_between(&new, 62, 86, 102);
}

#[test]
fn a_rise_soon_after_a_restart_fires() {
    let restarted = pod(OLD, &[(60, CALM), (64, HOT)]);
    story([pod(OLD, &[(0, CALM)]).until(60), restarted.clone()]).fires(&restarted, 64);
}

#[test]
fn a_rise_soon_after_an_outage_of_the_agent_fires() {
    for state in [Agent::Paused, Agent::Unreachable, Agent::Down] {
        let api = pod(OLD, &[(0, CALM), (60, HOT)]);
        story([api.clone()]).agent(state, 44, 54).fires_between(&api, 60, 74, 102);
    }
}

#[test]
fn the_alert_ends_with_the_spike() {
    let api = pod(OLD, &[(0, CALM), (30, HOT), (42, CALM)]);
    story([api.clone()]).fires_between(&api, 30, 42, 50);
}

#[test]
fn a_rise_to_little_is_silent() {
    let little = Load { period: 256.0, other_cycles: 1e5, ..load(500.0) };
    story([pod(OLD, &[(0, NONE), (30, little)])]).is_silent_until(60);
}

#[test]
fn a_rise_that_rests_on_few_samples_is_silent() {
    let [calm, hot] = [CALM, HOT].map(|load| Load { period: 1e9, ..load });
    story([pod(OLD, &[(0, calm), (30, hot)])]).is_silent_until(60);
}

#[test]
fn a_rise_that_costs_little_is_silent() {
    story([pod(OLD, &[(0, CALM), (30, Load { other_cycles: 1e12, ..HOT })])]).is_silent_until(60);
}

#[test]
fn a_doubling_is_silent() {
    story([pod(OLD, &[(0, HOT), (30, load(40e6))])]).is_silent_until(60);
}

#[test]
fn traffic_within_a_socket_is_silent() {
    let near = Load { level: "peer_cluster", ..HOT };
    story([pod(OLD, &[(0, CALM), (30, near)])]).is_silent_until(60);
}

#[test]
fn other_and_unknown_are_silent() {
    let rise = [(0, CALM), (30, HOT)];
    story([cgroup("other", &rise), cgroup("unknown", &rise), pod(OLD, &[(0, CALM)])])
        .is_silent_until(60);
}

#[test]
fn a_first_install_beside_a_steady_rate_is_silent() {
    story([pod(OLD, &[(0, HOT)])]).agent(Agent::Down, 0, 7).is_silent_until(120);
}

#[test]
fn a_first_install_beside_the_one_hot_replica_is_silent() {
    story([pod(OLD, &[(0, HOT)]), pod(TWIN, &[(0, CALM)]).on("b")])
        .agent(Agent::Down, 0, 60)
        .given_node_metrics()
        .is_silent_until(120);
}

#[test]
fn a_new_workload_that_starts_slowly_is_silent() {
    story([pod("search-0", &[(0, CALM)]), pod(NEW, &[(50, NONE), (56, HOT)])]).is_silent_until(110);
}

#[test]
fn a_change_of_period_is_silent() {
    let [long, short] = [1e8, 256.0].map(|period| Load { period, ..HOT });
    story([pod(OLD, &[(0, long), (30, short), (50, long)])]).is_silent_until(70);
}

#[test]
fn a_container_restart_is_silent() {
    for back in [60, 66, 140] {
        story([pod(OLD, &[(0, HOT)]).until(60), pod(OLD, &[(back, HOT)])])
            .is_silent_until(back + 50);
    }
}

#[test]
fn a_rolling_deploy_is_silent() {
    let old = [pod(OLD, &[(0, HOT)]).until(62), pod(TWIN, &[(0, HOT)]).on("b").until(66)];
    let new = [pod(NEW, &[(60, HOT)]).on("c"), pod("checkout-56b8f4cd97-zz2bn", &[(64, HOT)])];
    story([old, new].concat()).is_silent_until(120);
}

#[test]
fn a_new_pod_that_warms_up_to_its_workloads_rate_is_silent() {
    let daemon_set = ["proxy-x2x7q", "proxy-p9wvl"];
    let cron_job = ["batch-29471040-x2x7q", "batch-29471100-p9wvl"];
    let pods = [[OLD, NEW], daemon_set, cron_job, ["db-0", "db-0"]].map(|[old, new]| {
        [pod(old, &[(0, HOT)]).until(50), pod(new, &[(50, CALM), (70, HOT)]).on("b")]
    });
    story(pods.concat()).is_silent_until(120);
}

#[test]
fn an_agent_restart_is_silent() {
    for minutes in [2, 20, 90] {
        outage(Agent::Down, minutes);
    }
}

#[test]
fn a_pause_of_any_length_is_silent() {
    for minutes in [4, 10, 30, 56, 64, 180] {
        outage(Agent::Paused, minutes);
    }
}

#[test]
fn a_scrape_gap_of_any_length_is_silent() {
    for minutes in [4, 10, 30, 64, 120] {
        outage(Agent::Unreachable, minutes);
    }
}

#[test]
fn a_pause_straight_after_a_first_install_is_silent() {
    story([pod(OLD, &[(0, HOT)])]).agent(Agent::Paused, 1, 20).is_silent_until(60);
}

#[test]
fn a_long_pause_beside_the_one_hot_replica_is_silent() {
    story([pod(OLD, &[(0, HOT)]), pod(TWIN, &[(0, CALM)]).on("b")])
        .agent(Agent::Paused, 20, 140)
        .is_silent_until(180);
}

fn outage(state: Agent, minutes: u32) {
    story([pod(OLD, &[(0, HOT)])]).agent(state, 30, 30 + minutes).is_silent_until(minutes + 75);
}
