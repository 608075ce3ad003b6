//! Groups lines by the code that uses them, so that many instances of a struct are one finding.
//!
//! Sampling shows each instance a different subset of its instructions. So a line joins the first
//! site that already knows the code behind most of its samples, costliest lines first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Verdict, Workload};
use crate::sharing::{Address, Line, Tally};
use crate::symbols::Code;

use super::advice::advise;
use super::evidence::{Selection, cgroups};
use super::schema::{Hex, Site, Use};
use super::words::basename;

/// A place in the code, named in a way that outlasts address randomisation, and with source lines
/// also a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place(u64);

impl Place {
    pub fn of(code: &Code, pc: u64) -> Self {
        let [file, module] =
            [&code.file, &code.module].map(|path| path.as_deref().map_or("", basename));
        let function = code.function.as_deref().unwrap_or_default();
        Self(fnv(match (code.line, code.module_offset) {
            (Some(line), _) => format!("{function} {file}:{line}"),
            (None, Some(offset)) => format!("{module}+{offset}"),
            (None, None) if code.function.is_some() => function.to_owned(),
            (None, None) => pc.to_string(),
        }
        .bytes()))
    }
}

/// FNV-1a, which is fixed by its specification where other hashers may change.
fn fnv(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// Whether code that is `known` accounts for three quarters of some samples.
pub fn explains(
    known: impl Fn(Place) -> bool,
    samples: impl Iterator<Item = (Place, u64)>,
) -> bool {
    let (mut explained, mut all) = (0, 0);
    for (place, count) in samples {
        explained += count * u64::from(known(place));
        all += count;
    }
    4 * explained >= 3 * all
}

pub struct Group<'a> {
    verdict: Verdict,
    variable: Option<Arc<str>>,
    /// Costliest first.
    pub lines: Vec<&'a Line>,
    workloads: BTreeSet<Arc<Workload>>,
    /// By whether it writes, and its place.
    uses: BTreeMap<(bool, Place), (Address, Tally)>,
}

impl<'a> Group<'a> {
    /// The readers, and the writers, that a site lists.
    const MAX_USES: usize = 16;

    fn new(verdict: Verdict, variable: Option<Arc<str>>) -> Self {
        let (lines, workloads, uses) = Default::default();
        Self { verdict, variable, lines, workloads, uses }
    }

    fn add(&mut self, writes: bool, place: Place, code: Address, tally: Tally) {
        self.uses.entry((writes, place)).or_insert((code, Tally::default())).1 += tally;
    }

    fn knows(&self, place: Place) -> bool {
        self.uses.contains_key(&(false, place)) || self.uses.contains_key(&(true, place))
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    fn tally(&self) -> Tally {
        match self.verdict {
            Verdict::Undetermined => self.uses.values().map(|&(_, tally)| tally).sum(),
            _ => self.lines.iter().map(|line| line.tally.total()).sum(),
        }
    }

    /// Hashes only the busy places, since rare ones come and go from run to run.
    pub fn id(&self) -> String {
        let busiest = self.uses.values().map(|(_, tally)| tally.samples).max().unwrap_or(0);
        let busy = self.uses.iter().filter(|(_, (_, tally))| 7 * tally.samples >= busiest);
        let places: BTreeSet<_> = busy.map(|(&(_, place), _)| place).collect();
        let bytes = <&str>::from(self.verdict)
            .bytes()
            .chain(self.variable.as_deref().unwrap_or_default().bytes())
            .chain(places.iter().flat_map(|place| place.0.to_le_bytes()));
        format!("{:012x}", fnv(bytes) >> 16)
    }

    pub fn describe(&self, selection: &Selection<'_>) -> Site {
        let side = |writers: bool| {
            let uses = self.uses.iter().filter(|((writes, _), _)| *writes == writers);
            let mut uses: Vec<_> = uses.map(|(_, &entry)| entry).collect();
            uses.sort_by_key(|(_, tally)| std::cmp::Reverse((tally.cycles, tally.samples)));
            let describe = |&(at, tally): &(Address, Tally)| Use {
                pc: Hex(at.va),
                code: selection.code(at).clone(),
                counts: tally.into(),
            };
            uses.iter().take(Self::MAX_USES).map(describe).collect()
        };
        let workloads: Vec<_> = self.workloads.iter().cloned().collect();
        Site {
            id: self.id(),
            verdict: self.verdict,
            counts: self.tally().into(),
            lines: self.lines.len(),
            variable: self.variable.clone(),
            cgroups: cgroups(&workloads),
            workloads,
            readers: side(false),
            writers: side(true),
            advice: self.lines.first().and_then(|line| advise(selection, line)),
            first_seen: None,
            last_seen: None,
        }
    }
}

/// The sites of `lines`, which are in order of cost, and of the selection's strays.
pub fn group<'a>(selection: &Selection<'_>, lines: &[&'a Line]) -> Vec<Group<'a>> {
    let evidence = selection.evidence;
    let mut places = HashMap::default();
    let mut place =
        |at: Address| *places.entry(at).or_insert_with(|| Place::of(selection.code(at), at.va));
    let mut judged: Vec<Group<'a>> = Vec::new();
    let mut by_place: HashMap<Place, Vec<usize>> = HashMap::default();
    let mut unjudged: BTreeMap<Place, Group<'a>> = BTreeMap::new();
    let undetermined = || Group::new(Verdict::Undetermined, None);

    for &line in lines {
        let verdict = line.judgement.verdict;
        if verdict == Verdict::Undetermined {
            let mut pooled = BTreeSet::new();
            for (party, access) in line.listed().filter(|(_, a)| a.tally.total().contended > 0) {
                let at = party.code(access);
                let group = unjudged.entry(place(at)).or_insert_with(undetermined);
                group.add(access.form.writes(), place(at), at, access.tally.total());
                if !party.is_pooled() {
                    group.workloads.insert(evidence.workload(party.cgroup).clone());
                } else if pooled.insert(place(at)) {
                    group.workloads.extend(evidence.workloads_of(line));
                }
                if group.lines.last().is_none_or(|&last| !std::ptr::eq(last, line)) {
                    group.lines.push(line);
                }
            }
            continue;
        }
        let variable = selection.variable(line);
        let samples: Vec<_> = selection
            .accesses(line)
            .map(|(p, a)| (place(p.code(a)), a.tally.total().samples))
            .collect();
        let fits = |&index: &usize| {
            let group = &judged[index];
            (group.verdict, &group.variable) == (verdict, &variable)
                && explains(|place| group.knows(place), samples.iter().copied())
        };
        let related = samples.iter().filter_map(|(place, _)| by_place.get(place)).flatten();
        let related: BTreeSet<_> = related.copied().collect();
        let index = related.into_iter().find(fits).unwrap_or(judged.len());
        if index == judged.len() {
            judged.push(Group::new(verdict, variable));
        }
        let group = &mut judged[index];
        for ((party, access), &(place, _)) in selection.accesses(line).zip(&samples) {
            if !group.knows(place) {
                by_place.entry(place).or_default().push(index);
            }
            group.add(access.form.writes(), place, party.code(access), access.tally.total());
        }
        group.workloads.extend(evidence.workloads_of(line));
        group.lines.push(line);
    }
    for &(stray, tally) in &selection.strays {
        let group = unjudged.entry(place(stray.code)).or_insert_with(undetermined);
        group.add(false, place(stray.code), stray.code, tally);
        group.workloads.insert(evidence.workload(stray.cgroup).clone());
    }

    judged.extend(unjudged.into_values());
    judged.sort_by_cached_key(|group| {
        let Tally { cycles, contended, .. } = group.tally();
        std::cmp::Reverse((cycles, contended))
    });
    judged
}
