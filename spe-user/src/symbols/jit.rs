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
    /// The map as it was last seen. An address that it does not list is kept without a name.
    version: Option<FileId>,
    names: HashMap<u64, Option<Arc<str>>>,
}

impl Jit {
    const MAX_NAMES: usize = 4096;

    /// Opens the perf map of the process that knows itself as `own_pid`, or keeps the one it has.
    pub fn hold(&mut self, root: &Root, own_pid: Pid) {
        let path = format!("/tmp/perf-{own_pid}.map");
        self.map = root.open(path.as_ref()).ok().or(self.map.take());
    }

    /// Which of these addresses, in ascending order, are worth a search of the map as it now is.
    pub fn lacks(
        &mut self,
        mut pcs: Vec<u64>,
        root: &Root,
        own_pid: Pid,
    ) -> Result<Vec<u64>, Fault> {
        if self.names() > Self::MAX_NAMES {
            self.names.retain(|pc, _| pcs.binary_search(pc).is_ok());
        }
        pcs.retain(|&pc| self.name(pc).is_none());
        if !pcs.is_empty() {
            self.hold(root, own_pid);
            let version = FileId::of(self.map.as_ref().ok_or(Fault::Missing)?)?;
            if self.version.replace(version) != Some(version) {
                self.names.retain(|_, name| name.is_some());
            }
            pcs.retain(|pc| !self.names.contains_key(pc));
        }
        Ok(pcs)
    }

    /// Searches the map for what it [lacks](Self::lacks).
    pub fn learn(&mut self, pcs: &[u64]) -> Result<(), Fault> {
        let mut file = self.map.as_ref().ok_or(Fault::Missing)?;
        file.rewind()?;
        self.names.extend(pcs.iter().copied().zip(perf_map::find(BufReader::new(file), pcs)?));
        Ok(())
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
            let new = jit.lacks(pcs.to_vec(), &root, Pid(7)).unwrap();
            jit.learn(&new).unwrap();
            new
        };
        assert_eq!(learn("10 8 f\n", &[0x10, 0x20, 0x30]), [0x10, 0x20, 0x30]);
        assert!(learn("20 8 g\n", &[0x20]).is_empty());
        assert_eq!(learn("20 8 g\n", &[0x20, 0x24]), [0x24]);
        assert_eq!(learn("30 8 longer\n", &[0x10, 0x24, 0x30]), [0x30]);
        assert_eq!(
            [0x10, 0x20, 0x24, 0x30].map(|pc| jit.name(pc).is_some()),
            [true, false, true, true]
        );
    }
}
