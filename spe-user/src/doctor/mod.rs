//! Whether this host can be sampled, and what to change.

mod hardware;
mod kernel;
mod probe;
mod rights;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::Serialize;

use crate::host::Paths;

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// Whether every required check holds.
    pub ready: bool,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    /// Whether sampling depends on it. The others limit what can be learnt.
    pub required: bool,
    pub detail: String,
    /// Present exactly when the check fails.
    pub fix: Option<String>,
}

/// What a check found. Its name and its weight come from the table that lists it.
struct Finding {
    detail: String,
    fix: Option<String>,
}

fn pass(detail: impl ToString) -> Finding {
    Finding { detail: detail.to_string(), fix: None }
}

fn fail(detail: impl ToString, fix: impl ToString) -> Finding {
    Finding { detail: detail.to_string(), fix: Some(fix.to_string()) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Required,
    Advised,
}

type Examine = fn(&Paths) -> Finding;

#[rustfmt::skip]
const CHECKS: &[(&str, Need, Examine)] = {
    use Need::*;
    &[
        ("spe_pmu",         Required, hardware::spe_pmu),
        ("cpu_model",       Advised,  hardware::cpu_model),
        ("data_source",     Advised,  hardware::data_source),
        ("hitm",            Advised,  hardware::hitm),
        ("kernel",          Required, kernel::release),
        ("context_packets", Advised,  kernel::context_packets),
        ("clock",           Advised,  kernel::clock),
        ("cgroups",         Required, kernel::cgroups),
        ("mem_sampling",    Advised,  kernel::mem_sampling),
        ("namespaces",      Advised,  rights::namespaces),
        ("capabilities",    Required, rights::capabilities),
        ("paranoid",        Required, rights::paranoid),
        ("ebpf_memory",     Required, rights::ebpf_memory),
        ("locked_memory",   Advised,  rights::locked_memory),
        ("lockdown",        Required, rights::lockdown),
        ("selinux",         Advised,  rights::selinux),
        ("apparmor",        Advised,  rights::apparmor),
        ("topdown",         Advised,  hardware::topdown),
        ("l2_prefetch",     Advised,  hardware::l2_prefetch),
    ]
};

impl Finding {
    fn named(self, name: &'static str, need: Need) -> Check {
        let Self { detail, fix } = self;
        Check { name, ok: fix.is_none(), required: need == Need::Required, detail, fix }
    }
}

/// Reads only under `paths`, unless it is to `probe`: that takes the PMU for a few seconds.
pub fn diagnose(paths: &Paths, probe: bool) -> Diagnosis {
    let check = |&(name, need, examine): &(_, _, Examine)| examine(paths).named(name, need);
    let mut checks: Vec<_> = CHECKS.iter().map(check).collect();
    if probe {
        checks.extend(probe::run(paths));
    }
    Diagnosis { ready: checks.iter().all(|check| check.ok || !check.required), checks }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
        for Check { name, ok, required, detail, fix } in &self.checks {
            let mark = match (ok, required) {
                (true, _) => "ok",
                (false, true) => "FAIL",
                (false, false) => "note",
            };
            writeln!(f, "{mark:4}  {name:width$}  {detail}")?;
            if let Some(fix) = fix {
                writeln!(f, "{:4}  {:width$}  fix: {fix}", "", "")?;
            }
        }
        let verdict =
            if self.ready { "can be sampled" } else { "cannot be sampled: see FAIL above" };
        writeln!(f, "\nThis host {verdict}.")
    }
}
