//! The sites of the last 24 hours, with their symbols, for when the pod is gone.

mod finding;
#[cfg(test)]
mod tests;
mod users;

use std::iter::repeat_n;
use std::time::{Duration, SystemTime};

use crate::report::{Age, BlindSpot, Matched, Query, Report, Sighting};
use crate::symbols::{Note, Notes};

use finding::Finding;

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
                new.log();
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
        let (sites, mut lines): (_, Vec<_>) =
            found.into_iter().map(|it| it.into_report(is_asked_for)).unzip();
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

fn age(then: SystemTime, now: SystemTime) -> Duration {
    now.duration_since(then).unwrap_or_default()
}
