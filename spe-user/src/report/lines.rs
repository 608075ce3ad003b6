//! A tracked line, as a report shows it.

use crate::sharing::{self, Actor, Party, Ruler};

use super::advice::advise;
use super::evidence::{Selection, cgroups};
use super::schema::{Access, Action, Field, Grounds, Hex, Line};

pub fn describe(selection: &Selection<'_>, line: &sharing::Line, site: Option<String>) -> Line {
    let evidence = selection.evidence;
    let ruler = Ruler::new(line, &evidence.instructions, evidence.line_size);
    let mut accesses: Vec<_> = selection
        .accesses(line)
        .map(|(party, access)| describe_access(selection, line, &ruler, party, access))
        .collect();
    accesses.sort_by_key(Access::order);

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
            widths_inferred: accesses.iter().any(|access| access.width_inferred),
            timestamps: !line.untimed,
        },
        advice: advise(selection, line),
        site,
        accesses,
    }
}

fn describe_access(
    selection: &Selection<'_>,
    line: &sharing::Line,
    ruler: &Ruler<'_>,
    party: &Party,
    access: &sharing::Access,
) -> Access {
    let mut width_inferred = false;
    let field = |offset| {
        let extent = ruler.extent(party, access, offset);
        width_inferred |= extent.inferred;
        let name = selection.datum(line, offset).map(ToString::to_string);
        Field { offset, width: extent.bytes, name }
    };
    let fields = access.starts.iter().map(field).collect();
    let (task, cpu) = match party.actor {
        Actor::Thread(_) => (Some(party.task), None),
        Actor::Cpu(cpu) => (None, Some(cpu)),
    };
    Access {
        pid: task.and_then(|task| task.pid),
        tid: task.map(|task| task.tid),
        cpu,
        comm: task.and_then(|task| task.comm).map(|comm| comm.to_string()),
        op: action(access),
        pc: Hex(access.pc),
        code: selection.code(party.code(access)),
        fields,
        width_inferred,
        counts: access.tally.total().into(),
    }
}

fn action(access: &sharing::Access) -> Action {
    match (access.form.is_atomic(), access.form.writes()) {
        (true, _) => Action::Atomic,
        (false, true) => Action::Store,
        (false, false) => Action::Load,
    }
}
