//! Where debug information was looked for, and what lay there.
//!
//! Whoever reads that some is missing installs it, and asks again. Reading a binary anew costs too
//! much to do on the off chance, and checking these few paths does not.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::root::{FileId, Root};

#[derive(Default)]
pub struct Trail(RefCell<Vec<(PathBuf, Option<FileId>)>>);

impl Trail {
    const MAX_PATHS: usize = 16;
    /// The kernel opens no longer path, and a binary can name one of any length.
    const MAX_PATH_BYTES: usize = 4096;

    /// Call it before the file is read, so that a write which comes meanwhile is news.
    pub fn note(&self, root: &Root, path: &Path) {
        let mut seen = self.0.borrow_mut();
        if seen.len() < Self::MAX_PATHS
            && path.as_os_str().len() < Self::MAX_PATH_BYTES
            && seen.iter().all(|(known, _)| known != path)
        {
            seen.push((path.into(), root.identify(path)));
        }
    }

    /// Keeps what `search` notes only if it fails.
    pub fn of_failure<T, E>(&self, search: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let before = self.0.borrow().len();
        search().inspect(|_| self.0.borrow_mut().truncate(before))
    }

    /// Whether a file has come or changed. One that has gone is no news: its names still hold.
    pub fn has_news(&self, root: &Root) -> bool {
        let is_new =
            |(path, then): &(PathBuf, _)| root.identify(path).is_some_and(|now| Some(now) != *then);
        self.0.borrow().iter().any(is_new)
    }
}
