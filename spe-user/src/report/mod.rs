//! Turns the detector's evidence into a report, and a report into text or a page.

mod advice;
mod blind;
mod containers;
mod evidence;
mod fields;
mod html;
mod lines;
mod outline;
mod query;
mod schema;
mod shares;
mod sightings;
mod sites;
mod text;
mod turns;
mod words;

use std::collections::HashMap;

use crate::model::Verdict;
use crate::symbols::{Note, Symbolizer};

pub use blind::BlindSpot;
pub use containers::containers;
pub use evidence::{Evidence, Workloads, cgroups};
pub use html::page;
pub use query::{Age, Query};
pub use schema::{Line, Matched, Moment, Report, SCHEMA, Site, VerdictCounts};
pub use sightings::{Sighting, review, sightings};
pub use sites::{Place, explains};
pub use text::Text;
pub use turns::take_turns;

/// The lines and sites of a report.
pub fn build(evidence: &Evidence, query: &Query, symbolizer: &mut Symbolizer) -> Report {
    let selection = evidence.select(query, symbolizer);
    let groups = sites::group(&selection, &selection.lines);
    let mut site_of = HashMap::new();
    for group in groups.iter().filter(|group| group.verdict() != Verdict::Undetermined) {
        let id = group.id();
        site_of.extend(group.lines.iter().map(|&line| (std::ptr::from_ref(line), id.clone())));
    }
    let describe =
        |&line| lines::describe(&selection, line, site_of.remove(&std::ptr::from_ref(line)));

    let mut notes: Vec<_> = selection.names.notes.all().iter().map(Note::to_string).collect();
    if let unlisted @ 1.. = evidence.unlisted.contended {
        notes.push(format!("{unlisted} contended loads were too scattered to list."));
    }
    Report {
        matched: Matched {
            lines: selection.lines.iter().map(|line| line.judgement.verdict).collect(),
            sites: groups.iter().map(sites::Group::verdict).collect(),
            ..Matched::default()
        },
        sites: groups.iter().take(query.limit()).map(|group| group.describe(&selection)).collect(),
        lines: selection.lines.iter().take(query.limit()).map(describe).collect(),
        notes,
        blind_spots: BlindSpot::of_lines(selection.lines.iter().copied()).into_iter().collect(),
        ..Report::default()
    }
}
