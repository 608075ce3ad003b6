//! One finding, and which sightings are of it.

use std::time::SystemTime;

use crate::report::{Line, Moment, Place, Sighting, Site, cgroups, explains};
use crate::symbols::{Code, Note};

use super::users::Users;

/// A site in the kernel or in some workloads, at its costliest.
#[derive(Clone)]
pub struct Finding {
    /// Without its workloads, which are the `users`.
    pub site: Site,
    line: Line,
    pub notes: Vec<Note>,
    /// The site's code, with the samples of each place.
    places: Vec<(Place, u64)>,
    pub users: Users,
    first_seen: SystemTime,
    pub last_seen: SystemTime,
}

impl Finding {
    pub fn new(Sighting { mut site, mut line, notes }: Sighting, now: SystemTime) -> Self {
        // Findings share their workloads, and would each have a copy of these.
        (site.cgroups, line.cgroups) = Default::default();
        let users = Users::new(std::mem::take(&mut site.workloads), now);
        let places = site.uses().map(|(_, at)| (Place::of(&at.code, at.pc.0), at.counts.samples));
        Self { places: places.collect(), site, line, notes, users, first_seen: now, last_seen: now }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.has_owners_of(other) && self.has_site_of(other)
    }

    /// The users of the kernel come and go, and so do those of a line in shared memory.
    fn has_owners_of(&self, Self { line, users, .. }: &Self) -> bool {
        if self.line.is_kernel() || line.is_kernel() {
            return self.line.is_kernel() == line.is_kernel();
        }
        let is_same_line =
            line.physical_address.is_some_and(|it| self.line.physical_address == Some(it));
        self.users.are(users) || (is_same_line && self.users.overlap(users))
    }

    /// Ids can shift as evidence grows, so this also asks whether the code is much the same.
    fn has_site_of(&self, Self { site, places, .. }: &Self) -> bool {
        let covers = |a: &[(Place, u64)], b: &[(Place, u64)]| {
            explains(|place| a.iter().any(|&(known, _)| known == place), b.iter().copied())
        };
        (self.site.verdict, &self.site.variable) == (site.verdict, &site.variable)
            && (self.site.id == site.id
                || covers(&self.places, places)
                || covers(places, &self.places))
    }

    pub fn renew(
        &mut self,
        Self { mut site, mut line, notes, places, users, last_seen, .. }: Self,
    ) {
        self.last_seen = last_seen;
        self.users.renew(users);
        if site.counts.cycles >= self.site.counts.cycles {
            // The id that was logged must still lead here.
            site.id.clone_from(&self.site.id);
            line.site = Some(site.id.clone());
            (self.site, self.line, self.notes, self.places) = (site, line, notes, places);
        }
    }

    /// With the workloads that were last seen at a time which `is_asked_for`.
    pub fn into_report(self, is_asked_for: impl Fn(SystemTime) -> bool) -> (Site, Line) {
        let Self { site, line, users, first_seen, last_seen, .. } = self;
        let [first_seen, last_seen] = [first_seen, last_seen].map(Moment).map(Some);
        let workloads: Vec<_> = users.seen(is_asked_for).cloned().collect();
        let site = Site { first_seen, last_seen, cgroups: cgroups(&workloads), workloads, ..site };
        (site, Line { cgroups: cgroups(&line.workloads), ..line })
    }

    /// Logs are read more widely than reports, so they hold no address.
    pub fn log(&self) {
        let Self { site, line, notes, users, .. } = self;
        // No one of many workloads answers for the kernel.
        let is_ownerless = line.is_kernel() && users.known().count() > 1;
        let workload = users.seen(|_| true).next().filter(|_| !is_ownerless);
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
}
