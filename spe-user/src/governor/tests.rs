use super::*;

const BUDGET: u32 = 200_000;
const LIMITS: Limits = Limits { min_period: Period::MIN, max_cpu_rate: 100_000 };

struct Node {
    governor: Governor,
    periods: Vec<Period>,
    rng: fastrand::Rng,
}

impl Node {
    fn new(cpus: usize) -> Self {
        let periods = vec![initial_period(BUDGET, cpus); cpus];
        Self { governor: Governor::new(BUDGET, LIMITS), periods, rng: fastrand::Rng::with_seed(1) }
    }

    /// Runs a second at these rates, give or take 5%. Returns each CPU's samples, and how many
    /// periods then changed.
    fn second(&mut self, rate: impl Fn(u32) -> f64, truncated: bool) -> (Vec<u64>, usize) {
        let (mut samples, mut loads) = (Vec::new(), Vec::new());
        for (&period, cpu) in self.periods.iter().zip(0..) {
            let count =
                (rate(cpu) * (0.95 + 0.1 * self.rng.f64()) / f64::from(period.get())) as u64;
            samples.push(count);
            loads.push(Load { cpu: Cpu(cpu), period, operations: count * u64::from(period.get()) });
        }
        let changes = self.governor.step(&loads, Duration::from_secs(1), truncated);
        changes.iter().for_each(|&(cpu, period)| self.periods[cpu.index()] = period);
        (samples, changes.len())
    }

    fn settle(&mut self, seconds: usize, rate: impl Fn(u32) -> f64) -> Vec<u64> {
        (0..seconds).map(|_| self.second(&rate, false).0).last().unwrap()
    }
}

fn total(samples: &[u64]) -> u64 {
    samples.iter().sum()
}

#[test]
fn a_hundredfold_step_is_met_at_once_and_periods_then_stay() {
    let mut node = Node::new(384);
    node.settle(5, |_| 1e7);
    assert!(node.governor_sees_overspending(1e9));
    for _ in 0..20 {
        let (samples, changes) = node.second(|_| 1e9, false);
        assert!((140_000..=200_000).contains(&total(&samples)), "{}", total(&samples));
        assert_eq!(changes, 0);
    }
    assert!(total(&node.settle(5, |_| 1e7)) > 120_000, "and it comes back down");
}

impl Node {
    fn governor_sees_overspending(&mut self, rate: f64) -> bool {
        let (samples, _) = self.second(|_| rate, false);
        self.governor.is_overspent(total(&samples))
    }
}

#[test]
fn a_stalled_cpu_gets_as_many_samples_as_a_fast_one() {
    let samples = Node::new(384).settle(4, |cpu| if cpu < 2 { 1e7 } else { 2e9 });
    assert!(samples.iter().all(|count| (300..=560).contains(count)), "{samples:?}");
}

#[test]
fn what_quiet_cpus_leave_goes_to_the_busy_ones_within_their_rings() {
    let mut node = Node::new(64);
    assert!(total(&node.settle(3, |cpu| if cpu < 4 { 1e9 } else { 1e4 })[..4]) > 140_000);
    assert!(
        (70_000..=100_000).contains(&node.settle(12, |cpu| if cpu < 1 { 1e9 } else { 0.0 })[0])
    );
    assert!(node.periods[1..].iter().all(|period| (1024..=1280).contains(&period.get())));
}

#[test]
fn loss_backs_the_rate_off_and_quiet_brings_it_back() {
    let mut node = Node::new(8);
    node.settle(3, |_| 1e9);
    node.second(|_| 1e9, true);
    node.second(|_| 1e9, true);
    assert!(total(&node.settle(1, |_| 1e9)) < 50_000);
    assert!(total(&node.settle(20, |_| 1e9)) > 120_000);
}

#[test]
fn no_period_goes_below_what_the_cpu_can_run() {
    let limits = Limits { min_period: Period::new(4096), ..LIMITS };
    let load = Load { cpu: Cpu(0), period: Period::new(1 << 20), operations: 0 };
    let changes = Governor::new(BUDGET, limits).step(&[load], Duration::from_secs(1), false);
    assert_eq!(changes, [(Cpu(0), Period::new(4096))]);
}
