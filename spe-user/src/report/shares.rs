//! How much each instruction matters to the lines that it uses.

use foldhash::HashMap;

use crate::sharing::{Access, Address, Line};

/// For each instruction, the largest share that it has in a line's reads, writes or lost cycles.
pub fn shares(lines: &[&Line]) -> HashMap<Address, f32> {
    let mut largest = HashMap::default();
    for line in lines {
        let (mut totals, mut sums) = ([0.0; 3], HashMap::<_, [f32; 3]>::default());
        for (party, access) in line.listed() {
            add(&mut totals, access);
            add(sums.entry(party.code(access)).or_default(), access);
        }
        for (at, sums) in sums {
            let known = largest.entry(at).or_insert(0.0);
            let shares = sums.iter().zip(totals).map(|(sum, total)| sum / total.max(1.0));
            *known = shares.fold(*known, f32::max);
        }
    }
    largest
}

fn add([reads, writes, cycles]: &mut [f32; 3], access: &Access) {
    let tally = access.tally.total();
    *if access.form.writes() { writes } else { reads } += tally.samples as f32;
    *cycles += tally.cycles as f32;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sharing::Tally;
    use crate::sharing::tests::falsely_shared_line;

    /// Each thread has these accesses: whether it writes, its samples and its cycles.
    fn line(uses: &[(bool, u64, u64)]) -> Line {
        let mut line = falsely_shared_line();
        let access = |(pc, &(writes, samples, cycles))| {
            let (_, like) = line.accesses().find(|(_, it)| it.form.writes() == writes).unwrap();
            let tally = Tally { samples, cycles, ..Tally::default() }.into();
            Access { pc, tally, ..like.clone() }
        };
        let accesses = Vec::from_iter((0..).zip(uses).map(access));
        line.parties.iter_mut().for_each(|party| party.accesses.clone_from(&accesses));
        line
    }

    #[test]
    fn an_instruction_has_its_largest_share_of_any_kind_in_any_line() {
        let hot = line(&[(false, 890, 0), (false, 100, 1), (false, 10, 99), (true, 2, 0)]);
        let cold = line(&[(false, 1, 0), (false, 3, 0)]);
        for (lines, expected) in
            [(&[&hot][..], [0.89, 0.1, 0.99, 1.0]), (&[&hot, &cold], [0.89, 0.75, 0.99, 1.0])]
        {
            let found = shares(lines);
            let found = hot.code().take(4).map(|at| found[&at]);
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}
