//! The sites of the last 24 hours, with their symbols, for when the pod is gone.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::report::{
    Access, Age, BlindSpot, Line, Matched, Moment, Place, Query, Report, Sighting, Site, explains,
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

pub struct Findings {
    all: Vec<Finding>,
    began: SystemTime,
    /// The latest time at which a site was seen that has no room here.
    crowded_out: Option<SystemTime>,
}

impl Findings {
    const HOURS: u64 = 24;
    const RETENTION: Duration = Duration::from_hours(Self::HOURS);
    const LIMIT: usize = 512;

    pub fn new(now: SystemTime) -> Self {
        Self { all: Vec::new(), began: now, crowded_out: None }
    }

    /// Takes in what is true now, and logs what is new.
    pub fn note(&mut self, found: Vec<Sighting>, now: SystemTime) {
        self.all.retain(|finding| age(finding.last_seen, now) < Self::RETENTION);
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
            } else {
                self.crowded_out = Some(now);
            }
        }
    }

    /// Drops the finding that was seen longest ago. One that is still being seen stays, or it would
    /// be logged again at every review.
    fn make_room(&mut self, now: SystemTime) -> bool {
        const ACTIVE: Duration = Duration::from_secs(60);
        if self.all.len() == Self::LIMIT
            && let Some(oldest) = (0..Self::LIMIT).min_by_key(|&index| self.all[index].last_seen)
            && age(self.all[oldest].last_seen, now) > ACTIVE
        {
            self.crowded_out = self.crowded_out.max(Some(self.all.remove(oldest).last_seen));
        }
        self.all.len() < Self::LIMIT
    }

    pub fn report(&self, query: &Query, since: Duration, now: SystemTime) -> Report {
        let is_asked_for = |seen| age(seen, now) <= since.min(Self::RETENTION);
        let wanted = |finding: &&Finding| {
            is_asked_for(finding.last_seen)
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
        let is_crowded = self.crowded_out.is_some_and(is_asked_for);
        Report {
            matched: Matched { lines: verdicts, sites: verdicts },
            sites: found.iter().map(site).collect(),
            lines,
            notes: notes.iter().map(Note::to_string).chain(self.shortfall(since, now)).collect(),
            blind_spots: Vec::from_iter(is_crowded.then_some(BlindSpot::NoRoom)),
            ..Report::default()
        }
    }

    /// Says so if less of the past is known than was asked for. That is no blind spot, since a
    /// check that starts an agent and runs a workload asks for all that there is.
    fn shortfall(&self, since: Duration, now: SystemTime) -> Option<String> {
        let uptime = Duration::from_secs(age(self.began, now).as_secs());
        (since > uptime.min(Self::RETENTION)).then(|| match uptime < Self::RETENTION {
            true => format!("The agent started {} ago, and knows of nothing earlier.", Age(uptime)),
            false => format!("The agent forgets a finding after {} hours.", Self::HOURS),
        })
    }
}

fn age(then: SystemTime, now: SystemTime) -> Duration {
    now.duration_since(then).unwrap_or_default()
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
