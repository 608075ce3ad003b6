//! One pass over a binary's symbol table and DWARF. Only the answers and an index outlive it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::fs::File;
use std::mem::take;
use std::time::Instant;

use object::elf::{SHT_SYMTAB, STB_LOCAL, STT_OBJECT};

use super::budget::Limits;
use super::companions::{Companion, Proof, Search};
use super::dwarf::{DebugInfo, Outline, Units};
use super::elf::Elf;
use super::index::Index;
use super::store::{Store, Text};
use super::variables::{self, Variables};
use super::{Code, Datum, Fault, statements, symtab, text};

/// The binary to look into.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub file: &'a File,
    /// What its build id led to.
    pub debug_file: &'a Result<Companion, Fault>,
    pub build_id: Option<&'a [u8]>,
    pub search: Search<'a>,
    pub limits: Limits,
}

impl Subject<'_> {
    /// The file that `.gnu_debuglink` names, if it is needed and is there.
    fn follow_link(&self, binary: &Elf<'_, '_>) -> Option<Result<Companion, Fault>> {
        let is_needed = self.debug_file.is_err() && !binary.has_dwarf();
        // A name, its terminator and padding, and a checksum.
        let (name, crc) =
            binary.link(".gnu_debuglink").filter(|_| is_needed)?.split_last_chunk()?;
        let (name, crc) =
            (CStr::from_bytes_until_nul(name).ok()?.to_bytes(), u32::from_le_bytes(*crc));
        let proof = self.build_id.map_or(Proof::Crc(crc, self.limits.summed_bytes), Proof::BuildId);
        Some(self.search.by_link(name, proof))
            .filter(|it| !it.as_ref().is_err_and(Fault::is_absence))
    }
}

/// Every address that was asked for, with as much as has been found.
pub struct Found {
    pub code: BTreeMap<u64, Code>,
    pub data: BTreeMap<u64, Option<Datum>>,
}

/// Why the names of code, or those of data, may fall short. Each has a limit of its own.
pub struct Faults {
    pub code: Option<Fault>,
    pub data: Option<Fault>,
}

impl Faults {
    pub fn both(fault: Fault) -> Self {
        Self { code: Some(fault.clone()), data: Some(fault) }
    }
}

impl Found {
    pub fn new(code: BTreeSet<u64>, data: BTreeSet<u64>) -> Self {
        Self {
            code: code.into_iter().map(|pc| (pc, Code::default())).collect(),
            data: data.into_iter().map(|address| (address, None)).collect(),
        }
    }

    /// What was found before a fault stays.
    pub fn look_up(&mut self, subject: Subject<'_>, index: &mut Index) -> Result<Faults, Fault> {
        let (store, mut variables) = (Store::new(subject.limits), Variables::new());
        store.marks.replace(take(&mut index.marks));
        let outcome = Elf::parse(subject.file, &store, |binary| {
            let linked = subject.follow_link(binary);
            let of_debug_file = match linked.as_ref().unwrap_or(subject.debug_file) {
                Ok(Companion { file, path }) => Elf::parse(file, &store, |debug| {
                    self.read_symbols(debug, &mut variables)?;
                    Ok(DebugInfo::load(debug, path, subject.search))
                })
                .map_err(|fault| fault.of_companion(path)),
                Err(fault) => Err(fault.clone()),
            };
            self.read_symbols(binary, &mut variables)?;
            // With no debug file to be had, the binary is its own.
            let info = of_debug_file.unwrap_or_else(|refusal| {
                match DebugInfo::load(binary, &subject.search.home.path, subject.search) {
                    Err(Fault::NoDwarf) if !refusal.is_absence() => Err(refusal),
                    outcome => outcome,
                }
            })?;
            Ok(self.read_dwarf(info, &mut index.outline, variables, subject.limits))
        });
        (index.marks, index.used) = (store.marks.take(), Some(Instant::now()));
        outcome
    }

    fn read_dwarf(
        &mut self,
        info: DebugInfo<'_>,
        outline: &mut Outline,
        variables: Variables,
        limits: Limits,
    ) -> Faults {
        let mut units = Units::of(info, take(outline));
        let lines = statements::name(&mut units, &mut self.code, limits.line_reads);
        let members = units
            .store()
            .step(limits.member_reads, || variables::name(&mut units, variables, &mut self.data));
        let (known, of_companion) = units.finish();
        *outline = known;
        if members.is_err() {
            outline.forget_data();
        }
        let [code, data] = [lines, members].map(|outcome| match (outcome, &of_companion) {
            // References into a file that could not be used look like damage.
            (Ok(()) | Err(Fault::BadDwarf), Some(fault)) => Some(fault.clone()),
            (outcome, _) => outcome.err(),
        });
        Faults { code, data }
    }

    /// Names the addresses that have no symbol yet.
    fn read_symbols(&mut self, elf: &Elf<'_, '_>, variables: &mut Variables) -> Result<(), Fault> {
        // Once named, an address is out of the way of the symbols that overlap it.
        let mut unnamed: [BTreeSet<u64>; 2] = [
            self.code.iter().filter(|(_, code)| code.function.is_none()).map(|it| *it.0).collect(),
            self.data.iter().filter(|(_, datum)| datum.is_none()).map(|it| *it.0).collect(),
        ];
        let mut read = |symbol: symtab::Symbol<'_>| {
            if !symbol.is_definition() {
                return;
            }
            let (start, is_data) = (symbol.span().start, symbol.entry.st_type() == STT_OBJECT);
            let unnamed = &mut unnamed[usize::from(is_data)];
            let mut inside = unnamed.extract_if(symbol.span(), |_| true).peekable();
            let Some(name) = inside.peek().and_then(|_| symbol.name(Text::MAX_LEN)) else {
                return;
            };
            let name = text::symbol(&name);
            for address in inside {
                if is_data {
                    self.data.insert(address, Some(Datum::at(name.clone(), address - start)));
                    variables.entry(start).or_default().push(address);
                } else {
                    self.code.entry(address).or_default().function = Some(name.clone());
                }
            }
        };
        symtab::TABLES.into_iter().try_for_each(|table| symtab::for_each(elf, table, &mut read))
    }
}

pub fn symbol_address(file: &File, name: &[u8], limits: Limits) -> Result<u64, Fault> {
    Elf::parse(file, &Store::new(limits), |elf| {
        let mut found = None;
        symtab::for_each(elf, SHT_SYMTAB, |symbol| {
            let is_named = || symbol.name(name.len() + 1).as_deref() == Some(name);
            if found.is_none() && symbol.entry.st_bind() != STB_LOCAL && is_named() {
                found = Some(symbol.span().start);
            }
        })?;
        found.ok_or(Fault::Malformed)
    })
}
