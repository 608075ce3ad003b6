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
    use crate::sharing::tests::falsely_shared_line;
    use crate::symbols::Source;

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
