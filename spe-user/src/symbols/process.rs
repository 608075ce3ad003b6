//! One process's code: what is mapped where, and how to open it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{BuildId, Mapping, Pid};
use crate::sharing::Address;

use super::jit::Jit;
use super::root::{self, FileId, Root};
use super::{Fault, text};

/// An executable mapping of a file. JIT code lies in none.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: Arc<Path>,
    pub build_id: Option<BuildId>,
}

impl Region {
    pub fn offset_of(&self, va: u64) -> u64 {
        self.offset.wrapping_add(va.wrapping_sub(self.start))
    }

    fn part(&self, start: u64, end: u64) -> Self {
        Self { start, end, offset: self.offset_of(start), ..self.clone() }
    }
}

fn file_path(name: &[u8]) -> Option<Arc<Path>> {
    const ANONYMOUS: [&[u8]; 5] =
        [b"//anon", b"/memfd:", b"/dev/zero", b"/anon_hugepage", b"/tmp/perf-"];
    let is_file = name.starts_with(b"/") && !ANONYMOUS.iter().any(|start| name.starts_with(start));
    is_file.then(|| Path::new(OsStr::from_bytes(name)).into())
}

pub type Processes = HashMap<Pid, Process>;

pub struct Process {
    /// By start address. A child shares its parent's until either changes them.
    pub regions: Arc<BTreeMap<u64, Region>>,
    /// Where a live process has code that lies in no file.
    anonymous: Vec<Range<u64>>,
    library_kib: Option<u32>,
    pub root: Arc<Root>,
    /// Its folder in procfs, if it is live.
    folder: Option<PathBuf>,
    /// Its pid as it knows it, which names its perf map.
    own_pid: Pid,
    /// What came of opening each region's file, by start address.
    pub images: HashMap<u64, Result<FileId, Fault>>,
    pub jit: Jit,
}

impl Process {
    pub const MAX_REGIONS: usize = 4096;

    pub fn recorded(pid: Pid, root: Arc<Root>) -> Self {
        let (regions, anonymous, library_kib, folder, images, jit) = Default::default();
        Self { regions, anonymous, library_kib, root, folder, own_pid: pid, images, jit }
    }

    pub fn live(pid: Pid, procfs: &Path) -> Result<Self, Fault> {
        let folder = procfs.join(pid.to_string());
        let mut process = Self::recorded(pid, Root::new(&folder.join("root"))?.into());
        // This comes first, so that a library which is loaded meanwhile shows as a change.
        let Status { own_pid, library_kib } = Status::of(&folder)?;
        (process.own_pid, process.library_kib) = (own_pid.unwrap_or(pid), library_kib);
        // A zombie still has its folder.
        let mut is_alive = false;
        for_each_line(&folder.join("maps"), |line| {
            is_alive = true;
            match parse_maps_line(line) {
                Some((Range { start, end }, offset, Some(path))) => {
                    process.insert(Region { start, end, offset, path, build_id: None });
                }
                Some((range, _, None)) if process.anonymous.len() < Self::MAX_REGIONS => {
                    process.anonymous.push(range);
                }
                _ => {}
            }
        })?;
        process.folder = Some(folder);
        if is_alive { Ok(process) } else { Err(Fault::Missing) }
    }

    /// Takes a newer reading of the same pid, and keeps what it holds of unchanged regions.
    pub fn update(&mut self, mut newer: Self) {
        let unchanged = |start: &u64| self.regions.get(start) == newer.regions.get(start);
        newer.images =
            self.images.drain().filter(|(start, id)| id.is_ok() && unchanged(start)).collect();
        if self.regions.keys().next().is_some_and(unchanged) {
            newer.jit = std::mem::take(&mut self.jit);
        }
        *self = newer;
    }

    /// Takes in a recorded mapping. A recording does not tell what was unmapped.
    pub fn map(&mut self, Mapping { start, len, offset, path, build_id, .. }: Mapping) {
        let (end, path) = (start.saturating_add(len), file_path(path.as_os_str().as_bytes()));
        let is_around = |old: &Region| end <= old.end && len < old.end - old.start;
        // `mprotect` tells of only the pages that it changes, which hold what they held before.
        if self
            .region_of_code(start)
            .is_some_and(|old| Some(&old.path) == path.as_ref() && is_around(old))
        {
            return;
        }
        while let Some(old) = self.take_overlapping(start, end) {
            // A program may move some of its code to anonymous huge pages. A file that another one
            // overlaps was unloaded, and the rest of it would hide the new one's variables.
            if path.is_none() {
                self.insert(old.part(old.start, start));
                self.insert(old.part(end, old.end));
            }
        }
        if let Some(path) = path {
            self.insert(Region { start, end, offset, path, build_id });
        }
    }

    fn take_overlapping(&mut self, start: u64, end: u64) -> Option<Region> {
        let (&key, _) = self.regions.range(..end).next_back().filter(|(_, old)| old.end > start)?;
        Arc::make_mut(&mut self.regions).remove(&key)
    }

    fn insert(&mut self, region: Region) {
        if region.start < region.end && !self.is_full() {
            self.images.remove(&region.start);
            Arc::make_mut(&mut self.regions).insert(region.start, region);
        }
    }

    pub fn is_full(&self) -> bool {
        self.regions.len() >= Self::MAX_REGIONS
    }

    pub fn mappings(&self) -> usize {
        self.regions.len() + self.anonymous.len()
    }

    pub fn is_anonymous_code(&self, pc: u64) -> bool {
        self.anonymous.iter().any(|range| range.contains(&pc))
    }

    /// Whether a live process's libraries still add up to the same size.
    pub fn has_as_much_code(&self) -> bool {
        let status = self.folder.as_deref().and_then(|folder| Status::of(folder).ok());
        status.is_some_and(|status| status.library_kib == self.library_kib)
    }

    /// A link in `map_files` can be read without the capability that it takes to follow one.
    pub fn still_maps(&self, region: &Region) -> bool {
        let target = self.link_to(region).and_then(|link| link.read_link().ok());
        target.is_some_and(|target| target == *region.path)
    }

    fn link_to(&self, Region { start, end, .. }: &Region) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("map_files/{start:x}-{end:x}")))
    }

    pub fn region_of_code(&self, pc: u64) -> Option<&Region> {
        self.regions.range(..=pc).next_back().map(|(_, region)| region).filter(|r| pc < r.end)
    }

    /// Splits `code`, which is in ascending order, into stretches that lie in one region or in none.
    pub fn stretches<'a>(&self, mut code: &'a [Address]) -> Vec<(Option<Region>, &'a [Address])> {
        let next = || {
            let region = self.region_of_code(code.first()?.va);
            let len = region.map_or(1, |region| code.partition_point(|at| at.va < region.end));
            Some((region.cloned(), code.split_off(..len)?))
        };
        std::iter::from_fn(next).collect()
    }

    /// A binary's variables follow its code, the zeroed ones in memory that names no file. The
    /// nearest region comes first, though it may be a page of data that was made executable.
    pub fn regions_before_data(&self, va: u64) -> Vec<Region> {
        const REACH: u64 = 4 << 30;
        const MAX_PARTS: usize = 8;
        let below = self.regions.range(va.saturating_sub(REACH)..=va).rev().map(|(_, it)| it);
        let nearest = below.clone().next().map(|region| &region.path);
        below.take_while(|region| Some(&region.path) == nearest).take(MAX_PARTS).cloned().collect()
    }

    /// `map_files` leads to the very file, even a deleted one, but needs CAP_CHECKPOINT_RESTORE.
    pub fn open(&self, region: &Region) -> Result<File, Fault> {
        let path = &*region.path;
        let Some(link) = self.link_to(region) else { return self.root.open(path) };
        root::open_link(&link).or_else(|refusal| match (refusal, self.root.open(path)) {
            (Fault::Denied, Err(Fault::Missing)) => Err(Fault::Deleted),
            (_, by_path) => by_path,
        })
    }

    /// A recorded process has no files to lose.
    pub fn hold_perf_map(&mut self) {
        if self.folder.is_some() {
            self.jit.hold(&self.root, self.own_pid);
        }
    }

    /// As [`Jit::lacks`].
    pub fn lacks_jitted(&mut self, pcs: Vec<u64>) -> Result<Vec<u64>, Fault> {
        self.jit.lacks(pcs, &self.root, self.own_pid)
    }
}

/// What `/proc/PID/status` tells.
#[derive(Default)]
struct Status {
    own_pid: Option<Pid>,
    /// All that is executable and not writable, but for the program itself.
    library_kib: Option<u32>,
}

impl Status {
    fn of(folder: &Path) -> io::Result<Self> {
        let last_number = |rest: &[u8]| {
            str::from_utf8(rest).ok()?.split_whitespace().rev().find_map(|word| word.parse().ok())
        };
        let mut status = Self::default();
        for_each_line(&folder.join("status"), |mut line| match text::word(&mut line) {
            b"NSpid:" => status.own_pid = last_number(line).map(Pid),
            b"VmLib:" => status.library_kib = last_number(line),
            _ => {}
        })?;
        Ok(status)
    }
}

fn for_each_line(path: &Path, take: impl FnMut(&[u8])) -> io::Result<()> {
    const MAX_BYTES: u64 = 64 << 20;
    text::for_each_line(BufReader::new(File::open(path)?), MAX_BYTES, take)
}

/// The range, offset and file of executable `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
fn parse_maps_line(mut line: &[u8]) -> Option<(Range<u64>, u64, Option<Arc<Path>>)> {
    let mut range = text::word(&mut line).split(|&byte| byte == b'-').map(text::hex);
    let (start, end) = (range.next()??, range.next()??);
    let [permissions, offset, _, _] = std::array::from_fn(|_| text::word(&mut line));
    let offset = text::hex(offset).filter(|_| permissions.contains(&b'x'))?;
    Some((start..end, offset, file_path(line)))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn only_a_process_with_no_mappings_at_all_has_exited() {
        let procfs = tempfile::tempdir().unwrap();
        let folder = procfs.path().join("7");
        std::fs::create_dir_all(folder.join("root")).unwrap();
        std::fs::write(folder.join("status"), "").unwrap();
        for (maps, is_alive) in
            [("1000-2000 r-xp 0 00:01 9 /memfd:app (deleted)\n", true), ("", false)]
        {
            std::fs::write(folder.join("maps"), maps).unwrap();
            assert_eq!(Process::live(Pid(7), procfs.path()).is_ok(), is_alive);
        }
    }

    #[test]
    fn a_stretch_ends_with_its_region() {
        let mut process = Process::recorded(Pid(1), Root::new("/".as_ref()).unwrap().into());
        for (start, end) in [(10, 20), (20, 30)] {
            let path = Path::new("/app").into();
            process.insert(Region { start, end, offset: 0, path, build_id: None });
        }
        let code = [9, 10, 19, 20, 29, 30].map(|va| Address::new(Some(Pid(1)), va));
        let found = process.stretches(&code).into_iter();
        let found = Vec::from_iter(found.map(|(it, code)| (it.map(|it| it.start), code.len())));
        assert_eq!(found, [(None, 1), (Some(10), 2), (Some(20), 2), (None, 1)]);
    }

    #[test]
    fn the_kernel_bears_out_a_reading_of_this_very_process() {
        let process = Process::live(Pid(std::process::id()), "/proc".as_ref()).unwrap();
        assert!(process.library_kib.is_some() && process.has_as_much_code());
        let region = process.regions.values().next().unwrap();
        assert!(process.still_maps(region));
        assert!(!process.still_maps(&region.part(region.start, region.end - 1)));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn an_address_lies_in_its_latest_mapping_unless_that_was_unloaded(
            events in vec((0..24u64, 0..12u64, select(&["/a", "/b", "//anon"])), 1..12),
        ) {
            let mut process = Process::recorded(Pid(1), Root::new("/".as_ref()).unwrap().into());
            let mut latest = [None; 36];
            for (start, len, path) in events {
                let (offset, span) = (start + 100, start as usize..(start + len) as usize);
                let before: Vec<_> = (0..36).map(|va| process.region_of_code(va).cloned()).collect();
                latest[span.clone()].fill((path != "//anon").then_some((Path::new(path), 100)));
                process.map(Mapping {
                    pid: None, tid: None, start, len, offset,
                    executable: true, path: path.into(), build_id: None,
                });
                for (va, latest) in latest.iter().enumerate() {
                    let region = process.region_of_code(va as u64);
                    let found = region.map(|it| (&*it.path, it.offset_of(va as u64) - va as u64));
                    let is_displaced = |old: &Region| {
                        let is_inside = old.start <= start && start + len <= old.end;
                        let overlaps = old.start < start + len && start < old.end;
                        overlaps && path != "//anon" && !(is_inside && *old.path == *path)
                    };
                    let may_be_unloaded = found.is_none() && !span.contains(&va)
                        && before[va].as_ref().is_none_or(is_displaced);
                    prop_assert!(found == *latest || may_be_unloaded, "{found:?} at {va}");
                }
            }
        }
    }
}
