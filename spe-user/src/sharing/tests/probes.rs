//! Go's checks for nil, which load from a line and use none of it.

use crate::model::Verdict::{FalseSharing, Mixed, TrueSharing};
use crate::sharing::Detector;

use super::locks::{NIL_CHECK, Use, detector, judge, moved};
use super::scenarios::{ATOMIC, LOAD};

/// Has seen Go's threads each check a struct of this size for nil, and then add to the word at an
/// offset. Those with none go on to another line.
pub fn go_counters(size: u8, threads: &[Option<u8>]) -> Detector {
    let uses = |&offset: &Option<u8>| {
        let check = moved(&[NIL_CHECK], (offset.unwrap_or(0) / size * size) as i8);
        check.into_iter().chain(offset.map(|offset| (ATOMIC, offset, 8, false))).collect()
    };
    let threads: Vec<Vec<Use>> = threads.iter().map(uses).collect();
    detector(&threads.iter().map(Vec::as_slice).collect::<Vec<_>>(), true)
}

/// One thread checks for nil far more often than it reads 16 bytes at 0. Two others count at 16.
pub fn go_pair() -> Detector {
    let reader = [&[NIL_CHECK; 12][..], &[(LOAD, 0, 16, false)]].concat();
    detector(&[&reader, &[(ATOMIC, 16, 8, false)], &[(ATOMIC, 16, 8, false)]], true)
}

#[test]
fn a_nil_check_fetches_a_line_and_uses_none_of_its_data() {
    for (threads, verdict) in [
        (&[Some(0), Some(8)][..], FalseSharing),
        (&[Some(0), Some(8), Some(16), Some(24)], FalseSharing),
        (&[Some(0), None], FalseSharing),
        (&[Some(0), Some(0)], TrueSharing),
        (&[Some(8), Some(8)], TrueSharing),
        (&[Some(8); 250], TrueSharing),
        (&[Some(0), Some(0), None, None], Mixed),
        (&[Some(0), Some(0), Some(8), Some(8)], Mixed),
    ] {
        let judgement = go_counters(64, threads).lines().next().unwrap().judgement;
        assert_eq!(judgement.verdict, verdict, "{threads:?}: {judgement:?}");
    }
}

#[test]
fn nil_checks_count_only_against_threads_that_have_no_other_use_for_the_line() {
    let add = [(ATOMIC, 0, 8, false)];
    assert_eq!(judge(&[&add, &add, &[NIL_CHECK], &[NIL_CHECK]]).0, Mixed);
    let calls_under_lock = [&[(ATOMIC, 0, 4, true); 2][..], &[NIL_CHECK; 6]].concat();
    assert_eq!(judge(&[&calls_under_lock[..]; 4]).0, TrueSharing);
}
