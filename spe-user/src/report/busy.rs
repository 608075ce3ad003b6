//! The instructions that make a site what it is, as against those that only turn up now and then.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use crate::sharing::{Access, Address, Line};

/// All but the rarest sixteenth of each line's reads, of its writes, and of the cycles that it loses.
pub fn busy(lines: &[&Line]) -> HashSet<Address> {
    const MEASURES: [fn(&Access) -> u64; 3] = [
        |access| if access.form.writes() { 0 } else { access.tally.total().samples },
        |access| if access.form.writes() { access.tally.total().samples } else { 0 },
        |access| access.tally.total().cycles,
    ];
    lines.iter().flat_map(|line| MEASURES.map(|measure| bulk(line, measure))).flatten().collect()
}

fn bulk(line: &Line, measure: fn(&Access) -> u64) -> impl Iterator<Item = Address> {
    let mut sums = HashMap::<_, u128>::default();
    for (party, access) in line.accesses() {
        *sums.entry(party.code(access)).or_default() += u128::from(measure(access));
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|&(at, sum)| (Reverse(sum), at));
    let total: u128 = sums.iter().map(|&(_, sum)| sum).sum();
    sums.into_iter().scan(total, move |left, (at, sum)| {
        let is_busy = *left > total / 16;
        *left -= sum;
        is_busy.then_some(at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sharing::Tally;
    use crate::sharing::tests::falsely_shared_line;

    #[test]
    fn an_instruction_is_busy_by_its_part_in_the_reads_the_writes_or_the_cycles() {
        let mut line = falsely_shared_line();
        let form = |writes| line.accesses().find(|(_, it)| it.form.writes() == writes).unwrap().1;
        let [load, store] = [false, true].map(|writes| form(writes).clone());
        let uses = [
            (&load, 9000, 0, true),
            (&load, 400, 0, true),
            (&load, 300, 0, false),
            (&load, 290, 10, false),
            (&load, 10, 1000, true),
            (&store, 15, 0, true),
            (&store, 1, 0, false),
        ];
        for party in &mut line.parties {
            let access = |(pc, (kind, samples, cycles, _)): (_, (&Access, _, _, _))| {
                let tally = Tally { samples, cycles, ..Tally::default() }.into();
                Access { pc, tally, ..kind.clone() }
            };
            party.accesses = (0..).zip(uses).map(access).collect();
        }
        let (found, party) = (busy(&[&line]), &line.parties[0]);
        let is_busy = party.accesses.iter().map(|access| found.contains(&party.code(access)));
        assert_eq!(Vec::from_iter(is_busy), uses.map(|(.., is_busy)| is_busy));
    }
}
