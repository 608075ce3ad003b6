//! Names a batch of addresses, reading each binary at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use crate::model::Pid;
use crate::sharing::Address;

use super::host::{Host, Linked};
use super::kallsyms::Kallsyms;
use super::process::{Process, Region};
use super::root::FileId;
use super::thrift::Thrift;
use super::{Code, Fault, Names, text, toolchain};

/// The addresses that are wanted of one binary. Each process may have its own path to it.
#[derive(Default)]
struct Wanted {
    code: Vec<(Address, Linked)>,
    data: Vec<(Address, Linked)>,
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
                    batch.wanted.entry(linked.image).or_default().code.push((at, linked));
                }
                Err(Fault::Missing) => kernel_code.push(at.va),
                Err(fault) => batch.note([at], "vmlinux", &fault),
            }
        }
        for &at in data {
            match batch.host.link_data(at) {
                Some(Ok(linked)) => {
                    batch.wanted.entry(linked.image).or_default().data.push((at, linked));
                }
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
                let linked = code.iter().map(|&at| (at, start.plus(at.va - region.start)));
                self.wanted.entry(start.image).or_default().code.extend(linked);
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
        for (id, Wanted { code, data }) in std::mem::take(&mut self.wanted) {
            let Some(image) = self.host.images.open.get_mut(&id) else { continue };
            let Some((_, first)) = code.first().or(data.first()) else { continue };
            let [mut new_code, mut new_data] =
                [&code, &data].map(|all| BTreeSet::from_iter(all.iter().map(|(_, it)| it.address)));
            image.keep_new(&mut new_code, &mut new_data, &first.home);
            let asking = [(&code, &new_code), (&data, &new_data)].map(|(all, new)| {
                all.iter().filter(|(_, it)| new.contains(&it.address)).map(|&(at, _)| at).collect()
            });
            let mut debt = image.learned.debt;
            let passed = self.thrift.pass_over_binary(&mut debt, asking, || {
                image.learn(new_code, new_data, &first.home, self.host.limits);
            });
            image.learned.debt = debt;

            let (learned, mut faults) = (&image.learned, Vec::new());
            for (at, linked) in code.iter().chain(&data) {
                faults.extend(learned.fault(linked.address).map(|it| (*at, linked, it.clone())));
            }
            for (at, linked) in &code {
                if let (Some(code), Some(found)) =
                    (self.names.code.get_mut(at), learned.code(linked.address))
                {
                    if found.function.as_deref().is_some_and(toolchain::is_outlined_atomic) {
                        faults.push((*at, linked, Fault::OutlinedAtomics));
                    }
                    *code = Code {
                        module: code.module.take(),
                        module_offset: code.module_offset,
                        ..found.clone()
                    };
                }
            }
            let found =
                data.iter().filter_map(|(at, it)| Some((*at, learned.datum(it.address)?.clone())));
            self.names.data.extend(found);
            for (at, linked, fault) in faults {
                self.note([at], &text::path(&linked.home.path), &fault);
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
