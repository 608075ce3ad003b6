//! The layouts met so far, and a way to pick among them without guessing.
//!
//! Loads and stores come in random order, so trying layouts in turn would mispredict a branch on
//! every other record. Instead, any two layouts have a probe: an offset at which one byte tells
//! them apart. Each probe maps its byte to the set of layouts that allow it, and at most one
//! layout is in all of those sets.

use super::layout::{Layout, SPAN, Window};
use crate::model::{Record, Sample};

/// One bit for each layout.
type Set = u64;

/// With a full table, this many unfamiliar records start it afresh, so that layouts learnt from
/// damaged bytes cannot crowd out real ones for good.
const PATIENCE: u32 = 4096;

pub struct Layouts {
    /// Those from `known` on are vacant.
    layouts: Box<[Layout; Set::BITS as usize]>,
    known: usize,
    /// Their lengths again, one load nearer. The last is for a record that can have no layout.
    lens: [u8; Set::BITS as usize + 1],
    /// The [`Layout::differences`] of every two, after their indices.
    pairs: Vec<([usize; 2], Vec<usize>)>,
    probes: Vec<Probe>,
    turned_away: u32,
}

impl Default for Layouts {
    fn default() -> Self {
        Self {
            layouts: Box::new(std::array::from_fn(|_| Layout::vacant())),
            known: 0,
            lens: [0; _],
            pairs: Vec::new(),
            probes: Vec::new(),
            turned_away: 0,
        }
    }
}

struct Probe {
    offset: u8,
    allowed: [Set; 256],
    /// The length of the first layout in each set.
    lens: [u8; 256],
}

impl Layouts {
    /// Turns records at the front of `bytes` into `samples`, for as long as they are familiar.
    /// Returns how many it took of each.
    #[inline(always)]
    pub fn fill(
        &self,
        bytes: &[u8],
        samples: &mut [Sample],
        finish: &mut impl FnMut(&mut Sample),
        read: impl Fn(&Layout, &Window, &mut Sample),
    ) -> (usize, usize) {
        // Each record's place depends on the one before it, so the way from a record to its length
        // sets the pace. Loads and stores are often the only two layouts, and there it is short.
        match &self.probes[..] {
            [probe] => walk(bytes, samples, finish, read, |window| {
                let byte = probe.byte(window);
                (self.first_of(probe.allowed[byte]), probe.lens[byte])
            }),
            probes => walk(bytes, samples, finish, read, |window| {
                let set = candidates(probes, window);
                (self.first_of(set), self.lens[set.trailing_zeros() as usize])
            }),
        }
    }

    /// Takes a familiar record from `bytes` that are too few for a window.
    pub fn take_near_end(&self, bytes: &mut &[u8]) -> Option<Record> {
        let (mut window, mut record): (Window, _) = ([0; _], Record::default());
        window.get_mut(..bytes.len())?.copy_from_slice(bytes);
        let layout = self.find(&window)?;
        *bytes = bytes.get(layout.len()..)?;
        layout.read(&window, &mut record);
        Some(record)
    }

    pub fn find(&self, window: &Window) -> Option<&Layout> {
        Some(self.first_of(candidates(&self.probes, window))).filter(|it| it.matches(window))
    }

    /// If the set is empty any layout will do, since none matches.
    #[inline]
    fn first_of(&self, set: Set) -> &Layout {
        &self.layouts[set.trailing_zeros() as usize % self.layouts.len()]
    }

    /// Remembers the layout of the valid record at the front of `bytes`.
    pub fn learn(&mut self, bytes: &[u8]) {
        // The last records of a buffer, and one that follows damage, may well be familiar.
        if bytes.first_chunk().is_none_or(|window| self.find(window).is_some()) {
            return;
        }
        if self.known == self.layouts.len() {
            self.turned_away += 1;
            if self.turned_away == PATIENCE {
                *self = Self::default();
            }
            return;
        }
        let Some(new) = Layout::of(bytes) else { return };
        // A twin with more padding did not match this record. The shorter one matches both.
        let known = &self.layouts[..self.known];
        let index = known.iter().take_while(|old| !old.differences(&new).is_empty()).count();
        (self.lens[index], self.layouts[index]) = (new.len() as u8, new);
        self.known = self.known.max(index + 1);

        let known = &self.layouts[..self.known];
        self.pairs.retain(|(indices, _)| !indices.contains(&index));
        let pairs = known.iter().map(|old| old.differences(&known[index])).enumerate();
        self.pairs.extend(pairs.map(|(old, differences)| ([old, index], differences)));
        self.probes = places(self.pairs.iter().map(|pair| &pair.1[..]))
            .map(|offset| Probe::new(offset, known))
            .collect();
    }
}

/// The layouts that the record at the front of `window` can have.
#[inline]
fn candidates(probes: &[Probe], window: &Window) -> Set {
    let allowed = |probe: &Probe| probe.allowed[probe.byte(window)];
    let (pairs, odd) = probes.as_chunks();
    let sets = pairs.iter().map(|[one, other]| allowed(one) & allowed(other));
    sets.fold(odd.first().map_or(Set::MAX, allowed), |all, set| all & set)
}

/// Each probe costs time on every record, so each is put where it tells the most pairs apart.
fn places<'a>(pairs: impl Iterator<Item = &'a [usize]>) -> impl Iterator<Item = usize> {
    let mut pairs: Vec<_> = pairs.filter(|differences| !differences.is_empty()).collect();
    std::iter::from_fn(move || {
        let mut parted = [0; SPAN];
        pairs.iter().copied().flatten().for_each(|&offset| parted[offset] += 1);
        let best = (0..SPAN).max_by_key(|&offset| parted[offset]).filter(|_| !pairs.is_empty())?;
        pairs.retain(|differences| !differences.contains(&best));
        Some(best)
    })
}

#[inline(always)]
fn walk<'a>(
    bytes: &[u8],
    samples: &mut [Sample],
    finish: &mut impl FnMut(&mut Sample),
    read: impl Fn(&Layout, &Window, &mut Sample),
    guess: impl Fn(&Window) -> (&'a Layout, u8),
) -> (usize, usize) {
    let (mut rest, mut filled) = (bytes, 0);
    let mut previous = None;
    for sample in samples {
        let Some(window) = rest.first_chunk() else { break };
        let (layout, len) = guess(window);
        if !layout.matches(window) {
            break;
        }
        (rest, filled) = (&rest[len.into()..], filled + 1);
        read(layout, window, sample);
        // One behind, its fields come from memory, which beats picking them out of a vector.
        previous.replace(sample).map(&mut *finish);
    }
    previous.map(finish);
    (bytes.len() - rest.len(), filled)
}

impl Probe {
    #[inline]
    fn byte(&self, window: &Window) -> usize {
        window[usize::from(self.offset)].into()
    }

    fn new(offset: usize, layouts: &[Layout]) -> Self {
        let (mut by_header, mut any) = ([0; 256], 0);
        for (index, layout) in layouts.iter().enumerate() {
            *layout.header(offset).map_or(&mut any, |byte| &mut by_header[usize::from(byte)]) |=
                1 << index;
        }
        let allowed = by_header.map(|set: Set| set | any);
        let len = |set: Set| layouts.get(set.trailing_zeros() as usize).map_or(0, Layout::len);
        Self { offset: offset as u8, allowed, lens: allowed.map(|set| len(set) as u8) }
    }
}
