//! One sentence on what to do about a line.

use crate::model::Verdict;
use crate::sharing::{Bytes, Line};

use super::evidence::Selection;
use super::words::list;

pub fn advise(selection: &Selection<'_>, line: &Line) -> Option<String> {
    let name = |offsets: Bytes| name_fields(selection, line, offsets);
    let size = selection.evidence.line_size;
    let shared = line.judgement.shared;
    let tally = line.tally.total();
    let writers = line
        .parties
        .chunk_by(|a, b| a.actor == b.actor)
        .filter(|parties| parties.iter().flat_map(|p| &p.accesses).any(|a| a.form.writes()))
        .count();
    let relief = match (writers > 1, 2 * tally.remote >= tally.contended) {
        (true, false) => format!("shard {} by thread, or batch the updates", name(shared)),
        (true, true) => {
            format!("shard {} by thread, or keep these threads on one socket", name(shared))
        }
        (false, false) => format!("write {} less often, or in batches", name(shared)),
        (false, true) => {
            format!("keep these threads on one socket, or write {} less often", name(shared))
        }
    };
    match line.judgement.verdict {
        Verdict::FalseSharing => Some(format!(
            "Pad {} apart, so that what one thread writes has a {size}-byte line to itself.",
            name(line.starts())
        )),
        Verdict::TrueSharing => Some(format!("Padding will not help: {relief}.")),
        Verdict::Mixed => {
            let apart = line.starts().without(shared | line.judgement.passengers);
            let several = match names(selection, line, apart) {
                Some(names) => names.len() > 1,
                None => apart.iter().count() > 1,
            };
            let others = if several { "each other and " } else { "" };
            Some(format!(
                "Pad {} apart from {others}the rest of the line, then {relief}.",
                name(apart)
            ))
        }
        Verdict::Undetermined => None,
    }
}

/// If all have one. The fields of a lock have the same.
fn names(selection: &Selection<'_>, line: &Line, offsets: Bytes) -> Option<Vec<String>> {
    let names = offsets.iter().map(|offset| selection.datum(line, offset).map(ToString::to_string));
    let mut names = names.collect::<Option<Vec<_>>>()?;
    names.dedup();
    Some(names)
}

fn name_fields(selection: &Selection<'_>, line: &Line, offsets: Bytes) -> String {
    if let Some(names) = names(selection, line, offsets) {
        return list(&names, 4);
    }
    let offsets: Vec<_> = offsets.iter().collect();
    match offsets[..] {
        [only] => format!("the field at offset {only}"),
        [first, _, _, _, .., last] => {
            format!("the {} fields at offsets {first} to {last}", offsets.len())
        }
        _ => format!("the fields at offsets {}", list(&offsets, 4)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Evidence, Query};
    use crate::sharing::tests::a_shared_lock_and_a_private_one;
    use crate::symbols::{KnownData, Source, Symbolizer, Table};

    fn advice(line: &Line, data: &[(u64, u64, &'static str)]) -> String {
        let known = |&(at, size, name)| KnownData { address: line.address.va + at, size, name };
        let table = Table { data: data.iter().map(known).collect(), ..Table::default() };
        let evidence = Evidence { lines: vec![line.clone()], ..Evidence::default() };
        let selection =
            evidence.select(&Query::default(), &mut Symbolizer::new(Source::Table(table)));
        advise(&selection, line).unwrap()
    }

    #[test]
    fn the_inside_of_a_contended_lock_is_not_to_be_padded() {
        let line = a_shared_lock_and_a_private_one();
        assert_eq!(
            advice(&line, &[(0, 40, "pool.lock"), (40, 40, "pool.mine")]),
            "Pad pool.mine apart from the rest of the line, then shard pool.lock by thread, or \
             batch the updates."
        );
        let unnamed = advice(&line, &[]);
        assert!(
            unnamed
                .starts_with("Pad the fields at offsets 40, 48, 52 and 56 apart from each other"),
            "{unnamed}"
        );
    }
}
