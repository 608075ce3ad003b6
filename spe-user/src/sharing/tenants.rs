//! The cgroups that use a line, and that none of its parties stands for.

use crate::model::CgroupId;

use super::line::push;

/// In order of their ids, each with whether it was seen in this epoch.
#[derive(Clone, Debug, Default)]
pub struct Tenants(pub Vec<(CgroupId, bool)>);

impl Tenants {
    const LIMIT: usize = 1024;

    /// Adds what it allocates to `bytes`.
    pub fn note(&mut self, cgroup: Option<CgroupId>, bytes: &mut usize) {
        let Some(cgroup) = cgroup else { return };
        match self.0.binary_search_by_key(&cgroup, |&(id, _)| id) {
            Ok(index) => self.0[index].1 = true,
            // Stand-ins have the highest ids, and so are the first to give way.
            Err(index) if index < Self::LIMIT => {
                self.0.truncate(Self::LIMIT - 1);
                *bytes += push(&mut self.0, (cgroup, true));
                self.0[index..].rotate_right(1);
            }
            Err(_) => {}
        }
    }

    pub fn age(&mut self) {
        self.0.retain_mut(|(_, is_recent)| std::mem::take(is_recent));
    }

    pub fn iter(&self) -> impl Iterator<Item = CgroupId> {
        self.0.iter().map(|&(id, _)| id)
    }
}
