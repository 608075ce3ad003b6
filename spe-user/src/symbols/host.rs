//! The processes and binaries of one machine, whether it is running or was recorded.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::host::INITIAL_PID_NAMESPACE;
use crate::model::{BuildId, Mapping, PerfTime, Pid, ProcessEvent};
use crate::sharing::Address;

use super::Fault;
use super::budget::Limits;
use super::companions::Home;
use super::history::History;
use super::image::Image;
use super::process::{Process, Region};
use super::refusals::Refusals;
use super::root::{self, FileId, Root};

enum Origin {
    Live { procfs: PathBuf, read_at: HashMap<Pid, Instant>, refusals: Refusals },
    Recording { history: History, kernel: Option<Mapping> },
}

/// An address as its binary's linker knew it.
pub struct Linked {
    pub image: FileId,
    pub home: Home,
    pub address: u64,
}

pub struct Host {
    origin: Origin,
    pub limits: Limits,
    pub processes: HashMap<Pid, Process>,
    pub images: HashMap<FileId, Image>,
    /// A recording's `vmlinux`, and how far the kernel was moved from its addresses.
    vmlinux: Option<Result<(FileId, Home, u64), Fault>>,
}

impl Host {
    /// Each holds one or two descriptors.
    const MAX_IMAGES: usize = 192;
    const MAX_LIVE_PROCESSES: usize = 128;
    /// How long a reading of a live process's mappings is believed.
    const FRESH: Duration = Duration::from_secs(2);

    pub fn live(procfs: PathBuf) -> Result<Self, Fault> {
        let namespace =
            ["1/ns/pid", "self/ns/pid"].iter().find_map(|ns| procfs.join(ns).metadata().ok());
        if namespace.is_some_and(|namespace| namespace.ino() != INITIAL_PID_NAMESPACE) {
            return Err(Fault::ForeignPids);
        }
        let (read_at, refusals) = Default::default();
        Ok(Self::new(Origin::Live { procfs, read_at, refusals }, Limits::LIVE))
    }

    pub fn recording(symfs: &Path) -> Result<Self, Fault> {
        let origin = Origin::Recording { history: History::new(Root::new(symfs)?), kernel: None };
        Ok(Self::new(origin, Limits::RECORDING))
    }

    fn new(origin: Origin, limits: Limits) -> Self {
        Self { origin, limits, processes: HashMap::new(), images: HashMap::new(), vmlinux: None }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Live { .. })
    }

    /// Whether a recording had more processes or mappings than are kept.
    pub fn overflowed(&self) -> bool {
        matches!(&self.origin, Origin::Recording { history, .. }
            if history.overflowed(&self.processes))
    }

    pub fn record(&mut self, time: PerfTime, event: ProcessEvent) {
        let Origin::Recording { history, kernel } = &mut self.origin else { return };
        match event {
            ProcessEvent::Map(mapping @ Mapping { pid: None, .. }) => {
                if reference_symbol(&mapping).is_some() {
                    *kernel = Some(mapping);
                }
            }
            ProcessEvent::Map(Mapping { executable: false, .. }) => {}
            event => history.note(time, event, &mut self.processes),
        }
    }

    /// A live process is read again when that is due. One that has gone stays as it was.
    pub fn process(&mut self, pid: Pid) -> Result<&mut Process, Fault> {
        if let Origin::Recording { history, .. } = &mut self.origin {
            history.catch_up(&mut self.processes);
        }
        if let Origin::Live { procfs, read_at, refusals } = &mut self.origin
            && read_at.get(&pid).is_none_or(|then| then.elapsed() > Self::FRESH)
        {
            let reading = refusals.attempt(pid, Instant::now(), || Process::live(pid, procfs));
            match (reading, self.processes.entry(pid)) {
                (Ok(newer), Entry::Occupied(mut known)) => known.get_mut().update(newer),
                (Ok(new), Entry::Vacant(place)) => drop(place.insert(new)),
                (Err(fault), Entry::Vacant(_)) => return Err(fault),
                (Err(_), Entry::Occupied(_)) => {}
            }
            read_at.insert(pid, Instant::now());
            if read_at.len() > Self::MAX_LIVE_PROCESSES
                && let Some((&oldest, _)) = read_at.iter().min_by_key(|&(_, then)| then)
            {
                read_at.remove(&oldest);
                self.processes.remove(&oldest);
            }
        }
        self.processes.get_mut(&pid).ok_or(Fault::Missing)
    }

    /// Lets go of every other live process, and of the binaries that only they used.
    pub fn keep_only(&mut self, pids: &[Pid]) {
        let Origin::Live { read_at, .. } = &mut self.origin else { return };
        read_at.retain(|pid, _| pids.binary_search(pid).is_ok());
        self.processes.retain(|pid, _| read_at.contains_key(pid));
        let used: HashSet<_> =
            self.processes.values().flat_map(|p| p.images.values().flatten()).collect();
        self.images.retain(|id, _| used.contains(id));
    }

    /// Opens the binary that `region` of a known process maps, and finds `va` in it.
    pub fn link(&mut self, pid: Pid, region: &Region, va: u64) -> Result<Linked, Fault> {
        let process = self.processes.get_mut(&pid).ok_or(Fault::Missing)?;
        let home = Home { root: process.root.clone(), path: region.path.clone() };
        let opened = process.images.get(&region.start).cloned().unwrap_or_else(|| {
            let file = process.open(region)?;
            add_image(&mut self.images, file, &home, region.build_id.as_ref())
        });
        process.images.insert(region.start, opened.clone());
        let image = opened?;
        let base = self.images[&image].address_of(region.offset, region.end - region.start);
        let address = base.ok_or(Fault::Malformed)?.wrapping_add(va - region.start);
        Ok(Linked { image, home, address })
    }

    /// Finds an instruction, if its binary can be had.
    pub fn link_code(&mut self, code: Address) -> Option<Linked> {
        if code.is_kernel() {
            return self.link_kernel(code.va).ok();
        }
        let region = self.process(code.pid?).ok()?.region_of_code(code.va)?.clone();
        self.link(code.pid?, &region, code.va).ok()
    }

    /// Finds a global variable's address, or else the binary that cannot tell whether it is one.
    pub fn link_data(&mut self, data: Address) -> Option<Result<Linked, (Arc<Path>, Fault)>> {
        /// What lies further from a binary's code is most likely on the heap, and has no name to miss.
        const NEAR: u64 = 64 << 20;
        if data.is_kernel() {
            return self.link_kernel(data.va).ok().map(Ok);
        }
        let mut refusal = None;
        for region in self.process(data.pid?).ok()?.regions_before_data(data.va) {
            match self.link(data.pid?, &region, data.va) {
                Ok(it) => return self.images[&it.image].holds(it.address).then_some(Ok(it)),
                Err(_) if data.va.saturating_sub(region.end) >= NEAR => {}
                Err(fault) => refusal = Some((region.path, fault)),
            }
        }
        refusal.map(Err)
    }

    pub fn link_kernel(&mut self, va: u64) -> Result<Linked, Fault> {
        let Origin::Recording { history: History { root, .. }, kernel: Some(kernel) } =
            &self.origin
        else {
            return Err(Fault::Missing);
        };
        let (image, home, slide) = self
            .vmlinux
            .get_or_insert_with(|| {
                let open = |path: &str| {
                    let home = Home { root: root.clone(), path: Path::new(path).into() };
                    root.open(&home.path).map(|file| (file, home))
                };
                let (file, home) = open("/vmlinux").or_else(|_| open("/boot/vmlinux"))?;
                let id = add_image(&mut self.images, file, &home, kernel.build_id.as_ref())?;
                let name = reference_symbol(kernel).unwrap_or_default();
                let linked = self.images[&id].symbol_address(name, self.limits)?;
                Ok((id, home, kernel.offset.wrapping_sub(linked)))
            })
            .clone()?;
        let address = va.wrapping_sub(slide);
        self.images[&image]
            .holds(address)
            .then_some(Linked { image, home, address })
            .ok_or(Fault::Missing)
    }

    /// A recording's is a copy, since this machine's own describes another boot.
    pub fn kallsyms(&self) -> Result<File, Fault> {
        match &self.origin {
            Origin::Live { procfs, .. } => root::open_link(&procfs.join("kallsyms")),
            Origin::Recording { history, .. } => history.root.open("kallsyms".as_ref()),
        }
    }
}

/// perf names the kernel's mapping after a symbol, and gives that symbol's address as its offset.
fn reference_symbol(mapping: &Mapping) -> Option<&[u8]> {
    mapping.path.as_os_str().as_bytes().strip_prefix(b"[kernel.kallsyms]")
}

fn add_image(
    images: &mut HashMap<FileId, Image>,
    file: File,
    home: &Home,
    build_id: Option<&BuildId>,
) -> Result<FileId, Fault> {
    let (id, full) = (FileId::of(&file)?, images.len() >= Host::MAX_IMAGES);
    let image = match images.entry(id) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(_) if full => return Err(Fault::TooMany),
        Entry::Vacant(place) => place.insert(Image::new(file, home)?),
    };
    if build_id.is_none_or(|recorded| image.is_build(recorded)) {
        Ok(id)
    } else {
        Err(Fault::WrongBuild)
    }
}
