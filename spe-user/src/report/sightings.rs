//! The sites of one moment, each small enough to be kept for a day.

use std::collections::BTreeMap;

use crate::symbols::{Note, Symbolizer};

use super::evidence::{Effort, Selection};
use super::schema::{Line, Site};
use super::{Evidence, Query, lines, sites};

/// A site in the kernel or in one set of workloads, with all that is needed to report it later.
#[derive(Clone)]
pub struct Sighting {
    pub site: Site,
    /// Its costliest, with only some of the accesses.
    pub line: Line,
    pub notes: Vec<Note>,
}

/// Each site that has a verdict and matches the query.
pub fn sightings(evidence: &Evidence, query: &Query, symbolizer: &mut Symbolizer) -> Vec<Sighting> {
    sightings_in(&evidence.select_judged(query, symbolizer, Effort::Full))
}

/// Each site that has a verdict, perhaps without some rare instructions.
pub fn review(evidence: &Evidence, symbolizer: &mut Symbolizer) -> Vec<Sighting> {
    sightings_in(&evidence.select_judged(&Query::default(), symbolizer, Effort::Routine))
}

/// A site comes once for each set of workloads. No two lines of the kernel have quite the same, so
/// those go together.
fn sightings_in(selection: &Selection<'_>) -> Vec<Sighting> {
    let mut by_workloads = BTreeMap::<_, Vec<_>>::new();
    for &line in &selection.lines {
        let workloads = (!line.address.is_kernel()).then(|| selection.evidence.workloads_of(line));
        by_workloads.entry(workloads).or_default().push(line);
    }
    let groups = by_workloads.values().flat_map(|lines| sites::group(selection, lines));
    groups
        .map(|group| {
            let site = group.describe(selection);
            let line = lines::describe_briefly(selection, group.lines[0], &site);
            Sighting { site, line, notes: selection.notes_on(&group.lines) }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::build;
    use crate::sharing::tests::falsely_shared_line;
    use crate::sharing::{Access, Bytes, Instruction, Tally, Width};
    use crate::symbols::Source;

    #[test]
    fn a_sighting_has_the_line_of_a_report_with_its_costliest_accesses() {
        // The costliest are in the middle, and all but the cheapest have known widths.
        let cycles = |pc: u64| 100 - pc.abs_diff(25);
        for (offsets, pcs) in [(1, 10..42), (8, 18..34)] {
            let mut line = falsely_shared_line();
            line.parties.truncate(1);
            let like =
                Access { starts: Bytes::span(0, offsets), ..line.parties[0].accesses[0].clone() };
            let tally = |pc| Tally { cycles: cycles(pc), samples: pc, ..Tally::default() }.into();
            let access = |pc| Access { pc, tally: tally(pc), ..like.clone() };
            line.parties[0].accesses = (0..50).rev().map(access).collect();
            let known = Instruction { width: Some(Width::Bytes(1)), ..Instruction::default() };
            let instructions = line.code().filter(|at| at.va > 0).map(|at| (at, known)).collect();
            let evidence = Evidence { lines: vec![line], instructions, ..Evidence::default() };

            let (query, symbolizer) = (Query::default(), &mut Symbolizer::new(Source::None));
            let mut whole = build(&evidence, &query, symbolizer).lines.remove(0);
            assert!(whole.advice.is_some() && whole.evidence.widths_inferred);
            assert!(whole.accesses.is_sorted_by_key(|access| access.pc));
            whole.accesses.retain(|access| pcs.contains(&access.pc.0));
            let brief = sightings(&evidence, &query, symbolizer).remove(0).line;
            assert_eq!(serde_json::json!(brief), serde_json::json!(whole));
        }
    }

    #[test]
    fn a_crowd_of_costly_readers_does_not_hide_the_writers() {
        let mut line = falsely_shared_line();
        let mut reader = line.parties[0].clone();
        reader.accesses.retain(|access| !access.form.writes());
        line.parties.extend(vec![reader; 100]);
        let evidence = Evidence { lines: vec![line], ..Evidence::default() };
        let found = sightings(&evidence, &Query::default(), &mut Symbolizer::new(Source::None));
        let accesses = &found[0].line.accesses;
        let writers = accesses.iter().filter(|access| access.counts.cycles == 0);
        assert_eq!((accesses.len(), accesses.capacity(), writers.count()), (32, 32, 2));
    }
}
