//! From a cgroup's path to the labels of its workload.

mod links;
mod place;

pub use links::Links;
pub use place::Place;

use std::path::PathBuf;

use crate::model::Workload;

/// Which namespaces get series of their own.
#[derive(Clone, Debug, Default)]
pub struct Namespaces {
    /// If any are listed, all else is left out, host services too.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

impl Namespaces {
    pub fn admit(&self, workload: &Workload) -> bool {
        (self.include.is_empty() || self.include.contains(&workload.namespace))
            && !self.exclude.contains(&workload.namespace)
    }
}

/// Names containers by the kubelet's log links.
pub struct Names {
    /// Where the links are read from, unless they were given.
    directory: Option<PathBuf>,
    links: Links,
    fresh: bool,
    warned: bool,
}

impl Names {
    pub fn in_directory(directory: PathBuf) -> Self {
        Self { directory: Some(directory), ..Self::fixed(Links::default()) }
    }

    pub fn fixed(links: Links) -> Self {
        Self { directory: None, links, fresh: false, warned: false }
    }

    /// Lets the next lookup that fails read the directory again. However many containers are
    /// waiting for a name, that makes one scan.
    pub fn expire(&mut self) {
        self.fresh = false;
    }

    /// The workload at `place`, if it is a container with a link.
    pub fn lookup(&mut self, place: &Place) -> Option<Workload> {
        let id = place.container_id()?;
        if let Some(directory) = &self.directory
            && !self.fresh
            && self.links.find(id).is_none()
        {
            self.fresh = true;
            match Links::read(directory) {
                Ok(links) => self.links = links,
                Err(error) if place.in_pod() && !std::mem::replace(&mut self.warned, true) => {
                    let directory = directory.display();
                    tracing::warn!(%directory, %error, "pods stay unnamed: see --path.container-logs");
                }
                Err(_) => {}
            }
        }
        self.links.find(id).map(|named| Workload { cgroup: place.path().into(), ..named.clone() })
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn a_late_link_is_found_with_one_scan_for_each_expiry() {
        let folder = tempfile::tempdir().unwrap();
        let (directory, id) = (folder.path().join("containers"), "ab".repeat(32));
        let place = Place::parse(format!("/kubepods/pod1/{id}").as_bytes());
        let mut names = Names::in_directory(directory.clone());
        assert_eq!(names.lookup(&place), None);

        fs::create_dir(&directory).unwrap();
        File::create(directory.join(format!("web_shop_api-{id}.log"))).unwrap();
        assert_eq!(names.lookup(&place), None);
        names.expire();
        assert_eq!(names.lookup(&place).unwrap().pod, "web");

        // A scan that fails forgets nothing.
        fs::remove_dir_all(&directory).unwrap();
        names.expire();
        assert_eq!(names.lookup(&Place::parse("cd".repeat(32).as_bytes())), None);
        assert_eq!(names.lookup(&place).unwrap().cgroup, place.path());
    }
}
