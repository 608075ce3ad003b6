//! The sites of the last 24 hours, with their symbols, for when the pod is gone.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::report::{
    Access, Line, Matched, Moment, Place, Query, Report, Sighting, Site, explains,
};
use crate::symbols::{Code, Note, Notes};

/// A site in one set of workloads, at its costliest.
struct Finding {
    site: Site,
    line: Line,
    notes: Vec<Note>,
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
    pub fn note(&mut self, found: Vec<Sighting>, now: SystemTime) {
        self.all.retain(|finding| finding.age(now) < Self::RETENTION);
        for Sighting { mut site, mut line, notes } in found {
            abridge(&mut line);
            if let Some(known) = self.all.iter_mut().find(|known| is_same(&known.site, &site)) {
                known.last_seen = now;
                if site.counts.cycles >= known.site.counts.cycles {
                    // The id that was logged must still lead here.
                    site.id.clone_from(&known.site.id);
                    line.site = Some(site.id.clone());
                    (known.site, known.line, known.notes) = (site, line, notes);
                }
            } else if self.make_room(now) {
                log(&site, &notes);
                self.all.push(Finding { site, line, notes, first_seen: now, last_seen: now });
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
        let notes = Notes::merge(found.iter().flat_map(|finding| &finding.notes));
        let full = (self.all.len() == Self::LIMIT).then(|| {
            format!("The agent keeps {} findings, and has no room for more.", Self::LIMIT)
        });
        Report {
            matched: Matched { lines: verdicts, sites: verdicts },
            sites: found.iter().map(site).collect(),
            lines,
            notes: notes.iter().map(Note::to_string).chain(full).collect(),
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
fn log(site: &Site, notes: &[Note]) {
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
        notes = (!notes.is_empty()).then(|| notes.join(" ")),
        "new finding"
    );
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Arc;

    use super::*;
    use crate::model::{CgroupId, Pid, Workload};
    use crate::report::{self, Evidence};
    use crate::sharing::tests::falsely_shared_line;
    use crate::symbols::{Source, Symbolizer};

    const HOUR: Duration = Duration::from_secs(3600);

    fn at(hours: u32) -> SystemTime {
        SystemTime::UNIX_EPOCH + hours * HOUR
    }

    fn workload(pod: usize) -> Arc<Workload> {
        Arc::new(Workload { pod: pod.to_string(), ..<_>::default() })
    }

    /// The same site in each of these pods.
    fn found(pods: std::ops::Range<usize>) -> Vec<Sighting> {
        let evidence = Evidence { lines: vec![falsely_shared_line()], ..Evidence::default() };
        let sighting = report::sightings(&evidence, &mut Symbolizer::new(Source::None)).remove(0);
        let site = |pod| Site { workloads: vec![workload(pod)], ..sighting.site.clone() };
        pods.map(|pod| Sighting { site: site(pod), ..sighting.clone() }).collect()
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
    fn a_finding_keeps_the_notes_on_its_own_names() {
        let line_of = |pod: u32| {
            let mut line = falsely_shared_line();
            line.address.pid = Some(Pid(pod));
            for party in &mut line.parties {
                (party.task.pid, party.cgroup) = (Some(Pid(pod)), Some(CgroupId(pod.into())));
            }
            line
        };
        let workloads = [1, 2].map(|pod| (Some(CgroupId(pod)), workload(pod as usize)));
        let workloads = workloads.into_iter().collect();
        let evidence =
            Evidence { lines: vec![line_of(1), line_of(2)], workloads, ..<_>::default() };

        // The first process has exited, and the second's code and data lie in files that are gone.
        let procfs = tempfile::tempdir().unwrap();
        let folder = procfs.path().join("2");
        fs::create_dir_all(folder.join("root")).unwrap();
        let maps = "800-900 r-xp 0 00:2a 6 /data.so\n400000-500000 r-xp 0 00:2a 7 /shop\n";
        fs::write(folder.join("maps"), maps).unwrap();
        fs::write(folder.join("status"), "").unwrap();
        let mut symbolizer = Symbolizer::new(Source::Live { procfs: procfs.path().into() });
        let mut findings = Findings::default();
        findings.note(report::sightings(&evidence, &mut symbolizer), at(0));

        let notes = |pod: &str| {
            let query = Query { pod: Some(pod.into()), ..Query::default() };
            findings.report(&query, HOUR, at(0)).notes
        };
        let exited = "Some processes exited before their symbols were read.";
        let [data, code] = ["/data.so was not found.", "/shop was not found."];
        assert_eq!(notes("1"), [exited]);
        assert_eq!(notes("2"), [data, code]);
        assert_eq!(notes(""), [data, code, exited]);
    }

    #[test]
    fn a_findings_notes_are_those_of_its_costliest_sighting() {
        let mut findings = Findings::default();
        for (cycles, note, expected) in [(2, "a", "a"), (3, "b", "b"), (1, "c", "b")] {
            let mut sighting = Sighting { notes: vec![note.into()], ..found(0..1).remove(0) };
            sighting.site.counts.cycles = cycles;
            findings.note(vec![sighting], at(0));
            assert_eq!(findings.report(&Query::default(), HOUR, at(0)).notes, [expected]);
        }
    }

    #[test]
    fn a_crowd_of_costly_readers_does_not_hide_the_writers() {
        let mut line = found(0..1).remove(0).line;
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
