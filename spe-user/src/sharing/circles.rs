//! Circles of threads that share fields among themselves, and none with each other. They share the
//! line falsely, so all but the busiest circle count as apart.

use std::f32::consts::LN_2;

use super::geometry::Bytes;
use super::timeline::{Step, Timeline};

pub struct Circles {
    /// The bytes that the busiest circle uses.
    pub busiest: Bytes,
    /// The steps for which the line went from that circle to another, or back.
    pub apart: u32,
    /// The surprise at threads keeping to their circles, were the line shared evenly.
    pub surprise: f32,
    /// The same without each circle's busiest thread. A lone writer keeps to its field in any case,
    /// and readers with a step each cannot show whether they read the other circle's too.
    pub loyalty: f32,
}

/// What one thread does with the shared fields.
#[derive(Clone, Copy, Default)]
struct Member {
    reach: Bytes,
    steps: u32,
}

impl Circles {
    /// `None` unless there are several.
    pub fn of(timeline: &Timeline, shared: Bytes) -> Option<Self> {
        let is_shared = |step: &&Step| shared.contains(step.offset) && !step.is_probe();
        let mut members = vec![Member::default(); timeline.actors];
        for step in timeline.steps.iter().filter(is_shared) {
            let member = &mut members[usize::from(step.actor)];
            member.reach |= Bytes::span(step.offset, step.bytes);
            member.steps += 1;
        }
        members.retain(|member| member.steps > 0);
        let circles = Some(join(&members)).filter(|circles| circles.len() > 1)?;
        let steps_in = |circle: Bytes| {
            members.iter().filter(move |it| it.reach.overlaps(circle)).map(|it| it.steps)
        };
        let busiest = *circles.iter().max_by_key(|&&circle| steps_in(circle).sum::<u32>())?;
        let others = steps_in(shared.without(busiest)).sum();
        let loyal_returns = |&circle: &Bytes| {
            let returns = || steps_in(circle).map(|steps| steps - 1);
            returns().sum::<u32>() - returns().max().unwrap_or(0)
        };

        // Circles that use the line one after the other do not get in each other's way.
        let mut seen = vec![false; timeline.actors];
        let (mut crossings, mut previous) = (0, None);
        for step in timeline.steps.iter().filter(is_shared) {
            let side = busiest.contains(step.offset);
            let returns = std::mem::replace(&mut seen[usize::from(step.actor)], true);
            let crosses = previous.replace(side) == Some(!side);
            crossings += u32::from(returns && crosses);
        }
        // Each of these would have gone the other way half the time.
        let [surprise, loyalty] =
            [crossings, circles.iter().map(loyal_returns).sum()].map(|count| count as f32 * LN_2);
        Some(Self { busiest, apart: crossings.min(others), surprise, loyalty })
    }
}

/// The bytes of each circle.
fn join(members: &[Member]) -> Vec<Bytes> {
    let mut circles: Vec<Bytes> = Vec::new();
    for member in members {
        let joined = circles.extract_if(.., |circle| circle.overlaps(member.reach));
        let circle = joined.fold(member.reach, |circle, other| circle | other);
        circles.push(circle);
    }
    circles
}
