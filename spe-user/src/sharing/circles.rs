//! Circles of threads that share fields among themselves, and none with each other. They share the
//! line falsely, so all but the busiest circle count as apart.

use std::f32::consts::LN_2;

use super::geometry::Bytes;
use super::timeline::{Step, Timeline};

pub struct Circles {
    /// The fields of the busiest circle.
    pub busiest: Bytes,
    /// The steps for which the line went from that circle to another, or back.
    pub apart: u32,
    /// The surprise at threads keeping to their circles, were the line shared evenly.
    pub surprise: f32,
}

impl Circles {
    /// `None` unless there are several.
    pub fn of(timeline: &Timeline, shared: Bytes) -> Option<Self> {
        let is_shared = |step: &&Step| shared.contains(step.offset) && !step.is_probe();
        let steps = || timeline.steps.iter().filter(is_shared);
        let mut reach = vec![Bytes::default(); timeline.actors];
        for field in shared.iter() {
            let uses = || steps().filter(|step| step.covers(field));
            // A rare writer belongs with the readers that it writes for.
            let writers = regulars(uses().filter(|step| step.writes), timeline.actors);
            for actor in regulars(uses(), timeline.actors).chain(writers) {
                reach[actor] |= Bytes::at(field);
            }
        }
        let circles = Some(join(&reach)).filter(|circles| circles.len() > 1)?;
        let size =
            |circle: Bytes| steps().filter(|step| circle.contains(step.offset)).count() as u32;
        let busiest = circles.into_iter().max_by_key(|&circle| size(circle))?;

        // Circles that use the line one after the other do not get in each other's way.
        let mut seen = vec![false; timeline.actors];
        let (mut crossings, mut previous) = (0, None);
        for step in steps() {
            let side = busiest.contains(step.offset);
            let returns = std::mem::replace(&mut seen[usize::from(step.actor)], true);
            let crosses = previous.replace(side) == Some(!side);
            crossings += u32::from(returns && crosses);
        }
        let apart = crossings.min(size(shared) - size(busiest));
        // Each crossing would have gone the other way half the time.
        Some(Self { busiest, apart, surprise: crossings as f32 * LN_2 })
    }
}

/// The actors of these steps, but for the lightest. Those are only visitors, and a thread that sums
/// two counters now and then does not join their circles.
fn regulars<'a>(
    steps: impl Iterator<Item = &'a Step>,
    actors: usize,
) -> impl Iterator<Item = usize> {
    /// Visitors have at most one in this many of the steps between them.
    const VISITS: u32 = 16;
    let mut counts = vec![0; actors];
    steps.for_each(|step| counts[usize::from(step.actor)] += 1);
    let mut sorted = counts.clone();
    sorted.sort_unstable();
    let (all, mut so_far): (u32, u32) = (sorted.iter().sum(), 0);
    let least = sorted.into_iter().find(|count| {
        so_far += count;
        VISITS * so_far > all
    });
    (0..actors).filter(move |&actor| least.is_some_and(|least| counts[actor] >= least))
}

/// The fields of each circle, from those of each thread.
fn join(reach: &[Bytes]) -> Vec<Bytes> {
    let mut circles: Vec<Bytes> = Vec::new();
    for &own in reach.iter().filter(|own| !own.is_empty()) {
        let joined = circles.extract_if(.., |circle| circle.overlaps(own));
        let circle = joined.fold(own, |circle, other| circle | other);
        circles.push(circle);
    }
    circles
}
