//! Precision and recall over every scenario. Run with `--nocapture` for the table in the docs.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::model::Verdict;
use crate::sharing::{Detector, LineSize, Span};

use super::scenarios::{SCENARIOS, pick};
use super::trace::{Conditions, SECOND, by, deliver, feed, noise, sample};

const VERDICTS: [Verdict; 3] = [Verdict::FalseSharing, Verdict::TrueSharing, Verdict::Mixed];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Load {
    Light,
    /// Other lines have used up the allowance, so no read is remembered.
    Heavy,
    /// Each thread uses each field through a hundred statements.
    Scattered,
}

/// Runs every scenario once, side by side, and gives the verdict on each.
fn trial(seed: u64, samples: usize, order: u64, load: Load) -> Vec<Option<Verdict>> {
    let mut rng = Rng::with_seed(seed);
    let mut trace = noise(&mut rng, 2 * samples, 600 * SECOND);
    for (index, scenario) in (1..).zip(SCENARIOS) {
        let (plan, on) = ((scenario.plan)(&mut rng), Conditions::random(&mut rng, samples));
        trace.extend(sample(&mut rng, &plan, &on, u64::from(index) << 12, index * 100));
    }
    if load == Load::Scattered {
        for taken in &mut trace {
            *taken = by(rng.u64(..100) + 100 * (taken.sample.record.va % 64), *taken);
        }
    }
    let mut rng = Rng::with_seed(order);
    let round = pick(&mut rng, &[SECOND, 30 * SECOND, u64::MAX]);
    deliver(&mut rng, &mut trace, round);

    let mut detector = Detector::new(LineSize::default(), Span::WholeInput);
    if load == Load::Heavy {
        detector.recent.want_no_reads();
    }
    feed(&mut detector, &trace);
    detector.review();
    let mut verdicts = vec![None; SCENARIOS.len()];
    for line in detector.lines().filter(|line| line.judgement.doubt.is_none()) {
        verdicts[(line.address.va as u32 >> 12) as usize - 1] = Some(line.judgement.verdict);
    }
    verdicts
}

/// Checks precision, and returns each verdict's recall.
fn measure(samples: usize, load: Load) -> [f64; 3] {
    let (mut outcomes, rounds) = (BTreeMap::<_, u32>::new(), if samples > 500 { 20 } else { 100 });
    for round in 0..rounds {
        let seed = samples as u64 * 1_000_000 + round;
        for (scenario, got) in SCENARIOS.iter().zip(trial(seed, samples, seed, load)) {
            *outcomes.entry((scenario.verdict, scenario.name, got)).or_default() += 1;
        }
    }
    let count = |matches: &dyn Fn(Option<Verdict>, Option<Verdict>) -> bool| {
        let matching = outcomes.iter().filter(|&(&(truth, _, got), _)| matches(truth, got));
        f64::from(matching.map(|(_, lines)| lines).sum::<u32>())
    };
    for ((truth, name, got), lines) in &outcomes {
        if truth != got && (got.is_some() || samples >= 500) {
            println!("{samples} samples: {lines} of {rounds} gave {got:?} for {name}");
        }
    }
    let scores = VERDICTS.map(|verdict| {
        let verdict = Some(verdict);
        let right = count(&|truth, got| truth == verdict && got == verdict);
        let (given, due) = (count(&|_, got| got == verdict), count(&|truth, _| truth == verdict));
        (right, given, right / due)
    });
    let cells = scores.map(|(right, given, recall)| match given {
        0.0 => format!("none given | {recall:.3}"),
        _ => format!("{:.3} | {recall:.3}", right / given),
    });
    println!("| {samples}, {load:?} | {} |", cells.join(" | "));
    for (verdict, (right, given, _)) in VERDICTS.iter().zip(scores) {
        assert!(right >= 0.99 * given, "{right} of {given} {verdict:?} verdicts were right");
    }
    scores.map(|(.., recall)| recall)
}

#[test]
fn ten_samples_give_no_wrong_verdict() {
    measure(10, Load::Light);
}

#[test]
fn thirty_samples_keep_precision() {
    measure(30, Load::Light);
    measure(30, Load::Heavy);
}

#[test]
fn a_hundred_samples_keep_precision_and_decide_most_lines() {
    for load in [Load::Light, Load::Heavy] {
        let recall = measure(100, load);
        assert!(recall.iter().all(|&recall| recall >= 0.5), "{load:?}: {recall:?}");
    }
}

#[test]
fn five_hundred_samples_decide_nearly_every_line() {
    for load in [Load::Light, Load::Heavy] {
        let recall = measure(500, load);
        assert!(recall.iter().all(|&recall| recall >= 0.95), "{load:?}: {recall:?}");
    }
}

#[test]
fn a_line_that_lists_only_some_of_its_instructions_is_judged_as_well() {
    let recall = measure(500, Load::Scattered);
    assert!(recall.iter().all(|&recall| recall >= 0.95), "{recall:?}");
}

#[test]
fn a_line_that_keeps_only_some_of_its_samples_is_judged_as_well() {
    let recall = measure(5000, Load::Light);
    assert!(recall.iter().all(|&recall| recall >= 0.95), "{recall:?}");
}

#[test]
fn verdicts_do_not_depend_on_the_order_of_chunks() {
    for (seed, samples) in [(1, 30), (2, 60), (3, 100), (4, 500), (5, 1000)] {
        let first = trial(seed, samples, 0, Load::Light);
        assert!(samples < 100 || first.iter().any(Option::is_some));
        for order in 1..6 {
            assert_eq!(
                trial(seed, samples, order, Load::Light),
                first,
                "{samples} samples, order {order}"
            );
        }
    }
}
