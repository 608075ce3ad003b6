//! Which of a party's instructions are listed, when there is no room for all.
//!
//! A verdict rests on what is done to which field, and not on which instruction does it. So the
//! others are *lumped* together, in one access for each form and offset. One that proves much busier
//! than a listed one takes its place. A list that is about right stays as it is, and so do the sites
//! and the symbols that are made from it.

use super::geometry::{Bytes, lot};
use super::line::push;
use super::party::{Access, Party};
use super::touch::{Form, Touch};

const OPEN_PLACES: usize = 64;
const RESERVED_PLACES: usize = 16;
const LUMPS: usize = 64;

/// By what right an access is in its party's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Title {
    /// It came in time, or won its place with so many samples, which are in a lump.
    Open {
        head_start: u16,
    },
    /// Few listed ones do what it does. However rare, it tells a lump's width, and gives it a name.
    Reserved,
    Lump,
}

/// Misra and Gries's count of frequent items, for the lumped instructions that hash to each heat. A
/// lead is at most the true count, and grows for any that has over a fifth of its heat's samples.
#[derive(Clone, Debug, Default)]
pub struct Contest([[Leader; 4]; 16]);

#[derive(Clone, Copy, Debug, Default)]
struct Leader {
    tag: u32,
    lead: u32,
}

impl Contest {
    /// Counts a sample, and returns the lead of its instruction if that has one.
    fn count(&mut self, pc: u64, form: Form) -> Option<&mut u32> {
        let tag = lot(pc ^ u64::from(form.subclass()) << 48);
        let heat = &mut self.0[tag as usize % self.0.len()];
        let known = heat.iter().position(|it| it.tag == tag);
        let Some(index) = known.or_else(|| heat.iter().position(|it| it.lead == 0)) else {
            heat.iter_mut().for_each(|it| it.lead -= 1);
            return None;
        };
        heat[index] = Leader { tag, lead: heat[index].lead.saturating_add(1) };
        Some(&mut heat[index].lead)
    }

    /// Like a tally, a steady lead then covers one epoch.
    pub(super) fn age(&mut self) {
        self.0.iter_mut().flatten().for_each(|leader| leader.lead /= 2);
    }
}

impl Party {
    pub const MAX_ACCESSES: usize = OPEN_PLACES + RESERVED_PLACES + LUMPS;

    /// The access for a sample of an instruction that is not listed, and the one that it displaced.
    /// There is none if there is no room even for a lump of its form.
    pub(super) fn admit(&mut self, touch: &Touch) -> Option<(usize, Option<Access>)> {
        let (pc, form, starts) = (touch.pc(), touch.form(), Bytes::at(touch.offset()));
        if self.count(|title| matches!(title, Title::Open { .. })) < OPEN_PLACES {
            push(&mut self.accesses, Access::new(pc, form, Title::Open { head_start: 0 }));
            return Some((self.accesses.len() - 1, None));
        }
        if self.has_reserved_place(self.peers(form, starts)) {
            return Some((self.append(Access::new(pc, form, Title::Reserved)), None));
        }
        match self.challenge(pc, form) {
            Some((newcomer, place)) => self.displace(place, newcomer),
            None => Some((self.lump(form, starts)?, None)),
        }
    }

    fn peers(&self, form: Form, starts: Bytes) -> usize {
        self.listed().filter(|it| it.form == form && it.starts.overlaps(starts)).count()
    }

    /// For an instruction that has so many listed peers. Three outvote one whose width is odd.
    fn has_reserved_place(&self, peers: usize) -> bool {
        peers < 3 && self.count(|title| title == Title::Reserved) < RESERVED_PLACES >> peers
    }

    /// Counts a sample of a lumped instruction. If that beats the rarest listed one, returns an
    /// access for it, and the place of the loser.
    fn challenge(&mut self, pc: u64, form: Form) -> Option<(Access, usize)> {
        /// Chance alone seldom puts one instruction this far ahead of twice another.
        const MARGIN: u64 = 12;
        let contest = self.contest.get_or_insert_default();
        let lead = contest.count(pc, form).filter(|lead| u64::from(**lead) > MARGIN)?;
        let standing = |(index, access): (usize, &Access)| match access.title {
            Title::Open { head_start } => {
                Some((access.tally.total().samples + u64::from(head_start), index))
            }
            Title::Reserved | Title::Lump => None,
        };
        let (rarest, place) = self.accesses.iter().enumerate().filter_map(standing).min()?;
        (u64::from(*lead) > 2 * rarest + MARGIN).then(|| {
            let head_start = std::mem::take(lead).try_into().unwrap_or(u16::MAX);
            (Access::new(pc, form, Title::Open { head_start }), place)
        })
    }

    fn displace(&mut self, place: usize, newcomer: Access) -> Option<(usize, Option<Access>)> {
        let Access { form, starts, .. } = self.accesses[place];
        if self.has_reserved_place(self.peers(form, starts) - 1) {
            self.accesses[place].title = Title::Reserved;
            return Some((self.append(newcomer), None));
        }
        let lump = self.lump(form, starts)?;
        let displaced = std::mem::replace(&mut self.accesses[place], newcomer);
        self.accesses[lump].absorb(&displaced);
        let events = self.events.iter_mut().filter(|event| usize::from(event.access) == place);
        events.for_each(|event| event.access = lump as u8);
        Some((place, Some(displaced)))
    }

    /// The lump for these offsets. If there is no room for it, any of its form will do.
    fn lump(&mut self, form: Form, starts: Bytes) -> Option<usize> {
        /// No instruction has this address.
        const NOWHERE: u64 = 1 << 63;
        let is_alike = |it: &Access| it.is_lump() && it.form == form;
        self.accesses.iter().position(|it| is_alike(it) && it.starts == starts).or_else(|| {
            match self.count(|title| title == Title::Lump) < LUMPS {
                true => Some(self.append(Access::new(NOWHERE, form, Title::Lump))),
                false => self.accesses.iter().position(is_alike),
            }
        })
    }

    fn count(&self, counts: impl Fn(Title) -> bool) -> usize {
        self.accesses.iter().filter(|access| counts(access.title)).count()
    }

    /// Most full lists grow by only one or two.
    fn append(&mut self, access: Access) -> usize {
        self.accesses.reserve_exact(1);
        self.accesses.push(access);
        self.accesses.len() - 1
    }
}
