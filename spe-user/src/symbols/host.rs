//! The processes and binaries of one machine, whether it is running or was recorded.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crate::host::INITIAL_PID_NAMESPACE;
use crate::model::{Mapping, PerfTime, Pid, ProcessEvent};
use crate::sharing::Address;

use super::budget::{Limits, excess};
use super::companions::Home;
use super::history::History;
use super::images::Images;
use super::jit::Jit;
use super::process::{Process, Processes, Region};
use super::readings::Readings;
use super::root::{self, FileId, Root};
use super::{Fault, room};

enum Origin {
    Live(Readings),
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
    pub processes: Processes,
    pub images: Images,
    /// A recording's `vmlinux`, and how far the kernel was moved from its addresses.
    vmlinux: Option<Result<(FileId, Home, u64), Fault>>,
}

impl Host {
    pub fn live(procfs: PathBuf, reserved: u64) -> Result<Self, Fault> {
        let namespace =
            ["1/ns/pid", "self/ns/pid"].iter().find_map(|ns| procfs.join(ns).metadata().ok());
        if namespace.is_some_and(|namespace| namespace.ino() != INITIAL_PID_NAMESPACE) {
            return Err(Fault::ForeignPids);
        }
        let room = room::beside(reserved);
        Ok(Self::new(Origin::Live(Readings::new(procfs, room)), Limits::LIVE, room))
    }

    pub fn recording(symfs: &Path) -> Result<Self, Fault> {
        let origin = Origin::Recording { history: History::new(Root::new(symfs)?), kernel: None };
        Ok(Self::new(origin, Limits::RECORDING, room::USUAL))
    }

    fn new(origin: Origin, limits: Limits, room: usize) -> Self {
        let (processes, images) = (Processes::new(), Images::new(room));
        Self { origin, limits, processes, images, vmlinux: None }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Live(_))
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

    /// A process, with mappings that hold for `code`.
    pub fn process(&mut self, pid: Pid, code: &[Address]) -> Result<&mut Process, Fault> {
        match &mut self.origin {
            Origin::Live(readings) => {
                readings.refresh(pid, code, Instant::now(), &mut self.processes)?;
            }
            Origin::Recording { history, .. } => history.catch_up(&mut self.processes),
        }
        self.processes.get_mut(&pid).ok_or(Fault::Missing)
    }

    /// Lets go of every other live process, and of the binaries that only they used. One that could
    /// not be opened gets another try.
    pub fn keep_only(&mut self, pids: &[Pid]) {
        let Origin::Live(readings) = &mut self.origin else { return };
        readings.keep_only(pids, &mut self.processes);
        self.processes.values_mut().for_each(|it| it.images.retain(|_, opened| opened.is_ok()));
        let used = self.processes.values().flat_map(|it| it.images.values().flatten());
        self.images.keep_only(&used.copied().collect());
        excess(self.processes.values_mut().map(|it| &mut it.jit), Jit::names).for_each(Jit::forget);
    }

    /// Opens the binary that `region` of a known process maps, and finds `va` in it.
    pub fn link(&mut self, pid: Pid, region: &Region, va: u64) -> Result<Linked, Fault> {
        let process = self.processes.get_mut(&pid).ok_or(Fault::Missing)?;
        let home = Home { root: process.root.clone(), path: region.path.clone() };
        let opened = process.images.get(&region.start).cloned().unwrap_or_else(|| {
            let file = process.open(region)?;
            self.images.add(file, &home, region.build_id.as_ref())
        });
        process.images.insert(region.start, opened.clone());
        let image = opened?;
        let base = self.images.open[&image].address_of(region.offset, region.end - region.start);
        let address = base.ok_or(Fault::Malformed)?.wrapping_add(va - region.start);
        Ok(Linked { image, home, address })
    }

    /// Finds an instruction, if its binary can be had. For JIT code, it takes hold of the perf map.
    pub fn link_code(&mut self, code: Address) -> Option<Linked> {
        if code.is_kernel() {
            return self.link_kernel(code.va).ok();
        }
        let process = self.process(code.pid?, &[code]).ok()?;
        let Some(region) = process.region_of_code(code.va).cloned() else {
            process.hold_perf_map();
            return None;
        };
        self.link(code.pid?, &region, code.va).ok()
    }

    /// Finds a global variable's address, or else the binary that cannot tell whether it is one.
    pub fn link_data(&mut self, data: Address) -> Option<Result<Linked, (Arc<Path>, Fault)>> {
        /// What lies further from a binary's code is most likely on the heap, and has no name to miss.
        const NEAR: u64 = 64 << 20;
        if data.is_kernel() {
            return self.link_kernel(data.va).ok().map(Ok);
        }
        // A variable is still its binary's if the code before it is.
        let before = self.process(data.pid?, &[]).ok()?.regions_before_data(data.va);
        let code = before.first().map(|region| Address { va: region.start, ..data });
        let mut refusal = None;
        for region in self.process(data.pid?, code.as_slice()).ok()?.regions_before_data(data.va) {
            match self.link(data.pid?, &region, data.va) {
                Ok(it) => return self.images.open[&it.image].holds(it.address).then_some(Ok(it)),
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
                let id = self.images.add(file, &home, kernel.build_id.as_ref())?;
                let name = reference_symbol(kernel).unwrap_or_default();
                let linked = self.images.open[&id].symbol_address(name, self.limits)?;
                Ok((id, home, kernel.offset.wrapping_sub(linked)))
            })
            .clone()?;
        let address = va.wrapping_sub(slide);
        self.images.open[&image]
            .holds(address)
            .then_some(Linked { image, home, address })
            .ok_or(Fault::Missing)
    }

    /// A recording's is a copy, since this machine's own describes another boot.
    pub fn kallsyms(&self) -> Result<File, Fault> {
        match &self.origin {
            Origin::Live(readings) => root::open_link(&readings.procfs.join("kallsyms")),
            Origin::Recording { history, .. } => history.root.open("kallsyms".as_ref()),
        }
    }
}

/// perf names the kernel's mapping after a symbol, and gives that symbol's address as its offset.
fn reference_symbol(mapping: &Mapping) -> Option<&[u8]> {
    mapping.path.as_os_str().as_bytes().strip_prefix(b"[kernel.kallsyms]")
}
