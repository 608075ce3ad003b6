//! What a cgroup's path says about its container.

use crate::model::escape;

const ID_LEN: usize = 64;

/// What runtimes put before a container's id. The monitors' `crio-conmon-` and `libpod-conmon-`
/// are absent: they are not the workload.
const PREFIXES: [&str; 8] = [
    "",
    "cri-containerd-",
    "crio-",
    "docker-",
    "isulad-",
    "libpod-",
    "libpod-payload-",
    "nerdctl-",
];

/// A cgroup, or the innermost container that it lies in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    path: Box<str>,
    /// Where the container's id begins in `path`.
    id_at: Option<usize>,
}

impl Place {
    /// Takes any bytes, and reads nothing else.
    pub fn parse(path: &[u8]) -> Self {
        // The leading slash also keeps any path apart from `unknown` and `other`.
        let mut path = format!("/{}", escape(path).trim_matches('/'));
        let mut end = path.len();
        let container = path.rsplit('/').find_map(|name| {
            let (start, name_end) = (end - name.len(), end);
            end = start.saturating_sub(1);
            Some((start + id_offset(name)?, name_end))
        });
        path.truncate(container.map_or(path.len(), |(_, end)| end));
        Self { path: path.into(), id_at: container.map(|(id_at, _)| id_at) }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn container_id(&self) -> Option<&str> {
        self.id_at.map(|at| &self.path[at..at + ID_LEN])
    }

    /// Whether this is a container that the kubelet may give a name.
    pub fn in_pod(&self) -> bool {
        self.id_at.is_some() && self.path.contains("kubepods")
    }
}

/// Where a container's id lies in the name of its cgroup.
fn id_offset(name: &str) -> Option<usize> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (prefix, id) = name.split_at_checked(name.len().checked_sub(ID_LEN)?)?;
    // Under the cgroupfs driver, systemd's `SLICE:RUNTIME:ID` stays as it was typed.
    let is_runtime =
        PREFIXES.contains(&prefix) || (prefix.ends_with(':') && !prefix.contains("conmon"));
    (is_runtime && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(prefix.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn expand(path: &str) -> String {
        path.replace("ID", &"0123abcd".repeat(8)).replace("OUTER", &"f".repeat(64))
    }

    #[test]
    fn only_a_container_under_kubepods_waits_for_a_name() {
        for (path, in_pod) in [
            ("/kubepods/pod1-2/ID", true),
            ("/kubepods.slice/kubepods-pod1_2.slice/crio-ID.scope/container", true),
            ("/system.slice/containerd.service/kubepods-pod1_2.slice:cri-containerd:ID", true),
            ("/docker/OUTER/kubelet.slice/kubelet-kubepods.slice/cri-containerd-ID.scope", true),
            ("/docker/OUTER/kubelet.slice/kubelet-kubepods.slice", false),
            ("/kubepods/pod1-2", false),
            ("/isulad/ID", false),
        ] {
            assert_eq!(Place::parse(expand(path).as_bytes()).in_pod(), in_pod, "{path}");
        }
    }

    #[test]
    fn other_cgroups_keep_their_path() {
        for path in
            ["/", "/system.slice/a.service/b", "/kubepods/pod1/crio-conmon-ID.scope", "/x/ID0"]
        {
            let place = Place::parse(expand(path).as_bytes());
            assert_eq!((place.path(), place.container_id()), (&*expand(path), None));
        }
        assert_eq!(Place::parse(b"other").path(), "/other");
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn any_path_is_rolled_up_to_a_printable_ancestor(
            parts in prop::collection::vec(prop_oneof![
                Just(b"/".to_vec()),
                Just(b".scope".to_vec()),
                Just(expand("crio-ID").into_bytes()),
                prop::collection::vec(any::<u8>(), 0..70),
            ], 0..8),
        ) {
            let path = parts.concat();
            let place = Place::parse(&path);
            prop_assert!(escape(&path).trim_start_matches('/').starts_with(&place.path()[1..]));
            prop_assert!(!place.path().contains(char::is_control));
            let is_id = |id: &str| id.len() == ID_LEN && id.chars().all(|c| c.is_ascii_hexdigit());
            prop_assert!(place.container_id().is_none_or(is_id));
        }

        #[test]
        fn the_innermost_container_is_found_whatever_lies_around_it(
            above in prop::collection::vec(any::<u8>(), 0..100),
            is_nested: bool,
            prefix in prop::sample::select(&PREFIXES[..]),
            id in "[0-9a-f]{64}",
            suffix in prop::sample::select(&["", ".scope"][..]),
            // Too short to hold another id.
            below in prop::collection::vec(any::<u8>(), 0..20),
        ) {
            let outer = expand(if is_nested { "/docker/OUTER/" } else { "/a" });
            let own = format!("/{prefix}{id}{suffix}");
            let container = [outer.as_bytes(), &above, own.as_bytes()].concat();
            let place = Place::parse(&[&container, &b"/"[..], &below].concat());
            prop_assert_eq!(place.container_id(), Some(&*id));
            prop_assert_eq!(place.path(), escape(&container));
        }
    }
}
