//! The names of one process's JIT code.

use std::collections::HashMap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use foldhash::quality::FixedState;

use crate::model::Pid;

use super::root::{FileId, Root};
use super::{Fault, perf_map, text};

#[derive(Default)]
pub struct Jit {
    map: Option<File>,
    /// The map as it was last seen. An address that it does not list is kept without a name.
    version: Option<(FileId, Ending)>,
    names: HashMap<u64, Option<Arc<str>>>,
}

/// Tells a map that has been added to, as most are, from one that has been written anew.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Ending {
    len: u64,
    /// Of the bytes from [`Ending::start`] on.
    hash: u64,
}

impl Ending {
    fn of(map: &File, len: u64) -> io::Result<Self> {
        let mut bytes = vec![0; (len - Self::start(len)) as usize];
        map.read_exact_at(&mut bytes, Self::start(len))?;
        Ok(Self { len, hash: FixedState::default().hash_one(bytes) })
    }

    /// Before the last line, which may be half written.
    fn start(len: u64) -> u64 {
        len.saturating_sub(text::MAX_LINE + 1)
    }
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
            self.catch_up()?;
            pcs.retain(|pc| !self.names.contains_key(pc));
        }
        Ok(pcs)
    }

    /// Seeks the addresses that have no name in what has been added to the map. If it has changed
    /// otherwise, they are forgotten.
    fn catch_up(&mut self) -> Result<(), Fault> {
        let map = self.map.as_ref().ok_or(Fault::Missing)?;
        let id = FileId::of(map)?;
        if self.version.is_some_and(|(known, _)| known == id) {
            return Ok(());
        }
        let now = Ending::of(map, map.metadata()?.len())?;
        let is_kept = |then: &Ending| {
            then.len < now.len && Ending::of(map, then.len).is_ok_and(|it| it == *then)
        };
        let kept = self.version.replace((id, now)).map(|(_, then)| then).filter(is_kept);
        let nameless = self.names.extract_if(|_, name| name.is_none());
        let mut pcs: Vec<_> = nameless.map(|(pc, _)| pc).collect();
        pcs.sort_unstable();
        match kept {
            Some(then) if !pcs.is_empty() => self.search(&pcs, Ending::start(then.len)),
            _ => Ok(()),
        }
    }

    /// Searches the map for what it [lacks](Self::lacks).
    pub fn learn(&mut self, pcs: &[u64]) -> Result<(), Fault> {
        self.search(pcs, 0)
    }

    fn search(&mut self, pcs: &[u64], from: u64) -> Result<(), Fault> {
        let mut file = self.map.as_ref().ok_or(Fault::Missing)?;
        file.seek(SeekFrom::Start(from))?;
        let mut lines = BufReader::new(file.take(perf_map::MAX_BYTES.saturating_sub(from)));
        if from > 0 {
            lines.skip_until(b'\n')?;
        }
        self.names.extend(pcs.iter().copied().zip(perf_map::find(lines, pcs)?));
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
    use std::time::{Duration, SystemTime};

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

    #[test]
    fn a_map_that_grows_is_searched_only_where_it_has_grown() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        let (root, mut jit) = (Root::new(folder.path()).unwrap(), Jit::default());
        let mut written = SystemTime::UNIX_EPOCH;
        let mut learn = |map: &str| {
            let path = folder.path().join("tmp/perf-7.map");
            fs::write(&path, map).unwrap();
            written += Duration::from_secs(1);
            File::open(path).unwrap().set_modified(written).unwrap();
            let new = jit.lacks(vec![0x10, 0x20, 0x30], &root, Pid(7)).unwrap();
            if !new.is_empty() {
                jit.learn(&new).unwrap();
            }
            (new.len(), [0x10, 0x20, 0x30].map(|pc| jit.name(pc).is_some()))
        };
        // Read from its second byte, each of these lines would name 0x30.
        let mut map = "f0030 8 a\n".repeat(1000);
        assert_eq!(learn(&map), (3, [false; 3]));
        for _ in 0..10 {
            map += "\n";
            assert_eq!(learn(&map), (0, [false; 3]));
        }
        assert_eq!(learn(&format!("{map}10 ")), (0, [false; 3]));
        map += "10 8 was half written\n";
        assert_eq!(learn(&map), (0, [true, false, false]));

        let unread = map.replacen("f0030", "00020", 1) + "\n";
        assert_eq!(learn(&unread), (0, [true, false, false]));
        let anew = format!("20 8 written anew\n{unread}");
        assert_eq!(learn(&anew), (2, [true, true, false]));
        assert_eq!(
            learn(&anew.replacen("f0030", "00030", 1)),
            (1, [true; 3]),
            "of the same length"
        );
    }
}
