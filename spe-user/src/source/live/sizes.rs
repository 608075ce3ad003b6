//! How large each CPU's rings are.

use std::time::Duration;

const KIB: usize = 1024;

/// The most that all rings together take, unless the smallest that work take more.
const MAX_TOTAL: usize = 256 * KIB * KIB;
const MAX_TRACE: usize = 1024 * KIB;
const MAX_SWITCHES: usize = 512 * KIB;
const MIN_RING: usize = 64 * KIB;

/// A load's record with every packet that we ask for, and padding.
const RECORD_BYTES: usize = 64;
/// How late the drain thread may be, once a trace ring is half full, at no loss.
const LATENESS: Duration = Duration::from_millis(50);

/// Sizes in bytes. Both rings are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingSizes {
    pub trace: usize,
    pub switches: usize,
    page: usize,
}

impl RingSizes {
    /// Aims for rings with which any one CPU could take the whole budget of samples a second.
    pub fn plan(cpus: usize, page: usize, max_rate: u32) -> Self {
        let wanted = 2 * RECORD_BYTES * max_rate as usize * LATENESS.as_millis() as usize / 1000;
        let trace = wanted.next_power_of_two().clamp(Self::min_trace(page), MAX_TRACE);
        let mut sizes = Self { trace, switches: MAX_SWITCHES, page };
        while sizes.per_cpu() * cpus > MAX_TOTAL
            && let Some(smaller) = sizes.shrink()
        {
            sizes = smaller;
        }
        sizes
    }

    /// Halves the larger ring that can be halved.
    pub fn shrink(self) -> Option<Self> {
        let can_halve_trace = self.trace > Self::min_trace(self.page);
        if can_halve_trace && self.trace > self.switches {
            Some(Self { trace: self.trace / 2, ..self })
        } else {
            (self.switches > MIN_RING).then_some(Self { switches: self.switches / 2, ..self })
        }
    }

    /// With two control pages, and the page of the trace's data ring.
    pub fn per_cpu(self) -> usize {
        self.trace + self.switches + 3 * self.page
    }

    /// The samples a second that one trace ring absorbs.
    pub fn max_cpu_rate(self) -> u32 {
        // The driver leaves the page before the tail unused.
        let records = (self.trace / 2 - self.page) / RECORD_BYTES;
        (records * 1000 / LATENESS.as_millis() as usize) as u32
    }

    fn min_trace(page: usize) -> usize {
        MIN_RING.max(4 * page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_for_384_cpus_fit_256_mib_with_every_page_size_and_budget() {
        for page in [4 * KIB, 16 * KIB, 64 * KIB] {
            for budget in [1, 200_000, u32::MAX] {
                let sizes = RingSizes::plan(384, page, budget);
                assert!(384 * sizes.per_cpu() <= 256 << 20, "{sizes:?}");
                assert!(sizes.max_cpu_rate() >= 20_000.min(budget), "{sizes:?}");
                for ring in [sizes.trace, sizes.switches] {
                    assert!(ring.is_power_of_two() && ring >= page, "{sizes:?}");
                }
            }
        }
    }

    #[test]
    fn rings_follow_the_cpu_count_and_the_budget() {
        let plan = |cpus, budget| RingSizes::plan(cpus, 4 * KIB, budget);
        let kib = |sizes: RingSizes| (sizes.trace / KIB, sizes.switches / KIB);
        assert_eq!(kib(plan(64, 200_000)), (1024, 512));
        assert_eq!(kib(plan(64, 20_000)), (128, 512));
        assert_eq!(kib(plan(384, 200_000)), (256, 256));
        assert_eq!(kib(plan(4096, 200_000)), (64, 64));
    }
}
