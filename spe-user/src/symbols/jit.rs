//! The names of one process's JIT code.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::sync::Arc;

use crate::model::Pid;

use super::root::{FileId, Root};
use super::{Fault, perf_map};

#[derive(Default)]
pub struct Jit {
    map: Option<File>,
    /// The map as it was when it was last searched. An address that it did not list has no name.
    searched: Option<FileId>,
    names: HashMap<u64, Option<Arc<str>>>,
}

impl Jit {
    const MAX_NAMES: usize = 4096;

    /// Opens the perf map of the process that knows itself as `own_pid`, or keeps the one it has.
    pub fn hold(&mut self, root: &Root, own_pid: Pid) {
        let path = format!("/tmp/perf-{own_pid}.map");
        self.map = root.open(path.as_ref()).ok().or(self.map.take());
    }

    /// Looks for whichever of these addresses, in ascending order, have no name yet.
    pub fn learn(&mut self, mut pcs: Vec<u64>, root: &Root, own_pid: Pid) -> Result<(), Fault> {
        if self.names() > Self::MAX_NAMES {
            self.forget();
        }
        pcs.retain(|&pc| self.name(pc).is_none());
        if pcs.is_empty() {
            return Ok(());
        }
        self.hold(root, own_pid);
        let mut file = self.map.as_ref().ok_or(Fault::Missing)?;
        let version = FileId::of(file)?;
        if self.searched.replace(version) != Some(version) {
            self.names.retain(|_, name| name.is_some());
        }
        if pcs.iter().any(|&pc| !self.has_looked_for(pc)) {
            file.rewind()?;
            self.names.extend(pcs.iter().copied().zip(perf_map::find(BufReader::new(file), &pcs)?));
        }
        pcs.iter().all(|&pc| self.name(pc).is_some()).then_some(()).ok_or(Fault::Unlisted)
    }

    pub fn has_looked_for(&self, pc: u64) -> bool {
        self.names.contains_key(&pc)
    }

    pub fn names(&self) -> usize {
        self.names.len()
    }

    pub fn forget(&mut self) {
        self.names = HashMap::new();
    }

    pub fn name(&self, pc: u64) -> Option<Arc<str>> {
        self.names.get(&pc)?.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_map_is_searched_again_only_for_a_new_address_or_once_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        let (root, mut jit) = (Root::new(folder.path()).unwrap(), Jit::default());
        // Maps of one length pass for the same.
        let mut learn = |map: &str, pcs: &[u64]| {
            let path = folder.path().join("tmp/perf-7.map");
            fs::write(&path, map).unwrap();
            File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            jit.learn(pcs.to_vec(), &root, Pid(7))
        };
        assert_eq!(learn("10 8 f\n", &[0x10, 0x20, 0x30]), Err(Fault::Unlisted));
        assert_eq!(learn("20 8 g\n", &[0x20]), Err(Fault::Unlisted));
        assert_eq!(learn("20 8 g\n", &[0x20, 0x24]), Ok(()));
        assert_eq!(learn("30 8 longer\n", &[0x10, 0x20, 0x30]), Ok(()));
    }
}
