//! What a report is asked for.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::model::Workload;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// How many containers, sites and lines to list. Zero lists all.
    pub top: usize,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    /// Matches this cgroup and those below it.
    pub cgroup: Option<String>,
    /// Asks for the findings of this much of the past, in place of the present evidence.
    #[serde(deserialize_with = "age_unless_blank")]
    pub since: Option<Age>,
}

impl Default for Query {
    fn default() -> Self {
        Self { top: Self::DEFAULT_TOP, namespace: None, pod: None, cgroup: None, since: None }
    }
}

impl Query {
    pub const DEFAULT_TOP: usize = 20;

    /// An empty filter is no filter: that is what a form sends, and an alert with no such label.
    pub fn matches(&self, workload: &Workload) -> bool {
        fn given(filter: &Option<String>) -> Option<&str> {
            filter.as_deref().map(str::trim).filter(|filter| !filter.is_empty())
        }
        let within = |parent: &str| {
            let (parent, path) =
                (parent.trim_matches('/'), workload.cgroup.trim_start_matches('/'));
            let rest = path.strip_prefix(parent);
            parent.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        given(&self.namespace).is_none_or(|namespace| namespace == workload.namespace)
            && given(&self.pod).is_none_or(|pod| pod == workload.pod)
            && given(&self.cgroup).is_none_or(within)
    }

    pub fn limit(&self) -> usize {
        if self.top == 0 { usize::MAX } else { self.top }
    }
}

/// A duration as people type it: `90s`, `10m`, `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct Age(pub Duration);

impl FromStr for Age {
    type Err = humantime::DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_duration(text).map(Self)
    }
}

fn age_unless_blank<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Age>, D::Error> {
    let text = Option::<String>::deserialize(from)?.filter(|text| !text.trim().is_empty());
    text.map(|text| text.parse().map_err(serde::de::Error::custom)).transpose()
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        age.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_filter_takes_whole_path_components() {
        let workload = Workload { cgroup: "/kubepods/pod1/abc".into(), ..Workload::default() };
        let matches = |cgroup: &str| {
            Query { cgroup: Some(cgroup.into()), ..<_>::default() }.matches(&workload)
        };
        for cgroup in ["", "/", "/kubepods", "kubepods/pod1/", "/kubepods/pod1/abc"] {
            assert!(matches(cgroup), "{cgroup}");
        }
        for cgroup in ["/kube", "/kubepods/pod", "/pod1", "/kubepods/pod1/abc/d"] {
            assert!(!matches(cgroup), "{cgroup}");
        }
    }
}
