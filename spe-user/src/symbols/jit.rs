//! The names of one process's JIT code.

use std::collections::HashMap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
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
    /// What its last line covers, if that has no end yet. The name there may be half written.
    unfinished: Range<u64>,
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
    /// With those bytes.
    fn of(map: &File, len: u64) -> io::Result<(Self, Vec<u8>)> {
        let mut bytes = vec![0; (len - Self::start(len)) as usize];
        map.read_exact_at(&mut bytes, Self::start(len))?;
        Ok((Self { len, hash: FixedState::default().hash_one(&bytes) }, bytes))
    }

    fn is_in(self, map: &File) -> bool {
        Self::of(map, self.len).is_ok_and(|(it, _)| it == self)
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
        pcs.retain(|&pc| self.name(pc).is_none() || self.unfinished.contains(&pc));
        if !pcs.is_empty() {
            self.hold(root, own_pid);
            self.catch_up(&pcs)?;
            pcs.retain(|pc| !self.names.contains_key(pc));
        }
        Ok(pcs)
    }

    /// If the map has changed, forgets what it did not list in full. If it has only grown, those of
    /// them that are `wanted` are sought in the new part.
    fn catch_up(&mut self, wanted: &[u64]) -> Result<(), Fault> {
        let map = self.map.as_ref().ok_or(Fault::Missing)?;
        let id = FileId::of(map)?;
        if self.version.is_some_and(|(known, _)| known == id) {
            return Ok(());
        }
        let (now, end) = Ending::of(map, id.size())?;
        let has_grown = |&(known, then): &(FileId, Ending)| {
            known.has_inode_of(id) && then.len < now.len && then.is_in(map)
        };
        let before = self.version.replace((id, now)).filter(has_grown);
        let pcs: Vec<_> = wanted.iter().copied().filter(|pc| self.names.contains_key(pc)).collect();
        self.names.retain(|pc, name| name.is_some() && !self.unfinished.contains(pc));
        let last_line = end.rsplit(|&byte| byte == b'\n').next();
        self.unfinished = last_line.and_then(perf_map::entry).map_or(0..0, |(code, _)| code);
        match before {
            Some((_, then)) if !pcs.is_empty() => self.search(&pcs, Ending::start(then.len)),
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
        let end = self.version.map_or(u64::MAX, |(_, ending)| ending.len).min(perf_map::MAX_BYTES);
        let mut lines = BufReader::new(file.take(end.saturating_sub(from)));
        if from > 0 {
            lines.skip_until(b'\n')?;
        }
        self.names.extend(pcs.iter().copied().zip(perf_map::find(lines, pcs)?));
        // It may have been cut short meanwhile, to be written anew.
        self.version.take_if(|(_, ending)| !ending.is_in(file));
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
    use std::path::PathBuf;
    use std::time::{Duration, SystemTime};

    use super::*;

    struct Runtime {
        jit: Jit,
        root: Root,
        map: PathBuf,
        _folder: tempfile::TempDir,
    }

    impl Runtime {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join("tmp")).unwrap();
            let (root, map) =
                (Root::new(folder.path()).unwrap(), folder.path().join("tmp/perf-7.map"));
            Self { jit: Jit::default(), root, map, _folder: folder }
        }

        fn write(&self, map: &str, second: u64) {
            fs::write(&self.map, map).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            File::open(&self.map).unwrap().set_modified(time).unwrap();
        }

        fn lacks(&mut self, pcs: &[u64]) -> Vec<u64> {
            self.jit.lacks(pcs.to_vec(), &self.root, Pid(7)).unwrap()
        }

        /// Returns the addresses that took a whole search.
        fn learn(&mut self, pcs: &[u64]) -> Vec<u64> {
            let new = self.lacks(pcs);
            if !new.is_empty() {
                self.jit.learn(&new).unwrap();
            }
            new
        }
    }

    #[test]
    fn a_map_is_searched_again_only_for_a_new_address_or_once_it_has_changed() {
        let mut runtime = Runtime::new();
        // Maps of one length pass for the same.
        let mut learn = |map: &str, pcs: &[u64]| {
            runtime.write(map, 0);
            runtime.learn(pcs)
        };
        assert_eq!(learn("10 8 f\n", &[0x10, 0x20, 0x30]), [0x10, 0x20, 0x30]);
        assert!(learn("20 8 g\n", &[0x20]).is_empty());
        assert_eq!(learn("20 8 g\n", &[0x20, 0x24]), [0x24]);
        assert_eq!(learn("30 8 longer\n", &[0x10, 0x24, 0x30]), [0x30]);
        let named = [0x10, 0x20, 0x24, 0x30].map(|pc| runtime.jit.name(pc).is_some());
        assert_eq!(named, [true, false, true, true]);
    }

    #[test]
    fn a_map_that_grows_is_searched_only_where_it_has_grown() {
        const PCS: [u64; 3] = [0x10, 0x20, 0x30];
        let (mut runtime, mut seconds) = (Runtime::new(), 0..);
        let mut learn = |map: &str| {
            runtime.write(map, seconds.next().unwrap());
            (runtime.learn(&PCS).len(), PCS.map(|pc| runtime.jit.name(pc).is_some()))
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
        let as_long = anew.replacen("f0030", "00030", 1);
        assert_eq!(learn(&as_long), (1, [true; 3]));
    }

    #[test]
    fn a_map_that_is_replaced_or_cut_short_is_searched_again_though_it_ends_as_it_did() {
        for is_replaced in [true, false] {
            let (mut runtime, rest) = (Runtime::new(), "90 8 a\n".repeat(1000));
            runtime.write(&format!("10 8 f\n{rest}"), 0);
            assert_eq!(runtime.lacks(&[0x20]), [0x20]);
            match is_replaced {
                true => fs::remove_file(&runtime.map).unwrap(),
                false => runtime.write("", 1),
            }
            runtime.jit.learn(&[0x20]).unwrap();
            runtime.write(&format!("20 8 g\n{rest}\n"), 2);
            assert_eq!(runtime.lacks(&[0x20]), [0x20]);
        }
    }

    #[test]
    fn a_map_that_changes_under_one_search_is_read_whole_by_the_next() {
        let mut runtime = Runtime::new();
        runtime.write("10 8 f\n", 0);
        assert_eq!(runtime.lacks(&[0x10, 0x20]), [0x10, 0x20]);
        runtime.write("10 8 g\n20 8 h\n", 1);
        runtime.jit.learn(&[0x10]).unwrap();
        runtime.jit.learn(&[0x20]).unwrap();
        assert_eq!(runtime.jit.name(0x20).as_deref(), Some("h"));
    }

    #[test]
    fn a_name_that_was_half_written_is_completed() {
        for before in [String::new(), "90 8 a\n".repeat(1000)] {
            let mut runtime = Runtime::new();
            for (second, name) in (0..).zip(["Cart", "Cart.a", "Cart.add\n"]) {
                runtime.write(&format!("{before}10 8 {name}"), second);
                assert_eq!(runtime.learn(&[0x14]).len(), usize::from(second == 0));
                assert_eq!(runtime.jit.name(0x14).as_deref(), Some(name.trim()));
            }

            // One that is begun between the look at the map and its search waits for the next look.
            assert_eq!(runtime.lacks(&[0x20]), [0x20]);
            runtime.write(&format!("{before}10 8 Cart.add\n20 8 Cart"), 3);
            runtime.jit.learn(&[0x20]).unwrap();
            runtime.write(&format!("{before}10 8 Cart.add\n20 8 Cart.pay\n"), 4);
            runtime.learn(&[0x20]);
            assert_eq!(runtime.jit.name(0x20).as_deref(), Some("Cart.pay"));
        }
    }

    #[test]
    fn an_address_that_nobody_asks_for_is_not_named_ahead_of_time() {
        let mut runtime = Runtime::new();
        runtime.write("", 0);
        runtime.learn(&[0x10, 0x20]);
        runtime.write("20 8 first\n", 1);
        runtime.learn(&[0x10]);
        runtime.write("20 8 first\n20 8 second\n", 2);
        runtime.learn(&[0x20]);
        assert_eq!(runtime.jit.name(0x20).as_deref(), Some("second"));
    }
}
