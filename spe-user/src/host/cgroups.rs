//! The cgroup hierarchy that names workloads. Ids are unique only within one hierarchy.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use strum::Display;

use super::{Paths, read};
use crate::model::CgroupId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum CgroupLayout {
    V2,
    V1,
    Hybrid,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cgroups {
    pub layout: CgroupLayout,
    /// The mount point of the hierarchy in use.
    pub root: PathBuf,
    /// Whether that is cgroup v1's `perf_event` hierarchy, and not the v2 one.
    pub is_v1: bool,
    /// Whether perf announces each new cgroup of it.
    pub is_announced: bool,
}

impl Paths {
    /// Finds v1's `perf_event` hierarchy, which container runtimes fill, or else the v2 one.
    pub fn cgroups(&self) -> Option<Cgroups> {
        let [v1, unified] = ["perf_event", "unified"].map(|name| self.cgroupfs.join(name));
        let is_v2 = |root: &Path| root.join("cgroup.controllers").exists();
        let (layout, root) = if is_v2(&self.cgroupfs) {
            (CgroupLayout::V2, self.cgroupfs.clone())
        } else if v1.join("tasks").exists() {
            let layout = if is_v2(&unified) { CgroupLayout::Hybrid } else { CgroupLayout::V1 };
            return Some(Cgroups { layout, root: v1, is_v1: true, is_announced: true });
        } else if is_v2(&unified) {
            (CgroupLayout::Hybrid, unified)
        } else {
            return None;
        };
        // On v2, perf's controller wakes up only once another one is enabled.
        let controllers = read::<String>(&root.join("cgroup.subtree_control")).unwrap_or_default();
        let is_announced = !controllers.is_empty() && !self.perf_event_is_on_v1();
        Some(Cgroups { layout, root, is_v1: false, is_announced })
    }

    fn perf_event_is_on_v1(&self) -> bool {
        let table = read::<String>(&self.procfs.join("cgroups")).unwrap_or_default();
        let row = table.lines().find_map(|row| row.strip_prefix("perf_event\t"));
        row.is_some_and(|row| !row.starts_with("0\t"))
    }
}

impl Cgroups {
    /// A container's own cgroupfs starts at the container, and would give wrong paths.
    pub fn starts_at_host_root(&self) -> bool {
        // Only v1's root has a release agent, and every v2 cgroup but the root has a type.
        let has = |file| self.root.join(file).exists();
        if self.is_v1 { has("release_agent") } else { !has("cgroup.type") }
    }

    pub fn id_of(&self, path: &[u8]) -> io::Result<CgroupId> {
        Ok(CgroupId(self.folder(path).metadata()?.ino()))
    }

    /// Visits every cgroup with its path, but for those that vanish or cannot be listed.
    pub fn walk(&self, mut visit: impl FnMut(CgroupId, &[u8])) {
        let mut pending = vec![b"/".to_vec()];
        while let Some(path) = pending.pop() {
            let folder = self.folder(&path);
            let Ok(metadata) = folder.metadata() else { continue };
            visit(CgroupId(metadata.ino()), &path);
            // Two links mean no children, which spares listing the many files of a leaf.
            if metadata.nlink() == 2 {
                continue;
            }
            let parent = path.strip_suffix(b"/").unwrap_or(&path);
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let children = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            pending.extend(children.map(|it| [parent, b"/", it.file_name().as_bytes()].concat()));
        }
    }

    fn folder(&self, path: &[u8]) -> PathBuf {
        self.root.join(OsStr::from_bytes(path.strip_prefix(b"/").unwrap_or(path)))
    }
}

#[cfg(test)]
mod tests {
    use super::CgroupLayout::{Hybrid, V1, V2};
    use crate::host::Fixture;

    #[test]
    fn each_layout_selects_one_hierarchy() {
        let v2 = ("cgroup/cgroup.controllers", "cpu");
        let enabled = ("cgroup/cgroup.subtree_control", "cpu");
        let v1 = ("cgroup/perf_event/tasks", "1");
        let unified = ("cgroup/unified/cgroup.controllers", "");
        let perf_on_v2 = ("proc/cgroups", "cpu\t0\t9\t1\nperf_event\t0\t9\t1");
        let perf_on_v1 = ("proc/cgroups", "cpu\t0\t9\t1\nperf_event\t3\t1\t1");
        for (files, layout, root, is_v1, is_announced) in [
            (&[v2, enabled, perf_on_v2][..], V2, "", false, true),
            (&[v2, enabled, perf_on_v1], V2, "", false, false),
            (&[v2], V2, "", false, false),
            (&[v1], V1, "perf_event", true, true),
            (&[v1, unified], Hybrid, "perf_event", true, true),
            (&[unified], Hybrid, "unified", false, false),
        ] {
            let host = Fixture::new(files);
            let root = host.paths.cgroupfs.join(root);
            let expected = super::Cgroups { layout, root, is_v1, is_announced };
            assert_eq!(host.paths.cgroups(), Some(expected));
        }
        assert_eq!(Fixture::new(&[("cgroup/cpu/tasks", "1")]).paths.cgroups(), None);
    }

    #[test]
    fn a_walk_gives_each_path_with_its_id() {
        let host = Fixture::new(&[("cgroup/cgroup.controllers", ""), ("cgroup/a/b c/tasks", "")]);
        let cgroups = host.paths.cgroups().unwrap();
        let mut paths = Vec::new();
        cgroups.walk(|id, path| {
            assert_eq!(cgroups.id_of(path).unwrap(), id);
            paths.push(String::from_utf8(path.into()).unwrap());
        });
        assert_eq!(paths, ["/", "/a", "/a/b c"]);
    }
}
