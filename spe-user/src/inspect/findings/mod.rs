//! The sites of the last 24 hours, with their symbols, for when the pod is gone.

#[cfg(test)]
mod tests;
mod users;

use std::iter::repeat_n;
use std::time::{Duration, SystemTime};

use crate::report::{
    Access, Age, BlindSpot, Line, Matched, Moment, Place, Query, Report, Sighting, Site, cgroups,
    explains, take_turns,
};
use crate::symbols::{Code, Note, Notes};

use users::Users;

/// A site in the kernel, in one workload or in several that share memory, at its costliest.
#[derive(Clone)]
struct Finding {
    site: Site,
    line: Line,
    notes: Vec<Note>,
    users: Users,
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
        for new in found.into_iter().map(|sighting| Finding::new(sighting, now)) {
            if let Some(known) = self.all.iter_mut().find(|known| known.is(&new)) {
                known.renew(new);
            } else if self.make_room(now) {
                log(&new);
                self.all.push(new);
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

    /// Takes in the `present` sites that match the query, which the last review may have missed.
    /// They are not kept, since their verdicts may not have settled.
    pub fn report(
        &self,
        present: Vec<Sighting>,
        query: &Query,
        since: Duration,
        now: SystemTime,
    ) -> Report {
        let is_asked_for = |seen| age(seen, now) <= since.min(Self::RETENTION);
        let matches = |it: &Finding, when: &dyn Fn(SystemTime) -> bool| {
            it.users.seen(when).any(|user| query.matches(user))
        };
        let mut found: Vec<_> =
            self.all.iter().filter(|it| matches(it, &|_| true)).cloned().collect();
        let kept = found.len();
        for new in present.into_iter().map(|sighting| Finding::new(sighting, now)) {
            match found[..kept].iter_mut().find(|known| known.is(&new)) {
                Some(known) => known.renew(new),
                None => found.push(new),
            }
        }
        found.retain(|finding| matches(finding, &is_asked_for));
        let sites = found.iter().map(|finding| &finding.site);
        let matched = Matched {
            lines: sites.clone().flat_map(|site| repeat_n(site.verdict, site.lines)).collect(),
            sites: sites.map(|site| site.verdict).collect(),
            ..Matched::default()
        };
        found.sort_by_key(|finding| std::cmp::Reverse(finding.site.counts.cycles));
        found.truncate(query.limit());

        let notes = Notes::merge(found.iter().flat_map(|finding| &finding.notes));
        let dated = |Finding { site, line, users, first_seen, last_seen, .. }| {
            let [first_seen, last_seen] = [first_seen, last_seen].map(Moment).map(Some);
            let workloads: Vec<_> = users.seen(is_asked_for).cloned().collect();
            let site =
                Site { first_seen, last_seen, cgroups: cgroups(&workloads), workloads, ..site };
            (site, Line { cgroups: cgroups(&line.workloads), ..line })
        };
        let (sites, mut lines): (_, Vec<_>) = found.into_iter().map(dated).unzip();
        lines.sort_by_key(|line| std::cmp::Reverse(line.counts.cycles));
        let is_crowded = self.crowded_out.is_some_and(is_asked_for);
        Report {
            matched,
            sites,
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

impl Finding {
    fn new(Sighting { mut site, mut line, notes }: Sighting, now: SystemTime) -> Self {
        abridge(&mut line);
        // Findings share their workloads, and would each have a copy of these.
        (site.cgroups, line.cgroups) = Default::default();
        let users = Users::new(&site.workloads, now);
        Self { site, line, notes, users, first_seen: now, last_seen: now }
    }

    fn is(&self, other: &Self) -> bool {
        let is_kernel = self.line.is_kernel();
        is_kernel == other.line.is_kernel()
            && (is_kernel || self.users.are_like(&other.users))
            && is_same(&self.site, &other.site)
    }

    fn renew(&mut self, Self { mut site, mut line, notes, users, last_seen, .. }: Self) {
        self.last_seen = last_seen;
        self.users.renew(users);
        if site.counts.cycles >= self.site.counts.cycles {
            // The id that was logged must still lead here.
            site.id.clone_from(&self.site.id);
            line.site = Some(site.id.clone());
            (self.site, self.line, self.notes) = (site, line, notes);
        }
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
    take_turns(&mut line.accesses, |access| access.pc.0);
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
    (known.verdict, &known.variable) == (site.verdict, &site.variable)
        && (known.id == site.id || alike())
}

/// Logs are read more widely than reports, so they hold no address.
fn log(Finding { site, line, notes, .. }: &Finding) {
    // No one of many workloads answers for the kernel.
    let workload =
        site.workloads.first().filter(|_| site.workloads.len() == 1 || !line.is_kernel());
    let writer = site.writers.first().map(|at| &at.code);
    // `n++` both reads and writes, and naming it twice would hide the other side.
    let readers = site.readers.iter().map(|at| &at.code);
    let reader = readers.min_by_key(|code| code.source() == writer.and_then(Code::source));
    tracing::info!(
        site = site.id,
        verdict = <&str>::from(site.verdict),
        namespace = workload.map(|it| &it.namespace),
        pod = workload.map(|it| &it.pod),
        container = workload.map(|it| &it.container),
        cgroup = workload.map(|it| &it.cgroup),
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
