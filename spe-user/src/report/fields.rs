//! A line's fields: who uses them, and what they are called.

use std::collections::BTreeMap;

use crate::sharing::{Bytes, Line, Party, Ruler, is_major};

use super::evidence::{Evidence, Selection};
use super::turns::take_turns;
use super::words::list;

/// The offsets at which one thread's accesses begin.
#[derive(Default)]
struct User {
    uses: Bytes,
    writes: Bytes,
    /// These are no uses.
    probes: Bytes,
}

pub struct Fields<'a> {
    selection: &'a Selection<'a>,
    line: &'a Line,
    users: Vec<User>,
    ruler: Ruler<'a>,
}

impl<'a> Fields<'a> {
    const MAX_LISTED: usize = 4;

    pub fn of(selection: &'a Selection<'a>, line: &'a Line) -> Self {
        let Evidence { instructions, line_size, .. } = selection.evidence;
        let ruler = Ruler::new(line, instructions, *line_size);
        let user = |parties: &[Party]| {
            let mut user = User::default();
            for party in parties {
                for access in &party.accesses {
                    match ruler.is_probe(party, access) {
                        true => user.probes |= access.starts,
                        false => user.uses |= access.starts,
                    }
                    if access.form.writes() {
                        user.writes |= access.starts;
                    }
                }
            }
            user
        };
        let users = line.parties.chunk_by(|a, b| a.actor == b.actor).map(user).collect();
        Self { selection, line, users, ruler }
    }

    /// Whether a thread probes a struct that is not its own.
    pub fn is_probed(&self) -> bool {
        let needs = |offset| {
            self.users.iter().filter(move |user| (user.uses | user.probes).contains(offset))
        };
        let is_guest = |user: &User| {
            user.probes.iter().any(|offset| user.uses.is_empty() || needs(offset).count() > 1)
        };
        self.users.iter().any(is_guest)
    }

    fn writers(&self, offsets: Bytes) -> impl Iterator<Item = &User> {
        self.users.iter().filter(move |user| user.writes.overlaps(offsets))
    }

    pub fn all(&self) -> Bytes {
        self.ruler.starts()
    }

    pub fn have_several_writers(&self, offsets: Bytes) -> bool {
        self.writers(offsets).count() > 1
    }

    /// Into what is written, or is a writer's alone, and the constants, which may share a line.
    pub fn split(&self, offsets: Bytes) -> (Bytes, Bytes) {
        let is_own = |&offset: &u8| {
            let users = self.users.iter().filter(|user| user.uses.contains(offset)).count();
            let has =
                |user: &User| if users == 1 { user.uses } else { user.writes }.contains(offset);
            self.writers(offsets).any(has)
        };
        let own = offsets.iter().filter(is_own).collect();
        (own, offsets.without(own))
    }

    /// Whether shared fields could each do with a line. Samples do not tell which go together, but
    /// one lock goes with its data, and so does what one thread writes.
    pub fn may_be_independent(&self, shared: Bytes, has_lock: bool) -> bool {
        let accesses = self.line.accesses().map(|(_, access)| access);
        let leads =
            accesses.filter(|it| if has_lock { it.form.is_atomic() } else { it.form.writes() });
        let leads = leads.fold(Bytes::default(), |starts, access| starts | access.starts) & shared;
        self.count(leads) > 1 && self.have_several_writers(leads)
    }

    pub fn count(&self, offsets: Bytes) -> usize {
        self.names(offsets).map_or_else(|| offsets.iter().count(), |names| names.len())
    }

    /// The most bytes that accesses at this offset often cover, which a rare copy of the struct does not.
    fn widest(&self, offset: u8) -> u8 {
        let mut samples = BTreeMap::<u8, u64>::new();
        let there = self.line.accesses().filter(|(_, access)| access.starts.contains(offset));
        for (party, access) in there.filter(|(party, it)| !self.ruler.is_probe(party, it)) {
            let offsets = access.starts.iter().count() as u64;
            *samples.entry(self.ruler.extent(party, access, offset).bytes).or_default() +=
                access.tally.total().samples.div_ceil(offsets);
        }
        let at_least = |bytes: u8| samples.range(bytes..).map(|(_, samples)| samples).sum::<u64>();
        let is_usual = |&bytes: &u8| is_major(at_least(bytes), at_least(0));
        samples.keys().copied().rfind(is_usual).unwrap_or(0)
    }

    /// With their offsets, if all have one. The fields of a lock have the same.
    fn names(&self, offsets: Bytes) -> Option<Vec<(u8, String)>> {
        let name = |offset| Some((offset, self.selection.datum(self.line, offset)?.to_string()));
        let mut names = offsets.iter().map(name).collect::<Option<Vec<_>>>()?;
        names.dedup_by(|a, b| a.1 == b.1);
        Some(names)
    }

    pub fn name(&self, offsets: Bytes) -> String {
        self.list(offsets, |_, name| name)
    }

    /// What must move. One instruction may cover several members, as `ldp` does.
    pub fn whole(&self, offsets: Bytes) -> String {
        self.list(offsets, |offset, name| match self.widest(offset) {
            bytes @ 9.. => format!("the {bytes} bytes from {name}"),
            _ => name,
        })
    }

    fn list(&self, offsets: Bytes, label: impl Fn(u8, String) -> String) -> String {
        if let Some(mut names) = self.names(offsets) {
            // Those that clash come first: what each thread writes.
            if names.len() > Self::MAX_LISTED {
                let user = |offset| self.users.iter().position(|user| user.uses.contains(offset));
                names.sort_by_key(|&(offset, _)| self.writers(Bytes::at(offset)).next().is_none());
                take_turns(&mut names, |&(offset, _)| user(offset));
                names[..Self::MAX_LISTED - 1].sort_unstable();
            }
            let names: Vec<_> = names.into_iter().map(|(at, name)| label(at, name)).collect();
            return list(&names, Self::MAX_LISTED);
        }
        let offsets: Vec<_> = offsets.iter().collect();
        match offsets[..] {
            [only] => format!("the field at offset {only}"),
            [first, .., last] if offsets.len() > Self::MAX_LISTED => {
                format!("the {} fields at offsets {first} to {last}", offsets.len())
            }
            _ => format!("the fields at offsets {}", list(&offsets, Self::MAX_LISTED)),
        }
    }
}
