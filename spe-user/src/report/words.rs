//! The wording that the text and the page have in common.

use std::fmt::Display;
use std::sync::Arc;

use indicatif::HumanCount;

use crate::model::{Verdict, Workload};
use crate::sharing::Doubt;
use crate::symbols::Code;

use super::schema::{Counts, Hex, Line, Report, Site};

/// `a, b and c`, or beyond `most` items, `a, b and 5 more`.
pub fn list(items: &[impl Display], most: usize) -> String {
    let shown = if items.len() > most { most - 1 } else { items.len() };
    let mut words: Vec<_> = items[..shown].iter().map(ToString::to_string).collect();
    if shown < items.len() {
        words.push(format!("{} more", items.len() - shown));
    }
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn basename(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// An estimate, to the three digits that it deserves: `4.20G`.
pub fn rounded(count: impl Into<u128>) -> String {
    let mut value = count.into() as f64;
    let mut prefix = "";
    for larger in ["k", "M", "G", "T", "P", "E"] {
        if value >= 999.5 {
            (value, prefix) = (value / 1e3, larger);
        }
    }
    let decimals = if prefix.is_empty() {
        0
    } else {
        [9.995, 99.95].map(|at| value < at).map(usize::from).iter().sum()
    };
    format!("{value:.decimals$}{prefix}")
}

pub fn percent(part: impl Into<u128>, whole: impl Into<u128>) -> String {
    match 100.0 * part.into() as f64 / whole.into().max(1) as f64 {
        share if share > 0.0 && share < 0.5 => "<1%".into(),
        share => format!("{share:.0}%"),
    }
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::FalseSharing => "false sharing",
        Verdict::TrueSharing => "true sharing",
        Verdict::Mixed => "mixed",
        Verdict::Undetermined => "undetermined",
    }
}

/// `namespace/pod/container`, or for anything but a pod its cgroup.
pub fn workload(Workload { cgroup, namespace, pod, container }: &Workload) -> String {
    if pod.is_empty() { cgroup.clone() } else { format!("{namespace}/{pod}/{container}") }
}

pub fn workloads(workloads: &[Arc<Workload>]) -> String {
    list(&workloads.iter().map(|w| workload(w)).collect::<Vec<_>>(), 3)
}

/// The function, and where it is: each as exactly as is known.
pub fn code(code: &Code, pc: Hex) -> (String, String) {
    let in_module = || {
        let module = basename(code.module.as_deref()?);
        Some(code.module_offset.map_or(module.into(), |offset| format!("{module}+{offset:#x}")))
    };
    let function = code.function.as_deref().map_or_else(|| pc.to_string(), str::to_owned);
    (function, code.source().or_else(in_module).unwrap_or_default())
}

pub fn summary(report: &Report) -> String {
    let (samples, lines) = (plural(report.samples, "sample"), report.matched.lines);
    if lines.total() == 0 {
        return format!("{samples}, and no contended line to show.");
    }
    format!(
        "{samples}. Contended {}-byte lines: {} false sharing, {} true sharing, {} mixed, {} undetermined.",
        report.line_size, lines.false_sharing, lines.true_sharing, lines.mixed, lines.undetermined
    )
}

/// A section's heading, which tells when its list is cut short.
pub fn heading(title: &str, shown: usize, matched: usize) -> String {
    match shown < matched {
        true => format!("{title}: the costliest {shown} of {}", HumanCount(matched as u64)),
        false => title.into(),
    }
}

/// Of a site's lines, a finding keeps one.
pub fn lines_heading(title: &str, report: &Report) -> String {
    match report.sites.iter().any(|site| site.first_seen.is_some()) {
        true => format!("{title}: the costliest of each site"),
        false => heading(title, report.lines.len(), report.matched.lines.total()),
    }
}

pub fn cost(counts: Counts) -> String {
    let Counts { samples, contended, cross_socket, .. } = counts;
    format!(
        "{} of {} were contended loads, {} of them across sockets.",
        HumanCount(contended),
        plural(samples, "sample"),
        percent(cross_socket, contended)
    )
}

/// Where a line is.
pub fn location(line: &Line) -> String {
    let variable = line.variable.as_ref().map(|name| format!("{name} at ")).unwrap_or_default();
    match line.pids.len() {
        _ if line.is_kernel() => format!("{variable}{} in the kernel", line.address),
        0 => format!("{variable}{}", line.address),
        1 => format!("{variable}{} in process {}", line.address, line.pids[0]),
        _ => format!("{variable}{} in processes {}", line.address, list(&line.pids, 3)),
    }
}

/// What a site covers.
pub fn extent(site: &Site) -> String {
    let lines = match site.lines {
        0 => "scattered lines".into(),
        count => plural(count as u64, "line"),
    };
    let variable = site.variable.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    match site.first_seen.zip(site.last_seen) {
        Some((first, last)) => format!("{lines}{variable}, seen from {first} to {last}"),
        None => format!("{lines}{variable}"),
    }
}

/// Why a line has its verdict, or lacks one.
pub fn evidence(line: &Line) -> String {
    let grounds = &line.evidence;
    let finding = match (line.verdict, grounds.doubt) {
        (_, Some(doubt)) => return reason(doubt).into(),
        (Verdict::FalseSharing, _) if grounds.shared_writes == 0 => {
            "no thread used bytes that another had written".into()
        }
        (Verdict::FalseSharing, _) => {
            format!(
                "another thread used the written bytes only {}",
                plural(grounds.shared_writes.into(), "time")
            )
        }
        (Verdict::Mixed, _) => format!(
            "another thread used the written bytes {}, but {} of the samples are on bytes that are not shared",
            plural(grounds.shared_writes.into(), "time"),
            percent(grounds.unshared_samples, grounds.examined)
        ),
        _ => format!(
            "another thread used the written bytes {}",
            plural(grounds.shared_writes.into(), "time")
        ),
    };
    let mut text = format!(
        "In {} of {}, the line left a writer {}, and {finding}.",
        plural(grounds.examined.into(), "sample"),
        plural(grounds.threads as u64, "thread"),
        plural(grounds.handovers.into(), "time"),
    );
    if grounds.widths_inferred {
        text += " Widths are inferred from offsets and alignment.";
    }
    if !grounds.timestamps {
        text += " The samples have no timestamps, so phases would go unnoticed.";
    }
    text
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::LittleContention => "Too few of its samples are contended loads.",
        Doubt::UnknownThreads => "Most of its samples have no known thread.",
        Doubt::OneThread => "Only one thread, or one CPU, was seen to use it.",
        Doubt::NoWriter => "No write to it was sampled.",
        Doubt::NotConcurrent => {
            "Its threads take turns, or too few samples show them using it at the same time."
        }
        Doubt::FewSamples => "Too few samples to tell which bytes the threads share.",
        Doubt::UnknownWidth => {
            "The verdict depends on the width of a vector store, and its binary could not be read."
        }
        Doubt::TooManyThreads => {
            "Too many of its threads came when there was no room to track them."
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_has_three_digits_on_either_side_of_a_prefix() {
        let counts = [0u64, 999, 1000, 9_996, 999_499, 999_500, 42_040_000_000, u64::MAX];
        let written = ["0", "999", "1.00k", "10.0k", "999k", "1.00M", "42.0G", "18.4E"];
        assert_eq!(counts.map(rounded), written);
    }

    #[test]
    fn a_small_share_is_not_called_none() {
        let shares = [(0u8, 0u16), (0, 9), (1, 999), (2, 3)].map(|(part, all)| percent(part, all));
        assert_eq!(shares, ["0%", "0%", "<1%", "67%"]);
    }
}
