//! The sites of the last 24 hours, with their symbols, for when the pod is gone.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::report::{Access, Line, Matched, Moment, Place, Query, Report, Site, explains};
use crate::symbols::Code;

/// A site in one set of workloads, at its costliest.
struct Finding {
    site: Site,
    line: Line,
    first_seen: SystemTime,
    last_seen: SystemTime,
}

#[derive(Default)]
pub struct Findings {
    all: Vec<Finding>,
}

impl Findings {
    const RETENTION: Duration = Duration::from_secs(24 * 3600);
    const LIMIT: usize = 512;

    /// Takes in what is true now, and logs what is new.
    pub fn note(&mut self, found: Vec<(Site, Line)>, now: SystemTime) {
        self.all.retain(|finding| finding.age(now) < Self::RETENTION);
        for (mut site, mut line) in found {
            abridge(&mut line);
            if let Some(known) = self.all.iter_mut().find(|known| is_same(&known.site, &site)) {
                known.last_seen = now;
                if site.counts.cycles >= known.site.counts.cycles {
                    // The id that was logged must still lead here.
                    site.id.clone_from(&known.site.id);
                    line.site = Some(site.id.clone());
                    (known.site, known.line) = (site, line);
                }
            } else if self.make_room(now) {
                log(&site);
                self.all.push(Finding { site, line, first_seen: now, last_seen: now });
            }
        }
    }

    /// Drops the finding that was seen longest ago. One that is still being seen stays, or it would
    /// be logged again at every review.
    fn make_room(&mut self, now: SystemTime) -> bool {
        const ACTIVE: Duration = Duration::from_secs(60);
        if self.all.len() == Self::LIMIT
            && let Some(oldest) = (0..Self::LIMIT).min_by_key(|&index| self.all[index].last_seen)
            && self.all[oldest].age(now) > ACTIVE
        {
            self.all.remove(oldest);
        }
        self.all.len() < Self::LIMIT
    }

    pub fn report(&self, query: &Query, since: Duration, now: SystemTime) -> Report {
        let wanted = |finding: &&Finding| {
            finding.age(now) <= since.min(Self::RETENTION)
                && finding.site.workloads.iter().any(|workload| query.matches(workload))
        };
        let mut found: Vec<_> = self.all.iter().filter(wanted).collect();
        let verdicts = found.iter().map(|finding| finding.site.verdict).collect();
        found.sort_by_key(|finding| std::cmp::Reverse(finding.site.counts.cycles));
        found.truncate(query.limit());

        let site = |finding: &&Finding| Site {
            first_seen: Some(Moment(finding.first_seen)),
            last_seen: Some(Moment(finding.last_seen)),
            ..finding.site.clone()
        };
        let mut lines: Vec<_> = found.iter().map(|finding| finding.line.clone()).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.counts.cycles));
        let full = self.all.len() == Self::LIMIT;
        let note =
            || format!("The agent keeps {} findings, and has no room for more.", Self::LIMIT);
        Report {
            matched: Matched { lines: verdicts, sites: verdicts },
            sites: found.iter().map(site).collect(),
            lines,
            notes: full.then(note).into_iter().collect(),
            ..Report::default()
        }
    }
}

impl Finding {
    fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.last_seen).unwrap_or_default()
    }
}

/// Keeps the costliest accesses of each instruction, so that both sides of a line stay.
fn abridge(line: &mut Line) {
    const MAX_ACCESSES: usize = 32;
    const MAX_FIELDS: usize = 128;
    line.accesses.sort_by_key(|a| std::cmp::Reverse((a.counts.cycles, a.counts.samples)));
    let mut taken = BTreeMap::<_, usize>::new();
    line.accesses
        .sort_by_cached_key(|access| *taken.entry(access.pc).and_modify(|n| *n += 1).or_default());
    line.accesses.truncate(MAX_ACCESSES);
    let mut fields = 0;
    line.accesses.retain(|access| {
        fields += access.fields.len();
        fields <= MAX_FIELDS
    });
    line.accesses.sort_by_key(Access::order);
    line.accesses.shrink_to_fit();
}

/// Ids can shift as evidence grows, so this also asks whether the code is much the same.
fn is_same(known: &Site, site: &Site) -> bool {
    let places = |site: &Site| -> Vec<_> {
        let uses = site.readers.iter().chain(&site.writers);
        uses.map(|at| (Place::of(&at.code, at.pc.0), at.counts.samples)).collect()
    };
    let covers = |a: &[(Place, u64)], b: &[(Place, u64)]| {
        explains(|place| a.iter().any(|&(known, _)| known == place), b.iter().copied())
    };
    let alike = || {
        let (known, site) = (places(known), places(site));
        covers(&known, &site) || covers(&site, &known)
    };
    (known.verdict, &known.variable, &known.workloads)
        == (site.verdict, &site.variable, &site.workloads)
        && (known.id == site.id || alike())
}

/// Logs are read more widely than reports, so they hold no address.
fn log(site: &Site) {
    let Some(workload) = site.workloads.first() else { return };
    let writer = site.writers.first().map(|at| &at.code);
    // `n++` both reads and writes, and naming it twice would hide the other side.
    let readers = site.readers.iter().map(|at| &at.code);
    let reader = readers.min_by_key(|code| code.source() == writer.and_then(Code::source));
    tracing::info!(
        site = site.id,
        verdict = <&str>::from(site.verdict),
        namespace = workload.namespace,
        pod = workload.pod,
        container = workload.container,
        cgroup = workload.cgroup,
        variable = site.variable.as_deref(),
        function = writer.and_then(|code| code.function.as_deref()),
        source = writer.and_then(Code::source),
        reader_function = reader.and_then(|code| code.function.as_deref()),
        reader_source = reader.and_then(Code::source),
        advice = site.advice,
        "new finding"
    );
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Workload;
    use crate::report::{self, Evidence};
    use crate::sharing::tests::falsely_shared_line;
    use crate::symbols::{Source, Symbolizer};

    const HOUR: Duration = Duration::from_secs(3600);

    fn at(hours: u32) -> SystemTime {
        SystemTime::UNIX_EPOCH + hours * HOUR
    }

    /// The same site in each of these pods.
    fn found(pods: std::ops::Range<usize>) -> Vec<(Site, Line)> {
        let evidence = Evidence { lines: vec![falsely_shared_line()], ..Evidence::default() };
        let (site, line) =
            report::findings(&evidence, &mut Symbolizer::new(Source::None)).remove(0);
        let workloads =
            |pod: usize| vec![Arc::new(Workload { pod: pod.to_string(), ..<_>::default() })];
        pods.map(|pod| (Site { workloads: workloads(pod), ..site.clone() }, line.clone())).collect()
    }

    fn pods(findings: &Findings, since: Duration, now: SystemTime) -> Vec<String> {
        let report = findings.report(&Query { top: 0, ..Query::default() }, since, now);
        report.sites.iter().map(|site| site.workloads[0].pod.clone()).collect()
    }

    #[test]
    fn a_finding_lasts_24_hours_from_when_it_was_last_seen() {
        let mut findings = Findings::default();
        findings.note(found(0..2), at(0));
        findings.note(found(1..2), at(10));
        assert_eq!(pods(&findings, 24 * HOUR, at(23)), ["0", "1"]);
        assert_eq!(pods(&findings, 14 * HOUR, at(23)), ["1"]);
        assert_eq!(pods(&findings, 99 * HOUR, at(25)), ["1"]);
        findings.note(Vec::new(), at(35));
        assert!(findings.all.is_empty());
    }

    #[test]
    fn a_crowd_of_costly_readers_does_not_hide_the_writers() {
        let (_, mut line) = found(0..1).remove(0);
        let writers = |line: &Line| line.accesses.iter().filter(|a| a.counts.cycles == 0).count();
        let reader = line.accesses.iter().find(|access| access.counts.cycles > 0).unwrap();
        line.accesses.extend(vec![reader.clone(); 100]);
        abridge(&mut line);
        assert_eq!((line.accesses.len(), writers(&line)), (32, 2));
    }

    #[test]
    fn at_the_limit_only_a_finding_that_has_ended_gives_way() {
        let mut findings = Findings::default();
        findings.note(found(0..600), at(0));
        assert_eq!(pods(&findings, HOUR, at(0)).last().unwrap(), "511");
        findings.note(found(600..601), at(1));
        let kept = pods(&findings, HOUR, at(1));
        assert_eq!((kept.len(), &*kept[0], &*kept[511]), (Findings::LIMIT, "1", "600"));
    }
}
