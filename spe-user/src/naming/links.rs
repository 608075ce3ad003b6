//! The kubelet's log links, named `POD_NAMESPACE_CONTAINER-ID.log`. Only their names are read.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use crate::model::{Workload, escape};

/// A node runs some hundreds of containers. Those of any further links stay unnamed.
const MAX_LINKS: usize = 65_536;

/// A link's name is cut at 255 bytes, which shortens the id. Fewer digits than this could be
/// another container's.
const MIN_ID_LEN: usize = 8;

/// Pods by the ids of their containers, or by as much of an id as its link kept.
#[derive(Debug, Default)]
pub struct Links(BTreeMap<String, Workload>);

impl Links {
    pub fn read(directory: &Path) -> io::Result<Self> {
        let entries = fs::read_dir(directory)?.take(MAX_LINKS);
        entries.map(|entry| Ok(escape(entry?.file_name().as_bytes()))).collect()
    }

    pub fn find(&self, id: &str) -> Option<&Workload> {
        let (prefix, workload) =
            self.0.range::<str, _>((Bound::Unbounded, Bound::Included(id))).next_back()?;
        id.starts_with(prefix).then_some(workload)
    }
}

impl FromIterator<String> for Links {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        Self(names.into_iter().filter_map(|name| parse(&name)).collect())
    }
}

/// Kubernetes names may hold `-`, but never `_`.
fn parse(name: &str) -> Option<(String, Workload)> {
    let (names, id) = name.strip_suffix(".log")?.rsplit_once('-')?;
    let (pod, rest) = names.split_once('_')?;
    let (namespace, container) = rest.split_once('_')?;
    let workload = Workload {
        cgroup: String::new(),
        namespace: namespace.into(),
        pod: pod.into(),
        container: container.into(),
    };
    let is_id = id.len() >= MIN_ID_LEN && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| (id.into(), workload))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_names_its_container_even_when_cut_short() {
        let (whole, cut) = ("ab".repeat(32), "cd".repeat(32));
        let directory = tempfile::tempdir().unwrap();
        let long_pod = "p".repeat(220);
        for name in [
            format!("web-1.a_kube-system_side-car-{whole}.log"),
            format!("{}.log", &format!("{long_pod}_ns_main-{cut}")[..251]),
            "stray-file.log".into(),
            "a_b_c-e.log".into(),
        ] {
            std::os::unix::fs::symlink("/nowhere", directory.path().join(name)).unwrap();
        }
        let links = Links::read(directory.path()).unwrap();
        let names = |id: &str| links.find(id).map(|w| [&*w.namespace, &*w.pod, &*w.container]);
        assert_eq!(names(&whole), Some(["kube-system", "web-1.a", "side-car"]));
        assert_eq!(names(&cut), Some(["ns", &long_pod, "main"]));
        assert_eq!(names(&"ef".repeat(32)), None);
    }
}
