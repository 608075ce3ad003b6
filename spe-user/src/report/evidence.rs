//! What the detector knew at one moment, and the same with its names.

use std::cell::LazyCell;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use crate::model::{CgroupId, Workload};
use crate::sharing::{self, Access, Address, Instructions, LineSize, Party, Stray, Tally};
use crate::symbols::{Code, Datum, Names, Note, Symbolizer};

use super::Query;
use super::shares::shares;

pub type Workloads = HashMap<Option<CgroupId>, Arc<Workload>>;

/// How far to go for names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Someone has asked.
    Full,
    /// Rare instructions can wait for theirs, and are left out meanwhile. So is a line whose binary has
    /// taken too long.
    Routine,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub line_size: LineSize,
    pub lines: Vec<sharing::Line>,
    pub strays: Vec<(Stray, Tally)>,
    /// Contended loads that are on no line and under no instruction.
    pub unlisted: Tally,
    pub instructions: Instructions,
    pub workloads: Workloads,
}

impl Evidence {
    pub fn workload(&self, cgroup: Option<CgroupId>) -> &Arc<Workload> {
        static UNKNOWN: LazyLock<Arc<Workload>> = LazyLock::new(|| {
            Arc::new(Workload { cgroup: Workload::UNKNOWN.into(), ..<_>::default() })
        });
        self.workloads.get(&cgroup).unwrap_or(&UNKNOWN)
    }

    /// The workloads that use a line, in order and each once.
    pub fn workloads_of(&self, line: &sharing::Line) -> Vec<Arc<Workload>> {
        let mut workloads: Vec<_> =
            line.cgroups().into_iter().map(|id| self.workload(id).clone()).collect();
        workloads.sort_unstable();
        workloads.dedup();
        workloads
    }

    /// Whether a workload that matches the query has a part in the line.
    pub fn matches(&self, line: &sharing::Line, query: &Query) -> bool {
        line.users().any(|id| query.matches(self.workload(id)))
    }

    /// Picks what matches the query, costliest first, and looks up its names.
    pub fn select(&self, query: &Query, symbolizer: &mut Symbolizer) -> Selection<'_> {
        self.select_among(self.lines.iter(), self.strays.clone(), query, symbolizer, Effort::Full)
    }

    /// The same, without the contended loads that have no verdict.
    pub fn select_judged(
        &self,
        query: &Query,
        symbolizer: &mut Symbolizer,
        effort: Effort,
    ) -> Selection<'_> {
        let judged = self.lines.iter().filter(|line| line.has_verdict());
        self.select_among(judged, Vec::new(), query, symbolizer, effort)
    }

    fn select_among<'a>(
        &'a self,
        lines: impl Iterator<Item = &'a sharing::Line>,
        mut strays: Vec<(Stray, Tally)>,
        query: &Query,
        symbolizer: &mut Symbolizer,
        effort: Effort,
    ) -> Selection<'a> {
        let mut lines: Vec<_> = lines.filter(|line| self.matches(line, query)).collect();
        lines.sort_by_cached_key(|line| {
            let Tally { cycles, contended, .. } = line.tally.total();
            (std::cmp::Reverse((cycles, contended)), line.address, line.physical)
        });
        strays.retain(|(stray, _)| query.matches(self.workload(stray.cgroup)));
        strays.sort_unstable_by_key(|&(stray, _)| stray);

        let mut code: Vec<_> = strays.iter().map(|(stray, _)| stray.code).collect();
        let mut data = Vec::new();
        for (rank, line) in lines.iter().enumerate() {
            let wanted = rank < query.limit() || line.judgement.doubt.is_none();
            let accesses = line.listed().filter(|(_, a)| wanted || a.tally.total().contended > 0);
            code.extend(accesses.map(|(party, access)| party.code(access)));
            if wanted {
                data.extend(line.data());
            }
        }
        code.sort_unstable();
        code.dedup();
        let names = match effort {
            Effort::Full => symbolizer.resolve(&code, &data),
            Effort::Routine => {
                let largest = LazyCell::new(|| shares(&lines));
                let names = symbolizer.resolve_sparingly(&code, &data, &|at| largest[&at]);
                lines.retain(|line| {
                    let own = LazyCell::new(|| shares(&[line]));
                    !names.falls_short(line.code(), line.data(), &|at| own[&at])
                });
                names
            }
        };
        Selection { evidence: self, lines, strays, names }
    }
}

pub struct Selection<'a> {
    pub evidence: &'a Evidence,
    pub lines: Vec<&'a sharing::Line>,
    pub strays: Vec<(Stray, Tally)>,
    pub names: Names,
}

impl Selection<'_> {
    pub fn code(&self, address: Address) -> &Code {
        static UNKNOWN: LazyLock<Code> = LazyLock::new(Code::default);
        self.names.code.get(&address).unwrap_or(&UNKNOWN)
    }

    /// A line's listed accesses, but for those whose names were put off.
    pub fn accesses<'l>(
        &self,
        line: &'l sharing::Line,
    ) -> impl Iterator<Item = (&'l Party, &'l Access)> {
        line.listed().filter(|(party, it)| !self.names.put_off.contains(&party.code(it)))
    }

    pub fn datum(&self, line: &sharing::Line, offset: u8) -> Option<&Datum> {
        self.names.data.get(&line.address.plus(offset))
    }

    /// The first global variable that is used on a line.
    pub fn variable(&self, line: &sharing::Line) -> Option<Arc<str>> {
        let datum = line.starts().iter().find_map(|offset| self.datum(line, offset))?;
        Some(datum.variable.clone())
    }

    /// Why the code or the data of these lines lacks names.
    pub fn notes_on(&self, lines: &[&sharing::Line]) -> Vec<Note> {
        self.names.notes.on(lines.iter().flat_map(|line| line.code().chain(line.data())))
    }
}

/// The cgroup paths of some workloads, which are in order.
pub fn cgroups(workloads: &[Arc<Workload>]) -> Vec<String> {
    let mut cgroups: Vec<_> = workloads.iter().map(|workload| workload.cgroup.clone()).collect();
    cgroups.dedup();
    cgroups
}
