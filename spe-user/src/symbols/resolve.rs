//! Names a batch of addresses, reading each binary at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use crate::model::Pid;
use crate::sharing::Address;

use super::companions::Home;
use super::host::{Host, Linked};
use super::kallsyms::Kallsyms;
use super::process::{Process, Region};
use super::root::FileId;
use super::thrift::Thrift;
use super::{Code, Fault, Names, text, toolchain};

/// The addresses that are wanted of one binary.
struct Wanted {
    /// That of its first process alone, since each holds a descriptor.
    home: Home,
    code: Vec<Ask>,
    data: Vec<Ask>,
}

struct Ask {
    at: Address,
    /// As the linker knew it.
    linked: u64,
    /// Each process may have its own path to the binary.
    path: Arc<Path>,
}

impl Ask {
    fn new(at: Address, Linked { home, address, .. }: &Linked) -> Self {
        Self { at, linked: *address, path: home.path.clone() }
    }
}

pub struct Batch<'a> {
    host: &'a mut Host,
    thrift: Thrift<'a>,
    names: Names,
    wanted: BTreeMap<FileId, Wanted>,
}

impl<'a> Batch<'a> {
    /// `code` is in ascending order.
    pub fn resolve(
        host: &'a mut Host,
        kallsyms: &mut Kallsyms,
        thrift: Thrift<'a>,
        code: &[Address],
        data: &[Address],
    ) -> Names {
        let mut batch = Self { host, thrift, names: Names::default(), wanted: BTreeMap::new() };
        batch.names.code.reserve(code.len());
        for code in code.chunk_by(|a, b| a.pid == b.pid) {
            if let Some(pid) = code[0].pid {
                batch.place_code(pid, code);
            }
        }
        let (mut kernel_code, mut kernel_data) = (Vec::new(), Vec::new());
        for &at in code.iter().filter(|at| at.is_kernel()) {
            match batch.host.link_kernel(at.va) {
                Ok(linked) => {
                    batch.place(at, "vmlinux".into(), None);
                    batch.wanted_of(&linked).code.push(Ask::new(at, &linked));
                }
                Err(Fault::Missing) => kernel_code.push(at.va),
                Err(fault) => batch.note([at], "vmlinux", &fault),
            }
        }
        for &at in data {
            match batch.host.link_data(at) {
                Some(Ok(linked)) => batch.wanted_of(&linked).data.push(Ask::new(at, &linked)),
                Some(Err((path, fault))) => batch.note([at], &text::path(&path), &fault),
                None if at.is_kernel() => kernel_data.push(at.va),
                None => {}
            }
        }
        batch.read_images();
        batch.read_kallsyms(kallsyms, &kernel_code, &kernel_data);
        if batch.host.overflowed() {
            let note = "The recording has more processes or mappings than are kept.";
            batch.names.notes.add_general(note);
        }
        let Thrift { put_off, held_back, .. } = batch.thrift;
        Names { put_off, held_back, ..batch.names }
    }

    fn note(&mut self, on: impl IntoIterator<Item = Address>, subject: &str, fault: &Fault) {
        let hint = match fault.is_absence() && !self.host.is_live() {
            true => "; --symfs names a folder to look in",
            false => "",
        };
        self.names.notes.add(on, &format!("{subject} {fault}{hint}."));
    }

    fn wanted_of(&mut self, Linked { image, home, .. }: &Linked) -> &mut Wanted {
        let new = || Wanted { home: home.clone(), code: Vec::new(), data: Vec::new() };
        self.wanted.entry(*image).or_insert_with(new)
    }

    fn place(&mut self, at: Address, module: Arc<str>, module_offset: Option<u64>) {
        self.names.code.insert(at, Code { module: Some(module), module_offset, ..Code::default() });
    }

    fn place_code(&mut self, pid: Pid, code: &[Address]) {
        let (is_live, all) = (self.host.is_live(), code.iter().copied());
        let stretches = match self.host.process(pid, code) {
            Ok(process) => process.stretches(code),
            Err(Fault::Missing) => {
                let note = match is_live {
                    true => "Some processes exited before their symbols were read.",
                    false => "The recording lacks the mappings of some processes.",
                };
                return self.names.notes.add(all, note);
            }
            Err(fault) => return self.note(all, "A process", &fault),
        };
        let mut jitted = Vec::new();
        for (region, code) in stretches {
            match region {
                Some(region) => self.place_in_region(pid, &region, code),
                None => jitted.extend(code),
            }
        }
        if self.host.processes.get(&pid).is_some_and(Process::is_full) {
            self.names.notes.add(all, "A process has more mappings than are kept.");
        }
        self.read_perf_map(pid, jitted);
    }

    fn place_in_region(&mut self, pid: Pid, region: &Region, code: &[Address]) {
        let module = text::path(&region.path);
        for &at in code {
            self.place(at, module.clone(), Some(region.offset_of(at.va)));
        }
        match self.host.link(pid, region, region.start) {
            Ok(start) => {
                let ask = |&at: &Address| Ask {
                    linked: start.address.wrapping_add(at.va - region.start),
                    ..Ask::new(at, &start)
                };
                self.wanted_of(&start).code.extend(code.iter().map(ask));
            }
            Err(fault) => self.note(code.iter().copied(), &module, &fault),
        }
    }

    fn read_perf_map(&mut self, pid: Pid, mut code: Vec<Address>) {
        let Some(process) = self.host.processes.get_mut(&pid) else { return };
        let learned = process.lacks_jitted(code.iter().map(|at| at.va).collect()).and_then(|new| {
            let asking = new.iter().map(|&pc| Address::new(Some(pid), pc)).collect();
            self.thrift.pass(asking, false, || process.jit.learn(&new)).unwrap_or(Ok(()))
        });
        let named = |at: Address| Code { function: process.jit.name(at.va), ..Code::default() };
        self.names.code.extend(code.iter().map(|&at| (at, named(at))));
        code.retain(|at| process.jit.name(at.va).is_none() && !self.thrift.put_off.contains(at));
        if !code.is_empty() {
            let fault = learned.err().unwrap_or(Fault::Unlisted);
            self.note(code, "Some code lies in no file, and its /tmp/perf-PID.map", &fault);
        }
    }

    fn read_images(&mut self) {
        self.host.images.repay_debts(Instant::now());
        for (id, Wanted { home, code, data }) in std::mem::take(&mut self.wanted) {
            let Some(image) = self.host.images.open.get_mut(&id) else { continue };
            let [mut new_code, mut new_data] =
                [&code, &data].map(|all| BTreeSet::from_iter(all.iter().map(|it| it.linked)));
            image.keep_new(&mut new_code, &mut new_data, &home);
            let asking = [(&code, &new_code), (&data, &new_data)].map(|(all, new)| {
                all.iter().filter(|it| new.contains(&it.linked)).map(|it| it.at).collect()
            });
            let mut debt = image.learned.debt;
            let passed = self.thrift.pass_over_binary(&mut debt, asking, || {
                image.learn(new_code, new_data, &home, self.host.limits);
            });
            image.learned.debt = debt;

            let (learned, mut faults) = (&image.learned, Vec::new());
            for ask in code.iter().chain(&data) {
                faults.extend(learned.fault(ask.linked).map(|fault| (ask, fault.clone())));
            }
            for ask in &code {
                if let (Some(code), Some(found)) =
                    (self.names.code.get_mut(&ask.at), learned.code(ask.linked))
                {
                    if found.function.as_deref().is_some_and(toolchain::is_outlined_atomic) {
                        faults.push((ask, Fault::OutlinedAtomics));
                    }
                    *code = Code {
                        module: code.module.take(),
                        module_offset: code.module_offset,
                        ..found.clone()
                    };
                }
            }
            let found =
                data.iter().filter_map(|it| Some((it.at, learned.datum(it.linked)?.clone())));
            self.names.data.extend(found);
            for (ask, fault) in faults {
                self.note([ask.at], &text::path(&ask.path), &fault);
            }
            if passed.is_some() {
                self.host.images.fit_indexes(Instant::now());
            }
        }
    }

    fn read_kallsyms(&mut self, kallsyms: &mut Kallsyms, code: &[u64], data: &[u64]) {
        let at = |va| Address::new(None, va);
        let new = kallsyms.lacks(code, data);
        let (asking, of_data): (Vec<_>, Vec<_>) =
            new.iter().map(|&va| at(va)).partition(|it| code.binary_search(&it.va).is_ok());
        let pass = || kallsyms.learn(&new, self.host.kallsyms()?);
        if let Some(Err(fault)) = self.thrift.pass(asking, !of_data.is_empty(), pass) {
            self.note(new.into_iter().map(at), "kallsyms", &fault);
        }
        self.names.code.extend(code.iter().filter_map(|&pc| Some((at(pc), kallsyms.code(pc)?))));
        self.names.data.extend(data.iter().filter_map(|&va| Some((at(va), kallsyms.datum(va)?))));
    }
}
