//! Which lines a review takes, when there are too many.

use std::cmp::Reverse;

use crate::report::take_turns;
use crate::sharing::Line;

/// Each verdict of each cgroup gets its turn, costliest lines first. So thousands of lines of one
/// kind hide neither another cgroup, nor another kind of sharing in their own.
pub fn shortlist(mut lines: Vec<&Line>, room: usize) -> Vec<&Line> {
    lines.sort_by_key(|line| Reverse(line.tally.total().cycles));
    take_turns(&mut lines, |line| {
        (line.parties.first().map(|it| it.cgroup), line.judgement.verdict)
    });
    lines.truncate(room);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::CgroupId;
    use crate::model::Verdict::{FalseSharing, TrueSharing};
    use crate::sharing::tests::falsely_shared_line;

    #[test]
    fn a_crowd_hides_neither_another_cgroup_nor_another_verdict() {
        let kinds = [(1, TrueSharing), (1, FalseSharing), (2, TrueSharing)];
        let [crowd, cheap @ ..] = kinds.map(|(cgroup, verdict)| {
            let mut line = falsely_shared_line();
            (line.parties[0].cgroup, line.judgement.verdict) = (Some(CgroupId(cgroup)), verdict);
            line
        });
        let taken = shortlist([&crowd; 100].into_iter().chain(&cheap).collect(), 3);
        let kind = |line: &&Line| (line.parties[0].cgroup.unwrap().0, line.judgement.verdict);
        assert_eq!(taken.iter().map(kind).collect::<Vec<_>>(), kinds);
    }

    #[test]
    fn the_costliest_line_of_a_kind_goes_first() {
        let [cheap, mut costly] = [(); 2].map(|()| falsely_shared_line());
        costly.tally.current.cycles += 1;
        for lines in [vec![&cheap, &costly], vec![&costly, &cheap]] {
            assert!(std::ptr::eq(shortlist(lines, 1)[0], &costly));
        }
    }
}
