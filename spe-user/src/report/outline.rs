//! A line's accesses, folded for people: by thread into a byte map, and by code into statements.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::schema::{Access, Action, Counts, Field, Line};
use super::sites::Place;
use super::turns::take_turns;
use super::words::{list, plural};

/// What a thread did to a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Untouched,
    Read,
    /// And perhaps read.
    Written,
}

/// Threads that use the same bytes in the same way.
pub struct Row {
    pub users: String,
    pub marks: Vec<Mark>,
}

/// One statement's use of a line, by all threads together.
pub struct Statement<'a> {
    /// One of its accesses, for the operation and the code.
    pub access: &'a Access,
    fields: BTreeSet<&'a Field>,
    pub threads: usize,
    pub counts: Counts,
}

pub struct Outline<'a> {
    /// By the first byte that they use.
    pub rows: Vec<Row>,
    pub statements: Vec<Statement<'a>>,
    /// What was left out of either, if anything.
    pub omission: Option<String>,
}

impl<'a> Outline<'a> {
    const MAX_ROWS: usize = 16;
    const MAX_STATEMENTS: usize = 16;

    pub fn of(line: &'a Line, line_size: u8) -> Self {
        let (mut rows, mut statements) = (rows(line, line_size), statements(line));
        let omitted = [
            (rows.len().saturating_sub(Self::MAX_ROWS), "more row"),
            (statements.len().saturating_sub(Self::MAX_STATEMENTS), "more statement"),
        ];
        let omitted = omitted.iter().filter(|(count, _)| *count > 0);
        let omitted: Vec<_> = omitted.map(|&(count, what)| plural(count as u64, what)).collect();
        let omission =
            (!omitted.is_empty()).then(|| format!("The JSON has {}.", list(&omitted, 2)));

        // Writers are the cause and readers pay, so neither may crowd out the other.
        take_turns(&mut rows, |row| row.marks.contains(&Mark::Written));
        rows.truncate(Self::MAX_ROWS);
        rows.sort_by(|a, b| b.marks.cmp(&a.marks));
        statements.sort_by_key(|statement| Reverse(statement.counts.samples));
        take_turns(&mut statements, |statement| statement.access.op == Action::Load);
        statements.truncate(Self::MAX_STATEMENTS);
        statements.sort_by_key(|s| (s.fields.first().map(|field| field.offset), s.access.op));
        Self { rows, statements, omission }
    }
}

impl Statement<'_> {
    /// Such as `0-7, 16-31`.
    pub fn bytes(&self) -> String {
        let mut spans: Vec<(u8, u8)> = Vec::new();
        for field in &self.fields {
            let last = field.offset.saturating_add(field.width.saturating_sub(1));
            match spans.last_mut() {
                Some((_, end)) if field.offset <= end.saturating_add(1) => *end = last.max(*end),
                _ => spans.push((field.offset, last)),
            }
        }
        let write = |&(first, last): &(u8, u8)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        };
        list(&spans.iter().map(write).collect::<Vec<_>>(), 3)
    }

    /// The members that it uses, as far as they have names.
    pub fn names(&self) -> String {
        let mut names: Vec<_> = self.fields.iter().filter_map(|f| f.name.as_deref()).collect();
        names.dedup();
        list(&names, 2)
    }
}

/// A thread, or on a kernel line a CPU.
fn user(access: &Access) -> impl Ord + use<> {
    (access.cpu, access.tid)
}

fn rows(line: &Line, line_size: u8) -> Vec<Row> {
    let mut by_user = BTreeMap::new();
    for access in &line.accesses {
        let blank = || (access, vec![Mark::Untouched; line_size.into()]);
        let (_, marks) = by_user.entry(user(access)).or_insert_with(blank);
        let new = if access.op == Action::Load { Mark::Read } else { Mark::Written };
        for field in &access.fields {
            let bytes = marks.iter_mut().skip(field.offset.into()).take(field.width.into());
            bytes.for_each(|mark| *mark = new.max(*mark));
        }
    }
    let mut by_marks = BTreeMap::<_, Vec<_>>::new();
    for (access, marks) in by_user.into_values() {
        by_marks.entry(marks).or_default().push(access);
    }
    by_marks.into_iter().map(|(marks, users)| Row { users: name_users(&users), marks }).collect()
}

fn name_users(users: &[&Access]) -> String {
    let number = |user: &&Access| user.cpu.map(|cpu| cpu.0).or(user.tid.map(|tid| tid.0));
    let numbers = list(&users.iter().filter_map(number).collect::<Vec<_>>(), 3);
    let kind = if users[0].cpu.is_some() { "CPU" } else { "thread" };
    let s = if users.len() > 1 { "s" } else { "" };
    match users[0].comm.as_ref().filter(|_| users.iter().all(|user| user.comm == users[0].comm)) {
        Some(comm) => format!("{kind}{s} {numbers} ({comm})"),
        None => format!("{kind}{s} {numbers}"),
    }
}

fn statements(line: &Line) -> Vec<Statement<'_>> {
    let mut by_code = BTreeMap::<_, Vec<_>>::new();
    for access in &line.accesses {
        by_code.entry((Place::of(&access.code, access.pc.0), access.op)).or_default().push(access);
    }
    by_code.into_values().map(|accesses| fold(&accesses)).collect()
}

fn fold<'a>(accesses: &[&'a Access]) -> Statement<'a> {
    Statement {
        access: accesses[0],
        fields: accesses.iter().flat_map(|access| &access.fields).collect(),
        threads: accesses.iter().map(|access| user(access)).collect::<BTreeSet<_>>().len(),
        counts: accesses.iter().map(|access| access.counts).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Evidence, Query, build};
    use crate::sharing::tests::line_of_words;
    use crate::symbols::{Source, Symbolizer, Table};

    #[test]
    fn a_byte_map_that_is_cut_short_keeps_both_writers_and_readers() {
        // Each of a crowd uses its own set of the first five words. The loner uses the last word.
        let words = |set: u8| (0..5).filter(|word| set >> word & 1 == 1).map(|w| 8 * w).collect();
        for (crowd, loner) in [(Mark::Written, Mark::Read), (Mark::Read, Mark::Written)] {
            let thread = |mark, words| match mark {
                Mark::Written => (Vec::new(), words),
                _ => (words, Vec::new()),
            };
            let mut threads: Vec<_> = (1..=20).map(|set| thread(crowd, words(set))).collect();
            threads.push(thread(loner, vec![56]));
            let evidence = Evidence { lines: vec![line_of_words(&threads)], ..<_>::default() };
            let symbolizer = &mut Symbolizer::new(Source::Table(Table::default()));
            let report = build(&evidence, &Query::default(), symbolizer);

            let Outline { rows, omission, .. } = Outline::of(&report.lines[0], 64);
            let count = |mark| rows.iter().filter(|row| row.marks.contains(&mark)).count();
            assert_eq!([crowd, loner].map(count), [15, 1], "among {crowd:?}");
            assert!(omission.unwrap().starts_with("The JSON has 5 more rows"));
        }
    }
}
