mod host;

use self::host::{BUDGET, Trial, Work};
use super::*;

const FAST: Work = Work::flat_out(2e9);
const BUSY: Work = Work::flat_out(1e9);
const STALLED: Work = Work::flat_out(1e7);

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

/// Throws the same for `length` seconds. Each `lane` changes at a time of its own.
fn dice(lane: usize, length: f64, now: f64) -> fastrand::Rng {
    let turn = (now / length + lane as f64 * 0.618) as u64;
    fastrand::Rng::with_seed((turn << 20 | lane as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[test]
fn a_hundredfold_step_is_met_within_a_second_and_periods_then_stay() {
    for before in [STALLED, Work { rate: 1e7, idle: 0.99 }] {
        let mut trial = Trial::new(384);
        let step = |now, work: &mut [Work]| work.fill(if now < 40.5 { before } else { BUSY });
        trial.run(40, step);
        assert!(trial.run(1, step).samples > BUDGET);
        for _ in 0..30 {
            let second = trial.run(1, step);
            assert!((140_000..=BUDGET).contains(&second.samples), "{second:?}");
            assert_eq!(second.changes, 0.0);
        }
        trial.run(5, all(STALLED));
        assert!(trial.run(1, all(STALLED)).samples > 120_000, "and it comes back down");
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
    let mut trial = Trial::new(384);
    let plan = one_among(Work { rate: 5e6, idle: 0.5 }, FAST);
    trial.run(4, plan);
    assert!(trial.run(1, plan).first > 80);
}

#[test]
fn a_cpu_that_serves_interrupts_while_idle_has_its_samples() {
    let mut trial = Trial::new(384);
    let plan = one_among(Work { rate: 2e8, idle: 1.0 }, FAST);
    trial.run(3, plan);
    assert!(trial.run(1, plan).first > 60);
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
    for (jobs, length) in [(1, 1.0), (8, 0.1), (8, 10.0), (40, 1.0), (150, 1.0)] {
        let mut trial = Trial::new(384);
        let plan = |now, work: &mut [Work]| {
            (0..jobs).for_each(|job| work[dice(job, length, now).usize(..384)] = BUSY);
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
    trial.run(2, all(Work::IDLE));
    assert!(trial.run(1, all(BUSY)).samples < BUDGET * 5 / 4);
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
fn a_speed_falls_by_degrees_and_only_on_whole_evidence() {
    let limits = Limits { min_period: Period::MIN, max_cpu_rate: u32::MAX };
    let mut governor = Governor::new(BUDGET as u32);
    let mut speed_after = |operations, millis, is_truncated| {
        let length = Duration::from_millis(millis);
        let time = CpuTime { total: length, idle: Duration::ZERO };
        let loads = vec![Load { cpu: Cpu(0), period: Period::MAX, operations, time }];
        governor.step(&Window { loads, length, samples: 0, is_truncated }, limits);
        governor.estimates[0].speed
    };
    assert_eq!(speed_after(0, 1000, false), BUSY_SPEED / 4.0);
    assert_eq!(speed_after(4_000_000_000, 1000, false), 4e9);
    assert_eq!(speed_after(0, 1000, true), 4e9);
    assert_eq!(speed_after(0, 100, false), 4e9);
    assert_eq!(speed_after(0, 1000, false), 1e9);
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
    for plan in [&in_step as &dyn Fn(f64, &mut [Work]), &at_random] {
        let mut trial = Trial::new(384);
        trial.run(53, plan);
        let mean = trial.run(53, plan);
        assert!((140_000..=BUDGET).contains(&mean.samples), "{mean:?}");

        trial.run(60, all(BUSY));
        assert!(trial.run(1, all(BUSY)).samples > 120_000, "the debt is paid");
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
    let mut trial = Trial::new(8);
    trial.run(5, one_among(STALLED, BUSY));
    assert!(trial.run(1, all(BUSY)).truncations > 0.0);
    assert!(trial.run(1, all(BUSY)).samples < 100_000);
    trial.run(20, all(BUSY));
    assert!(trial.run(1, all(BUSY)).samples > 120_000);
}

#[test]
fn no_period_goes_below_the_floor_or_what_the_cpu_can_run() {
    for (least, period) in [(256, 1024), (4096, 4096)] {
        let mut trial = Trial::new(1);
        trial.set_min_period(Period::new(least));
        trial.run(4, all(STALLED));
        assert!(trial.run(1, all(STALLED)).first.abs_diff(10_000_000 / period) < 10);
    }
}
