//! The loads of the probe's threads, and how they compare with the table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::attribute::Output;
use crate::classify::Encoding;
use crate::doctor::{Finding, fail, pass};
use crate::model::{CgroupId, Comm, Level, Marks, Op, Run};

pub struct Sightings {
    line: u64,
    thread: Comm,
    codes: BTreeMap<Option<u16>, Seen>,
    /// Loads of the line that were attributed to some other thread. Only the probe's touch it.
    misattributed: u64,
}

#[derive(Default)]
struct Seen {
    level: Level,
    loads: u64,
    contended: u64,
}

impl Output for Sightings {
    fn runs(&mut self, runs: &[Run<'_>]) {
        runs.iter().for_each(|run| self.add(run));
    }

    fn resolve(&mut self, _: CgroupId, _: Option<CgroupId>) {}
}

impl Sightings {
    pub fn new(line: u64, thread: &str) -> Self {
        let thread = Comm::new(thread.as_bytes());
        Self { line, thread, codes: BTreeMap::new(), misattributed: 0 }
    }

    fn add(&mut self, run: &Run<'_>) {
        let is_ours = run.owner.comm() == Some(self.thread);
        for sample in run.samples.iter().filter(|sample| sample.class.op() == Op::Load) {
            if is_ours || sample.record.va().is_some_and(|va| va & !15 == self.line) {
                let seen = self.codes.entry(sample.record.source()).or_default();
                seen.level = sample.class.level();
                seen.loads += 1;
                seen.contended += u64::from(sample.class.is(Marks::CONTENDED));
                self.misattributed += u64::from(!is_ours);
            }
        }
    }

    /// Passes if the commonest contended code is one that the table has at these `levels`.
    pub fn compare(&self, encoding: Option<Encoding>, levels: &[Level]) -> Finding {
        let mut seen: Vec<_> = self.codes.iter().collect();
        seen.sort_by_key(|(_, seen)| Reverse(seen.loads));
        let loads: u64 = seen.iter().map(|(_, seen)| seen.loads).sum();
        if loads == 0 {
            return fail("no load of the probe was sampled", "see `dmesg | grep -i spe`");
        }
        let list: Vec<_> = seen.iter().map(|(code, seen)| seen.describe(**code)).collect();
        let saw = format!("saw {}", list.join(", "));
        if self.misattributed * 100 > loads {
            let detail = format!("{saw}; {} went to another thread", self.misattributed);
            return fail(detail, "timestamps do not match the kernel's clock; see clock");
        }
        let Some(encoding) = encoding else {
            return fail(format!("{saw}; this model has no table"), "these codes can start one");
        };

        let rows = encoding.contended_rows().filter(|row| levels.contains(&row.level));
        let expected: Vec<_> = rows.map(|row| row.code).collect();
        let list: Vec<_> = expected.iter().map(u16::to_string).collect();
        let list = if list.is_empty() { "no code".into() } else { list.join(" or ") };
        let detail = format!("expected {list}; {saw}");
        let contended = seen.iter().filter(|(_, seen)| seen.contended > 0);
        match contended.max_by_key(|(_, seen)| seen.contended) {
            Some((Some(code), _)) if expected.contains(code) => pass(detail),
            _ => fail(detail, "the table and this CPU disagree; please report this output"),
        }
    }
}

impl Seen {
    fn describe(&self, code: Option<u16>) -> String {
        let Some(code) = code else { return format!("no code in {} loads", self.loads) };
        let contended = if self.contended > 0 { ", contended" } else { "" };
        format!("{code} ({}{contended}) in {} loads", <&str>::from(self.level), self.loads)
    }
}

#[cfg(test)]
mod tests {
    use spe_sim::hip12::{L1, PEER_CLUSTER_HITM, REMOTE_SOCKET_HITM};

    use super::*;
    use crate::agent::Intake;
    use crate::attribute::Patience;
    use crate::model::{Chunk, Input, Midr, Origin, Owner, Task, Tid, Weight};

    const LINE: u64 = 0x1000;

    /// Takes rows of a thread's name, an address, a code and a number of loads.
    fn across_sockets(rows: &[(&str, u64, u16, usize)]) -> Finding {
        let mut sightings = Sightings::new(LINE, "probe");
        for &(name, address, code, loads) in rows {
            let mut bytes = Vec::new();
            (0..loads).for_each(|_| spe_sim::Record::load(4, address, code, 9).encode(&mut bytes));
            let task = Task { tid: Tid(9), pid: None, comm: Some(Comm::new(name.as_bytes())) };
            let origin = Origin { midr: Some(Midr::HIP12), ..Origin::default() };
            let owner = Some(Owner::new(Some(task), None));
            let chunk = Chunk { origin, weight: Weight(1), owner, bytes: &bytes };
            Intake::new(Patience::UntilFull).accept(&Input::Trace(chunk), &mut sightings);
        }
        sightings.compare(Some(Encoding::Hip12), &[Level::RemoteSocket])
    }

    #[test]
    fn the_expected_code_passes_whatever_other_workloads_do() {
        let finding = across_sockets(&[
            ("probe", LINE, L1, 90),
            ("probe", LINE + 8, REMOTE_SOCKET_HITM, 10),
            ("other", 0x9000, PEER_CLUSTER_HITM, 500),
        ]);
        let detail =
            "expected 7; saw 18 (l1) in 90 loads, 7 (remote_socket, contended) in 10 loads";
        assert_eq!((finding.detail.as_str(), finding.fix), (detail, None));
    }

    #[test]
    fn each_way_of_disagreeing_fails_with_its_own_fix() {
        for (rows, fix) in [
            (
                &[("probe", LINE, PEER_CLUSTER_HITM, 9), ("probe", LINE, REMOTE_SOCKET_HITM, 1)][..],
                "disagree",
            ),
            (&[("probe", LINE, L1, 9)], "disagree"),
            (&[("other", LINE, REMOTE_SOCKET_HITM, 9)], "clock"),
            (&[("other", 0x9000, REMOTE_SOCKET_HITM, 9)], "dmesg"),
        ] {
            assert!(across_sockets(rows).fix.unwrap().contains(fix), "{rows:?}");
        }
    }
}
