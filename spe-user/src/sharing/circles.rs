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
    /// `None` unless there are several. `locks` are among the `shared` fields.
    pub fn of(timeline: &Timeline, shared: Bytes, locks: Bytes) -> Option<Self> {
        shared.iter().nth(1)?;
        let is_shared = |step: &&Step| shared.contains(step.offset) && !step.is_probe();
        let steps = || timeline.steps.iter().filter(is_shared);
        let mut reach = vec![Bytes::default(); timeline.actors];
        note_regular(steps(), shared, &mut reach);
        if join(&reach).len() < 2 {
            return None;
        }
        // A rare writer belongs with the readers that it writes for.
        note_regular(steps().filter(|step| step.writes), shared, &mut reach);
        // Whoever takes a lock, however seldom, may work long under it.
        uses(steps(), locks).for_each(|it| note(it, &mut reach));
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

/// A field and an actor.
type Use = (u8, u8);

fn uses<'a>(steps: impl Iterator<Item = &'a Step>, fields: Bytes) -> impl Iterator<Item = Use> {
    steps.flat_map(move |step| {
        let covered = Bytes::span(step.offset, step.bytes) & fields;
        covered.iter().map(|field| (field, step.actor))
    })
}

fn note((field, actor): Use, reach: &mut [Bytes]) {
    reach[usize::from(actor)] |= Bytes::at(field);
}

/// Notes each field's regular users. Two circles stay apart though a thread sums their counters
/// now and then, or all of them count errors in a third.
fn note_regular<'a>(
    steps: impl Iterator<Item = &'a Step> + Clone,
    fields: Bytes,
    reach: &mut [Bytes],
) {
    let mut uses: Vec<_> = uses(steps.clone(), fields).collect();
    uses.sort_unstable_by_key(|&(field, actor)| u16::from_be_bytes([field, actor]));
    for field in without_rarest(uses.chunk_by(|a, b| a.0 == b.0), steps.count()) {
        without_rarest(field.chunk_by(Use::eq), field.len()).for_each(|user| note(user[0], reach));
    }
}

/// Leaves out the shortest runs, which have at most a sixteenth of `all` steps between them.
fn without_rarest<'a>(
    runs: impl Iterator<Item = &'a [Use]>,
    all: usize,
) -> impl Iterator<Item = &'a [Use]> {
    let mut runs: Vec<_> = runs.collect();
    runs.sort_unstable_by_key(|run| run.len());
    let mut so_far = 0;
    let least = runs.iter().map(|run| run.len()).find(|length| {
        so_far += length;
        16 * so_far > all
    });
    runs.into_iter().filter(move |run| Some(run.len()) >= least)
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
