mod host;

use self::host::{BUDGET, LIMITS, Trial, Work};
use super::*;

const FAST: Work = Work::flat_out(2e9);
const BUSY: Work = Work::flat_out(1e9);
const STALLED: Work = Work::flat_out(1e7);

type Plan<'a> = &'a dyn Fn(f64, &mut [Work]);

fn all(each: Work) -> impl Fn(f64, &mut [Work]) + Copy {
    move |_, work| work.fill(each)
}

/// CPU 0 does one thing, and the rest another.
fn one_among(one: Work, rest: Work) -> impl Fn(f64, &mut [Work]) + Copy {
    move |_, work| {
        work.fill(rest);
        work[0] = one;
    }
}

/// The samples a second of one CPU among 383 fast ones, after some seconds.
fn samples_among_fast(one: Work, seconds: u32) -> u64 {
    let (mut trial, plan) = (Trial::new(384), one_among(one, FAST));
    trial.run(seconds, plan);
    trial.run(1, plan).first
}

/// Throws the same for `length` seconds. Each `lane` changes at a time of its own.
fn dice(lane: usize, length: f64, now: f64) -> fastrand::Rng {
    let turn = (now / length + lane as f64 * 0.618) as u64;
    fastrand::Rng::with_seed((turn << 20 | lane as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[test]
fn a_hundredfold_step_is_met_within_two_seconds_and_periods_then_stay() {
    for (before, seconds) in [(STALLED, 1), (Work { rate: 1e7, idle: 0.99 }, 2)] {
        let mut trial = Trial::new(384);
        let step = |now, work: &mut [Work]| work.fill(if now < 40.5 { before } else { BUSY });
        trial.run(40, step);
        assert!(trial.run(seconds, step).samples > BUDGET);
        let after = [(); 30].map(|()| trial.run(1, step));
        assert!(after.iter().all(|it| (140_000..=BUDGET).contains(&it.samples)), "{after:?}");
        // A few CPUs finish their move a second late, and chance may then nudge one or two.
        let later: f64 = after[1..].iter().map(|second| second.changes).sum();
        assert!(after[0].changes < 20.0 && later <= 2.0, "{after:?}");
        trial.run(5, all(STALLED));
        assert!(trial.run(1, all(STALLED)).samples > 120_000, "and it comes back down");
    }
}

#[test]
fn an_unlucky_second_does_not_add_to_the_error_of_a_speed_measured_in_a_step() {
    let mut trial = Trial::with_budget(384, 120_000);
    let step = |now, work: &mut [Work]| work.fill(if now < 10.5 { STALLED } else { BUSY });
    trial.run(15, step);
    assert!(120.0 * trial.run(120, step).changes <= 2.0);
}

#[test]
fn what_a_change_drains_does_not_make_periods_overshoot() {
    const CPUS: u32 = 64;
    for late in (10..300).step_by(10) {
        let mut governor = Governor::new(20_000);
        let mut period = initial_period(20_000, CPUS as usize);
        // The step comes halfway through a second, and the old period holds `late` ms beyond it.
        let windows = [(1000, 5e6); 8].into_iter().chain([(1000, 2.5e8), (late, 5e8)]);
        for (millis, rate) in windows.chain([(1000, 5e8); 20]) {
            let length = Duration::from_millis(millis);
            let operations = (rate * length.as_secs_f64()) as u64;
            let time = CpuTime { total: length, idle: Duration::ZERO };
            let window = Window {
                loads: (0..CPUS).map(|n| Load { cpu: Cpu(n), period, operations, time }).collect(),
                length,
                samples: u64::from(CPUS) * operations / u64::from(period.get()),
                is_truncated: false,
            };
            if let Some(&(_, next)) = governor.step(&window, LIMITS).first() {
                assert!(rate < 5e8 || next > period, "{period:?} to {next:?}, {late} ms late");
                period = next;
            }
        }
        assert!((1_900_000..2_100_000).contains(&period.get()), "{period:?}, {late} ms late");
    }
}

#[test]
fn a_cpu_that_stalls_soon_gets_as_many_samples_as_a_fast_one() {
    for before in [FAST, Work::IDLE] {
        let mut trial = Trial::new(384);
        trial.run(3, one_among(before, FAST));
        trial.run(4, one_among(STALLED, FAST));
        let second = trial.run(1, one_among(STALLED, FAST));
        assert!((300..=560).contains(&second.first), "{second:?}");
        assert!((140_000..=BUDGET).contains(&second.samples), "{second:?}");
    }
}

#[test]
fn a_stalled_cpu_that_sleeps_half_of_the_time_is_not_taken_for_an_idle_one() {
    assert!(samples_among_fast(Work { rate: 5e6, idle: 0.5 }, 4) > 50);
}

#[test]
fn two_stalled_threads_have_enough_samples_for_a_verdict_though_they_pause_or_move() {
    const ASLEEP: Work = Work { rate: 0.0, idle: 1.0 };
    let pausing = |now: f64, work: &mut [Work]| {
        work[..2].fill(if now % 3.0 < 0.5 { STALLED } else { ASLEEP });
        work[2..].fill(FAST);
    };
    let moving = |now, work: &mut [Work]| {
        work[..192].fill(ASLEEP);
        (0..2).for_each(|thread| work[dice(thread, 0.1, now).usize(..192)] = STALLED);
        work[192..].fill(BUSY);
    };
    for (plan, cpus) in [(&pausing as Plan, 0..2), (&moving, 0..192)] {
        let mut trial = Trial::new(384);
        trial.run(12, plan);
        assert!(trial.measure(10, cpus, plan).0 > 150);
    }
}

#[test]
fn estimates_of_a_light_load_do_not_suffer_from_changes_of_period() {
    for (budget, rate) in [(200_000, 1e5), (20_000, 1e6)] {
        let plan = |now: f64, work: &mut [Work]| {
            for (cpu, work) in work[..300].iter_mut().enumerate() {
                *work = Work { rate: rate * (0.5 + cpu as f64 / 299.0), idle: 1.0 - rate / 1e8 };
            }
            work[300..].fill(if now % 20.0 < 5.0 { BUSY } else { Work::IDLE });
        };
        let mut trial = Trial::with_budget(384, budget);
        trial.run(60, plan);
        let ratio = trial.measure(120, 0..300, plan).1 / (300.0 * rate * 120.0);
        assert!((0.95..1.05).contains(&ratio), "{ratio} at {rate}");
    }
}

#[test]
fn a_budget_of_under_a_sample_a_second_for_each_cpu_makes_no_period_hunt() {
    let mut trial = Trial::with_budget(384, 300);
    // At exactly one speed, CPUs would take their samples in step, and seconds would differ by half.
    let plan = |_, work: &mut [Work]| {
        for (cpu, work) in work.iter_mut().enumerate() {
            *work = Work::flat_out(9e8 + 2e8 * cpu as f64 / 384.0);
        }
    };
    trial.run(10, plan);
    let mean = trial.run(30, plan);
    assert!((200..=300).contains(&mean.samples) && mean.changes < 0.2, "{mean:?}");
}

#[test]
fn a_lucky_second_of_a_small_budget_is_not_taken_for_more_work() {
    let (length, period) = (Duration::from_secs(1), initial_period(300, 384));
    let time = CpuTime { total: length, idle: Duration::ZERO };
    // 240 samples are expected.
    let changes = [305, 380].map(|samples| {
        let operations = |cpu| u64::from(cpu < samples) * u64::from(period.get());
        let load = |cpu| Load { cpu: Cpu(cpu), period, operations: operations(cpu), time };
        let loads = (0..384).map(load).collect();
        let window = Window { loads, length, samples: samples.into(), is_truncated: false };
        Governor::new(300).step(&window, LIMITS).len()
    });
    assert_eq!(changes, [0, 384]);
}

#[test]
fn chance_makes_no_period_hunt_where_a_cpu_has_few_samples() {
    for (budget, light) in [(20_000, BUSY), (2000, BUSY), (200_000, Work { rate: 1e7, idle: 0.98 })]
    {
        let plan = |_, work: &mut [Work]| {
            work[..192].fill(light);
            work[192..].fill(BUSY);
        };
        let mut trial = Trial::with_budget(384, budget);
        trial.run(60, plan);
        let mean = trial.run(30, plan);
        assert!(mean.changes < 1.0 && mean.samples <= budget.into(), "{mean:?} of {budget}");
    }
}

#[test]
fn a_cpu_that_stalls_regains_its_share_of_a_budget_of_two_samples_a_second_for_each() {
    let (mut trial, plan) = (Trial::with_budget(384, 1000), one_among(STALLED, BUSY));
    trial.run(10, all(BUSY));
    trial.run(40, plan);
    assert!(trial.measure(30, 0..1, plan).0 > 25);
}

#[test]
fn estimates_of_rare_short_jobs_suffer_little_from_changes_of_period() {
    let plan = |now: f64, work: &mut [Work]| {
        work.fill(BUSY);
        for (cpu, work) in work[..150].iter_mut().enumerate() {
            let is_on = (now + 0.005 + 0.37 * cpu as f64) % 10.0 < 0.1;
            *work =
                if is_on { Work::flat_out(1e7 * (0.5 + cpu as f64 / 149.0)) } else { Work::IDLE };
        }
    };
    let mut trial = Trial::new(384);
    trial.run(60, plan);
    let truth = 150.0 * 120.0 * (0.01 * 1e7 + 0.99 * Work::IDLE.rate);
    assert!(trial.measure(120, 0..150, plan).1 > 0.93 * truth);
}

#[test]
fn a_job_fills_no_ring_on_a_cpu_that_a_stalled_thread_has_just_left() {
    let plan = |now, work: &mut [Work]| {
        for (job, kind) in [STALLED, STALLED, BUSY].into_iter().cycle().take(6).enumerate() {
            work[dice(job, 2.0, now).usize(..16)] = kind;
        }
    };
    let mut trial = Trial::new(16);
    trial.run(2, all(Work::IDLE));
    assert_eq!(trial.run(120, plan).truncations, 0.0);
}

#[test]
fn other_work_in_a_pause_does_not_starve_the_thread_that_comes_back() {
    const DAEMON: Work = Work { rate: 5e6, idle: 0.995 };
    let mut trial = Trial::new(384);
    for _ in 0..4 {
        trial.run(1, one_among(STALLED, FAST));
        trial.run(2, one_among(DAEMON, FAST));
    }
    assert!(trial.run(1, one_among(STALLED, FAST)).first > 100);
}

#[test]
fn a_cpu_that_serves_interrupts_while_idle_has_its_samples() {
    assert!(samples_among_fast(Work { rate: 2e8, idle: 1.0 }, 3) > 40);
}

#[test]
fn what_idle_cpus_leave_goes_to_the_busy_ones_within_their_rings() {
    for (busy, expected) in [(8, 17_000..=25_000), (1, 28_000..=40_000)] {
        let mut trial = Trial::new(64);
        let plan = |_, work: &mut [Work]| work[..busy].fill(BUSY);
        trial.run(2, plan);
        let second = trial.run(1, plan);
        assert!(expected.contains(&second.first), "{second:?}");
    }
}

#[test]
fn jobs_that_start_on_idle_cpus_neither_pass_the_budget_nor_fill_a_ring() {
    let mixes = [(1, 1.0), (8, 0.1), (8, 10.0), (40, 1.0), (150, 1.0)];
    for ((jobs, length), job_work) in mixes.into_iter().flat_map(|mix| [(mix, BUSY), (mix, FAST)]) {
        let mut trial = Trial::new(384);
        let plan = |now, work: &mut [Work]| {
            (0..jobs).for_each(|job| work[dice(job, length, now).usize(..384)] = job_work);
            work[0] = STALLED;
        };
        trial.run(4, plan);
        for _ in 0..20 {
            let second = trial.run(1, plan);
            let is_right = second.samples <= BUDGET && second.truncations == 0.0;
            assert!(is_right && second.first > 400, "{jobs} of {length} s: {second:?}");
        }
    }
}

#[test]
fn a_lull_does_not_invite_a_burst() {
    let mut trial = Trial::new(384);
    trial.run(3, all(BUSY));
    trial.run(5, all(Work::IDLE));
    assert!(trial.run(1, all(BUSY)).samples <= BUDGET);
}

#[test]
fn a_burst_shortens_no_period_of_a_cpu_that_has_not_been_drained() {
    let mut trial = Trial::new(384);
    let burst = |now, work: &mut [Work]| {
        work.fill(BUSY);
        work[1..40].fill(if now < 10.0 { STALLED } else { BUSY });
    };
    let before = trial.run(10, burst);
    let during = trial.run(1, burst);
    assert!(during.samples > 2 * BUDGET && during.first < before.first + 50, "{during:?}");
}

#[test]
fn a_cpu_without_samples_is_slow_only_if_it_had_time_and_room_for_them() {
    for (millis, is_truncated, is_slow) in
        [(1000, false, true), (5, false, false), (1000, true, false)]
    {
        let length = Duration::from_millis(millis);
        let time = CpuTime { total: length, idle: Duration::ZERO };
        let period = initial_period(BUDGET as u32, 384);
        let loads = vec![Load { cpu: Cpu(0), period, operations: 0, time }];
        let window = Window { loads, length, samples: 0, is_truncated };
        assert_eq!(Governor::new(BUDGET as u32).step(&window, LIMITS).len(), usize::from(is_slow));
    }
}

#[test]
fn the_mean_keeps_to_the_budget_where_speeds_jump_about() {
    let in_step = |now: f64, work: &mut [Work]| {
        work.fill(if now % 5.3 < 1.0 { BUSY } else { STALLED });
    };
    let at_random = |now, work: &mut [Work]| {
        for (cpu, work) in work.iter_mut().enumerate() {
            *work = Work::flat_out(1e7 * 200f64.powf(dice(cpu, 1.0, now).f64()));
        }
    };
    for plan in [&in_step as Plan, &at_random] {
        let mut trial = Trial::new(384);
        trial.run(53, plan);
        let mean = trial.run(53, plan);
        assert!((140_000..=BUDGET).contains(&mean.samples), "{mean:?}");

        trial.run(60, all(BUSY));
        assert!(trial.run(1, all(BUSY)).samples > 120_000, "the debt is paid");
    }
}

#[test]
fn bursts_that_keep_coming_are_not_all_pardoned() {
    for (budget, length, cycle) in [(20_000, 3.0, 10.3), (50_000, 10.0, 45.0)] {
        let plan = |now: f64, work: &mut [Work]| {
            work.fill(if now % cycle < length { BUSY } else { STALLED });
        };
        let mut trial = Trial::with_budget(384, budget);
        trial.run(50, plan);
        let mean = trial.run(270, plan);
        assert!(mean.samples < u64::from(budget) * 95 / 100, "{mean:?} of {budget}");
    }
}

#[test]
fn a_cpu_that_has_only_just_begun_is_not_taken_for_a_slow_one() {
    for wait in [0, 3] {
        let mut trial = Trial::new(384);
        trial.set_sampling(false);
        for _ in 0..wait {
            trial.run(1, all(BUSY));
        }
        trial.set_sampling(true);
        trial.flush();
        assert!(trial.run(1, all(BUSY)).samples <= BUDGET);
    }
}

#[test]
fn loss_backs_the_rate_off_and_quiet_brings_it_back() {
    for (losses, most) in [(1, 100_000), (2, 50_000)] {
        let stalled = |count: usize| {
            move |_, work: &mut [Work]| {
                work.fill(BUSY);
                work[..count].fill(STALLED);
            }
        };
        let mut trial = Trial::new(8);
        trial.run(5, stalled(losses));
        for left in (0..losses).rev() {
            assert!(trial.run(1, stalled(left)).truncations > 0.0);
        }
        assert!(trial.run(1, all(BUSY)).samples < most);
        trial.run(20, all(BUSY));
        assert!(trial.run(1, all(BUSY)).samples > 120_000);
    }
}

#[test]
fn losses_that_no_period_ends_leave_some_samples() {
    let mut trial = Trial::new(8);
    let plan = one_among(BUSY, Work::flat_out(1e18));
    trial.run(20, plan);
    let second = trial.run(1, plan);
    assert!(second.truncations > 0.0 && second.first > 0, "{second:?}");
}

#[test]
fn no_period_goes_below_the_floor_or_what_the_cpu_can_run() {
    for (least, period) in [(256, 1024), (4096, 4096)] {
        let mut trial = Trial::new(1);
        trial.set_min_period(Period::new(least));
        trial.run(4, all(STALLED));
        assert!(trial.run(20, all(STALLED)).first.abs_diff(10_000_000 / period) < 50);
    }
}
