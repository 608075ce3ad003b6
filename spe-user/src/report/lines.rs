//! A tracked line, as a report shows it.

use std::cmp::Reverse;

use crate::model::{Cpu, Task};
use crate::sharing::{self, Actor, Party, Ruler, Tally};

use super::advice::advise;
use super::evidence::{Selection, cgroups};
use super::schema::{Access, Action, Field, Grounds, Hex, Line, Site};
use super::turns::take_turns;

/// An access, and whose it is.
type Listed<'a> = (&'a Party, &'a sharing::Access);

pub fn describe(selection: &Selection<'_>, line: &sharing::Line, site: Option<String>) -> Line {
    let all = selection.accesses(line).collect();
    Line { site, advice: advise(selection, line), ..describe_with(all, selection, line) }
}

/// For the first line of a `site`. It keeps the costliest accesses of each instruction, so that both
/// sides of the line stay.
pub fn describe_briefly(selection: &Selection<'_>, line: &sharing::Line, site: &Site) -> Line {
    const MAX_ACCESSES: usize = 32;
    const MAX_FIELDS: usize = 128;
    let (mut kept, mut fields) = (Vec::from_iter(selection.accesses(line)), 0);
    kept.sort_by_cached_key(|listed @ (_, access)| {
        let Tally { cycles, samples, .. } = access.tally.total();
        (Reverse((cycles, samples)), order(listed))
    });
    take_turns(&mut kept, |(_, access)| access.pc);
    kept.truncate(MAX_ACCESSES);
    kept.retain(|(_, access)| {
        fields += access.starts.iter().count();
        fields <= MAX_FIELDS
    });
    let line = describe_with(kept, selection, line);
    Line { site: Some(site.id.clone()), advice: site.advice.clone(), ..line }
}

/// Without its site and its advice.
fn describe_with(
    mut shown: Vec<Listed<'_>>,
    selection: &Selection<'_>,
    line: &sharing::Line,
) -> Line {
    let evidence = selection.evidence;
    let ruler = Ruler::new(line, &evidence.instructions, evidence.line_size);
    shown.sort_by_key(order);
    let describe = |&listed| describe_access(selection, line, &ruler, listed);
    let is_inferred = |(party, access): Listed<'_>| {
        access.starts.iter().any(|offset| ruler.extent(party, access, offset).inferred)
    };

    let mut pids: Vec<_> = line.parties.iter().filter_map(|party| party.task.pid).collect();
    pids.sort_unstable();
    pids.dedup();
    let workloads = evidence.workloads_of(line);
    let count = |op| {
        let of_op = line.accesses().filter(|(_, access)| action(access) == op);
        of_op.map(|(_, access)| access.tally.total().samples).sum()
    };
    let judgement = &line.judgement;
    Line {
        address: Hex(line.address.va),
        physical_address: line.physical.map(Hex),
        variable: selection.variable(line),
        pids,
        cgroups: cgroups(&workloads),
        workloads,
        verdict: judgement.verdict,
        counts: line.tally.total().into(),
        loads: count(Action::Load),
        stores: count(Action::Store),
        atomics: count(Action::Atomic),
        evidence: Grounds {
            doubt: judgement.doubt,
            threads: line.parties.chunk_by(|a, b| a.actor == b.actor).count(),
            examined: judgement.examined,
            handovers: judgement.handovers,
            shared_writes: judgement.consumed,
            unshared_samples: judgement.apart,
            widths_inferred: selection.accesses(line).any(is_inferred),
            timestamps: !line.untimed,
        },
        advice: None,
        site: None,
        accesses: shown.iter().map(describe).collect(),
    }
}

fn describe_access(
    selection: &Selection<'_>,
    line: &sharing::Line,
    ruler: &Ruler<'_>,
    (party, access): Listed<'_>,
) -> Access {
    let mut width_inferred = false;
    let field = |offset| {
        let extent = ruler.extent(party, access, offset);
        width_inferred |= extent.inferred;
        let name = selection.datum(line, offset).map(ToString::to_string);
        Field { offset, width: extent.bytes, name }
    };
    let fields = access.starts.iter().map(field).collect();
    let (task, cpu) = task_or_cpu(party);
    Access {
        pid: task.and_then(|task| task.pid),
        tid: task.map(|task| task.tid),
        cpu,
        comm: task.and_then(|task| task.comm).map(|comm| comm.to_string()),
        op: action(access),
        pc: Hex(access.pc),
        code: selection.code(party.code(access)).clone(),
        fields,
        width_inferred,
        counts: access.tally.total().into(),
    }
}

/// By field, and then by user.
fn order(&(party, access): &Listed<'_>) -> impl Ord + use<> {
    let (task, cpu) = task_or_cpu(party);
    (access.starts.first(), task.map(|task| task.tid), cpu, action(access), access.pc)
}

fn task_or_cpu(party: &Party) -> (Option<Task>, Option<Cpu>) {
    match party.actor {
        Actor::Thread(_) => (Some(party.task), None),
        Actor::Cpu(cpu) => (None, Some(cpu)),
    }
}

fn action(access: &sharing::Access) -> Action {
    match (access.form.is_atomic(), access.form.writes()) {
        (true, _) => Action::Atomic,
        (false, true) => Action::Store,
        (false, false) => Action::Load,
    }
}
