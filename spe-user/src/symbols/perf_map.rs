//! The names that a JIT compiler lists in `/tmp/perf-PID.map`: `START SIZE name`, in hex.

use std::io::{self, BufRead};
use std::ops::Range;
use std::sync::Arc;

use super::text;

/// What lies beyond this many bytes is not read.
pub const MAX_BYTES: u64 = 256 << 20;

/// The name of the code at each of `pcs`, which are in ascending order.
///
/// A runtime reuses addresses, so the last entry wins. Lines that are not entries are skipped. It
/// takes no more memory than its result, and for each line time logarithmic in `pcs`.
pub fn find(map: impl BufRead, pcs: &[u64]) -> io::Result<Vec<Option<Arc<str>>>> {
    // A segment tree: an entry marks the few nodes that span its addresses, however many they are.
    let mut tree: Vec<Option<(u64, Arc<str>)>> = vec![None; 2 * pcs.len()];
    let mut serial = 0;
    text::for_each_line(map, MAX_BYTES, |line| {
        let Some((Range { start, end }, name)) = entry(line) else { return };
        let leaf = |address| pcs.len() + pcs.partition_point(|&pc| pc < address);
        let (mut low, mut high) = (leaf(start), leaf(end));
        let mark = (low < high).then(|| (serial, text::name(name)));
        while low < high {
            if low % 2 == 1 {
                tree[low].clone_from(&mark);
            }
            if high % 2 == 1 {
                tree[high - 1].clone_from(&mark);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
        serial += 1;
    })?;
    let latest = |leaf| {
        let path = std::iter::successors(Some(leaf), |&node| (node > 1).then_some(node / 2));
        path.filter_map(|node: usize| tree[node].as_ref()).max().map(|(_, name)| name.clone())
    };
    Ok((pcs.len()..tree.len()).map(latest).collect())
}

/// The addresses that a line covers, and their name.
pub(super) fn entry(mut line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let start = text::hex(text::word(&mut line))?;
    let size = text::hex(text::word(&mut line))?;
    (!line.is_empty()).then_some((start..start.saturating_add(size), line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(map: &[u8], pcs: &[u64]) -> Vec<Option<String>> {
        find(map, pcs).unwrap().iter().map(|name| name.as_deref().map(Into::into)).collect()
    }

    #[test]
    fn reads_what_node_and_java_write() {
        let map = b"\xef\xbb\xbf1000 20 LazyCompile:*tick app.js:3\r\n\nnot an entry\n\
                    0x0000000000002000\t0x0000000000000010  void Cart.add(int)";
        let found = names(map, &[0xfff, 0x101f, 0x1020, 0x2000]);
        let found: Vec<_> = found.iter().map(Option::as_deref).collect();
        assert_eq!(
            found,
            [None, Some("LazyCompile:*tick app.js:3"), None, Some("void Cart.add(int)")]
        );
    }

    #[test]
    fn the_rest_of_a_long_line_is_not_an_entry() {
        let mut map = b"1000 10 ".to_vec();
        map.resize(text::MAX_LINE as usize, b'x');
        map.extend(b"2000 10 hidden\n3000 10 next\n");
        let found = names(&map, &[0x1000, 0x2000, 0x3000]);
        assert!(found[0].as_ref().unwrap().ends_with("x..."));
        assert_eq!(found[1..], [None, Some("next".into())]);
    }

    #[test]
    fn the_last_entry_wins_and_damage_does_no_harm() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let entries: Vec<_> =
                (0..rng.usize(..30)).map(|_| (rng.u64(..200), rng.u64(..80))).collect();
            let lines =
                entries.iter().enumerate().map(|(n, (at, size))| format!("{at:x} {size:x} f{n}\n"));
            let mut map = lines.collect::<String>().into_bytes();
            let pcs: Vec<_> = (0..280).filter(|_| rng.u8(..10) == 0).collect();
            let last = |pc: &u64| {
                let found = entries.iter().rposition(|&(at, size)| (at..at + size).contains(pc));
                found.map(|n| format!("f{n}"))
            };
            assert_eq!(names(&map, &pcs), pcs.iter().map(last).collect::<Vec<_>>());

            map.extend(b"ffffffffffffffff ffffffffffffffff top\n");
            for _ in 0..10 {
                let at = rng.usize(..map.len());
                map[at] = rng.u8(..);
            }
            let found = names(&map, &pcs);
            assert_eq!(found.len(), pcs.len());
            assert!(!found.iter().flatten().any(|name| name.contains(char::is_control)));
        }
    }
}
