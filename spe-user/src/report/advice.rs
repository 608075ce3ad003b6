//! What to do about a line.

use crate::model::Verdict;
use crate::sharing::{Bytes, Judgement, Line};

use super::evidence::Selection;
use super::fields::Fields;

const INDEPENDENT: &str =
    "independent, as striped locks and the slots of threads or goroutines are";

pub fn advise(selection: &Selection<'_>, line: &Line) -> Option<String> {
    let fields = Fields::of(selection, line);
    let Judgement { verdict, shared, has_lock, passengers, .. } = line.judgement;
    let may_part = fields.may_be_independent(shared, has_lock);
    let relief = relief(&fields, line);
    let mut advice = match verdict {
        Verdict::FalseSharing => {
            let (own, constant) = fields.split(fields.all());
            let padding = match constant.is_empty() && fields.count(own) > 1 {
                true => format!("{} apart", fields.whole(own)),
                false => apart(&fields, own),
            };
            let size = selection.evidence.line_size;
            format!(
                "Pad {padding}, so that what one thread writes has a {size}-byte line to itself."
            )
        }
        Verdict::TrueSharing if may_part => {
            format!("Padding helps if the fields are {INDEPENDENT}. Otherwise {relief}.")
        }
        Verdict::TrueSharing => format!("Padding will not help: {relief}."),
        Verdict::Mixed => {
            let (own, constant) = fields.split(fields.all().without(shared | passengers));
            let padding = match (own.is_empty(), constant.is_empty()) {
                // Only probes suffer.
                (true, true) => format!("{} apart from the rest of the line", fields.whole(shared)),
                (true, false) | (false, true) => apart(&fields, own | constant),
                (false, false) => {
                    let (constant, shared) = (fields.whole(constant), fields.name(shared));
                    format!("{}, and {constant} apart from {shared}", apart(&fields, own))
                }
            };
            format!("Pad {padding}, then {relief}.")
        }
        Verdict::Undetermined => return None,
    };
    if may_part && verdict == Verdict::Mixed {
        advice += &format!(" If those are {INDEPENDENT}, pad them apart instead.");
    }
    if fields.is_probed() && verdict != Verdict::TrueSharing {
        advice += " Go reads a struct's first byte to check for nil, so begin it with padding too.";
    }
    Some(advice)
}

/// Some fields, and what they are to be kept from.
fn apart(fields: &Fields<'_>, offsets: Bytes) -> String {
    let name = fields.whole(offsets);
    match fields.count(offsets) > 1 && fields.have_several_writers(offsets) {
        true => format!("{name} apart from each other and the rest of the line"),
        false => format!("{name} apart from the rest of the line"),
    }
}

/// What helps with fields that threads pass to each other.
fn relief(fields: &Fields<'_>, line: &Line) -> String {
    let (shared, tally) = (line.judgement.shared, line.tally.total());
    let name = fields.name(shared);
    let can_shard = shared.iter().any(|offset| fields.have_several_writers(Bytes::at(offset)));
    match (can_shard, 2 * tally.remote >= tally.contended) {
        (true, false) => format!("shard {name} by thread, or batch the updates"),
        (true, true) => format!("shard {name} by thread, or keep these threads on one socket"),
        (false, false) => format!("write {name} less often, or in batches"),
        (false, true) => format!("keep these threads on one socket, or write {name} less often"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Evidence, Query};
    use crate::sharing::tests::{
        a_shared_lock_and_a_private_one, go_counters, go_pair, line_of_words, seldom_copied_line,
        shared_locks,
    };
    use crate::sharing::{Instruction, Instructions, Width};
    use crate::symbols::{KnownData, Source, Symbolizer, Table};

    fn advice(line: &Line, data: &[(u64, u64, &'static str)]) -> String {
        advice_with(line, data, Instructions::default())
    }

    fn advice_with(
        line: &Line,
        data: &[(u64, u64, &'static str)],
        instructions: Instructions,
    ) -> String {
        let known = |&(at, size, name)| KnownData { address: line.address.va + at, size, name };
        let table = Table { data: data.iter().map(known).collect(), ..Table::default() };
        let evidence = Evidence { lines: vec![line.clone()], instructions, ..Evidence::default() };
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
            unnamed.starts_with("Pad the fields at offsets 40, 48, 52 and 56 apart from the rest"),
            "{unnamed}"
        );
    }

    #[test]
    fn a_struct_that_go_checks_for_nil_needs_padding_before_its_first_field() {
        for (size, threads, start, is_told) in [
            (64, &[Some(0), Some(8)][..], "Pad the fields at offsets 0 and 8 apart, so", true),
            (64, &[Some(8), Some(16)], "Pad the fields at offsets 8 and 16 apart, so", true),
            (64, &[Some(0), None], "Pad the field at offset 0 apart from the", true),
            (64, &[Some(0), Some(0), None, None], "Pad the field at offset 0 apart from", true),
            (64, &[Some(8), Some(8)], "Padding will not help: shard the field at offset 8", false),
            (8, &[Some(8), None], "Pad the field at offset 8 apart from the", true),
            (16, &[Some(8), Some(24)], "Pad the fields at offsets 8 and 24 apart, so", false),
        ] {
            let detector = go_counters(size, threads);
            let line = detector.lines().next().unwrap();
            let advice = advice_with(line, &[], detector.instructions().clone());
            assert!(advice.starts_with(start) && advice.contains("nil") == is_told, "{advice}");
        }
    }

    #[test]
    fn a_pair_of_fields_that_one_instruction_reads_moves_together() {
        let line = line_of_words(&[(vec![0], vec![]), (vec![16], vec![16]), (vec![16], vec![16])]);
        let (party, load) = line.accesses().find(|(_, it)| it.starts.contains(0)).unwrap();
        let pair = Instruction { width: Some(Width::Bytes(16)), ..Instruction::default() };
        let data = [(0, 8, "low"), (8, 8, "high"), (16, 8, "calls")];
        let advice = advice_with(&line, &data, Instructions::from_iter([(party.code(load), pair)]));
        assert!(advice.starts_with("Pad the 16 bytes from low apart from the rest"), "{advice}");
    }

    #[test]
    fn nil_checks_do_not_make_a_pair_of_fields_seem_narrow() {
        let (detector, data) = (go_pair(), [(0, 8, "low"), (8, 8, "high"), (16, 8, "calls")]);
        let line = detector.lines().next().unwrap();
        let advice = advice_with(line, &data, detector.instructions().clone());
        assert!(advice.starts_with("Pad the 16 bytes from low apart from the rest"), "{advice}");
    }

    #[test]
    fn a_rare_copy_of_two_fields_does_not_keep_them_together() {
        let advice = advice(&seldom_copied_line(), &[(0, 8, "limit"), (8, 8, "calls")]);
        assert!(advice.starts_with("Pad limit apart from the rest of the line, then"), "{advice}");
    }

    /// For threads that each read and write some of the 8-byte fields `a` to `h`.
    fn advice_for(threads: &[(&str, &str)]) -> String {
        let offsets = |fields: &str| fields.bytes().map(|field| 8 * (field - b'a')).collect();
        let threads: Vec<_> = threads.iter().map(|&(r, w)| (offsets(r), offsets(w))).collect();
        let names = (0..).zip(["a", "b", "c", "d", "e", "f", "g", "h"]);
        let data: Vec<_> = names.map(|(index, name)| (8 * index, 8, name)).collect();
        advice(&line_of_words(&threads), &data)
    }

    #[test]
    fn what_is_written_is_named_and_constants_stay_together() {
        for (threads, start) in [
            (
                &[("abcde", ""), ("abcde", ""), ("f", "f")][..],
                "Pad f apart from the rest of the line, so",
            ),
            (
                &[("a", "a"), ("b", "b"), ("cd", "")],
                "Pad a and b apart from each other and the rest",
            ),
            (&[("a", "a"), ("b", "b")], "Pad a and b apart, so"),
            (&[("abcde", "e"), ("fgh", "h")], "Pad a, e, h and 5 more apart, so"),
            (&[("abcde", "abcde"), ("h", "h")], "Pad a, b, h and 3 more apart, so"),
            (
                &[("abcf", "f"), ("abcf", "f")],
                "Pad a, b and c apart from the rest of the line, then",
            ),
            (
                &[("acdf", "af"), ("bcdf", "bf")],
                "Pad a and b apart from each other and the rest of the line, and c and d apart from f, then shard f",
            ),
        ] {
            let advice = advice_for(threads);
            assert!(advice.starts_with(start), "{threads:?}: {advice}");
        }
    }

    #[test]
    fn padding_is_ruled_out_only_for_fields_that_belong_together() {
        for advice in [
            advice_for(&[("ab", "ab"), ("ab", "ab")]),
            advice_for(&[("b", "a"), ("a", "b")]),
            advice(&shared_locks(&[0, 40]), &[]),
        ] {
            assert!(advice.starts_with("Padding helps if the fields are independent"), "{advice}");
        }
        let mixed = advice_for(&[("abc", "ab"), ("abc", "ab")]);
        assert!(mixed.starts_with("Pad c apart") && mixed.ends_with("instead."), "{mixed}");
        for advice in [
            advice_for(&[("a", "a"), ("a", "a")]),
            advice_for(&[("", "ab"), ("ab", "")]),
            advice(&shared_locks(&[0]), &[]),
        ] {
            assert!(advice.starts_with("Padding will not help"), "{advice}");
        }
    }

    #[test]
    fn only_a_field_with_several_writers_can_be_sharded() {
        for (threads, end) in [
            (&[("a", "a"), ("a", "a")][..], "shard a by thread, or batch the updates."),
            (&[("", "a"), ("ab", "b"), ("ac", "c")], "then write a less often, or in batches."),
            (&[("b", "a"), ("a", "b")], "Otherwise write a and b less often, or in batches."),
        ] {
            let advice = advice_for(threads);
            assert!(advice.ends_with(end), "{threads:?}: {advice}");
        }
    }
}
