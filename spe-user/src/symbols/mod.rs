//! Widths, functions, source lines, variables and members for addresses.
//!
//! Every file here is a workload's own, and so untrusted: `root` confines where it is opened, and
//! `budget` what it may cost. A failure costs names, and leaves a note that says why.

mod budget;
mod companions;
mod debt;
mod dwarf;
mod elf;
mod fault;
mod go;
mod headers;
mod history;
mod host;
mod image;
mod images;
mod index;
mod instruction;
mod jit;
mod kallsyms;
mod locking;
mod lookup;
mod members;
mod notes;
pub mod perf_map;
mod process;
mod readings;
mod refusals;
mod resolve;
mod room;
mod root;
mod statements;
mod store;
mod symtab;
mod table;
#[cfg(test)]
pub mod tests;
mod text;
mod thrift;
mod toolchain;
mod trail;
mod variables;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::model::{PerfTime, Pid, ProcessEvent};
use crate::sharing::{Address, Instruction, Instructions, Newcomer};

pub use notes::{Note, Notes};
pub use table::{KnownCode, KnownData, Table};

use fault::Fault;
use host::Host;
use kallsyms::Kallsyms;
use thrift::{Share, Spare, Thrift};

/// Where symbols come from.
#[derive(Clone, Debug)]
pub enum Source {
    None,
    /// The running processes, each in its own root.
    Live {
        procfs: PathBuf,
        /// The descriptors that the rest of the agent needs.
        reserved: u64,
    },
    /// The files that a recording names, under `symfs` or else on this machine.
    Recording {
        symfs: Option<PathBuf>,
    },
    Table(Table),
}

/// What is known of an instruction. Every name has been through [`crate::model::escape`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    /// The executable or library, as its process named it.
    pub module: Option<Arc<str>>,
    /// The instruction's offset in that file.
    pub module_offset: Option<u64>,
    pub function: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

impl Code {
    /// The file and the line, as a compiler writes them.
    pub fn source(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }
}

/// A place in a global variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datum {
    pub variable: Arc<str>,
    /// The way from the variable to the member, such as `[3].value`, or `+24` without DWARF.
    pub member: Arc<str>,
}

impl Datum {
    fn at(variable: Arc<str>, offset: u64) -> Self {
        Self { variable, member: if offset == 0 { "".into() } else { format!("+{offset}").into() } }
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.variable, self.member)
    }
}

/// The answers to one [`Symbolizer::resolve`].
#[derive(Debug, Default)]
pub struct Names {
    pub code: HashMap<Address, Code>,
    pub data: HashMap<Address, Datum>,
    pub notes: Notes,
    /// The instructions that [`Symbolizer::resolve_sparingly`] did not look up.
    pub put_off: HashSet<Address>,
    /// Those of them, and the variables, whose binary has taken too long. The others are rare.
    held_back: HashSet<Address>,
}

impl Names {
    /// Whether too much of a line's `code` and `data` was held back for the rest to describe it.
    pub fn falls_short(
        &self,
        code: impl Iterator<Item = Address>,
        mut data: impl Iterator<Item = Address>,
        share: Share<'_>,
    ) -> bool {
        let is_held_back = |at: &Address| self.held_back.contains(at);
        let code = Vec::from_iter(BTreeSet::from_iter(code.filter(is_held_back)));
        thrift::is_pressing(&code, data.any(|at| is_held_back(&at)), share)
    }
}

pub struct Symbolizer(Backend);

enum Backend {
    /// With the reason, unless none were asked for.
    Absent(Option<String>),
    Table(Table),
    Host(Box<Host>, Kallsyms, Spare),
}

impl Symbolizer {
    pub fn new(source: Source) -> Self {
        let (host, path) = match source {
            Source::None => return Self(Backend::Absent(None)),
            Source::Table(table) => return Self(Backend::Table(table)),
            Source::Live { procfs, reserved } => (Host::live(procfs.clone(), reserved), procfs),
            Source::Recording { symfs } => {
                let symfs = symfs.unwrap_or_else(|| "/".into());
                (Host::recording(&symfs), symfs)
            }
        };
        Self(match host {
            Ok(host) => Backend::Host(host.into(), Kallsyms::default(), Spare::new(Instant::now())),
            Err(fault) => {
                let reason = format!("{} {fault}.", path.display());
                tracing::warn!(reason, "there will be no symbols");
                Backend::Absent(Some(reason))
            }
        })
    }

    /// Takes in a recording's account of its processes.
    pub fn record(&mut self, time: PerfTime, event: ProcessEvent) {
        if let Backend::Host(host, ..) = &mut self.0 {
            host.record(time, event);
        }
    }

    /// Takes hold of the file behind an instruction or a variable, which then outlasts its process.
    pub fn capture(&mut self, newcomer: Newcomer) {
        match (&mut self.0, newcomer) {
            (Backend::Host(host, ..), Newcomer::Code(at)) => drop(host.link_code(at)),
            (Backend::Host(host, ..), Newcomer::Data(at)) => drop(host.link_data(at)),
            _ => {}
        }
    }

    /// Lets go of the files of all but these processes, which are in ascending order.
    pub fn keep_only(&mut self, pids: &[Pid]) {
        if let Backend::Host(host, ..) = &mut self.0 {
            host.keep_only(pids);
        }
    }

    /// Reads the instructions themselves and the symbol tables, and no DWARF.
    pub fn measure(&mut self, code: &[Address]) -> Instructions {
        let mut measure = |at: Address| match &mut self.0 {
            Backend::Absent(_) => None,
            Backend::Table(table) => {
                Some(Instruction { width: table.width(at.va), ..Instruction::default() })
            }
            Backend::Host(host, ..) => {
                let linked = host.link_code(at)?;
                Some(host.images.open[&linked.image].instruction(linked.address, host.limits))
            }
        };
        code.iter().map(|&at| (at, measure(at).unwrap_or_default())).collect()
    }

    /// `code` is in ascending order.
    pub fn resolve(&mut self, code: &[Address], data: &[Address]) -> Names {
        self.look_up(code, data, None)
    }

    /// The same, but a file is not always read for the sake of rare instructions alone, nor a binary
    /// that has taken too long.
    pub fn resolve_sparingly(
        &mut self,
        code: &[Address],
        data: &[Address],
        share: Share<'_>,
    ) -> Names {
        self.look_up(code, data, Some(share))
    }

    fn look_up(&mut self, code: &[Address], data: &[Address], share: Option<Share<'_>>) -> Names {
        match &mut self.0 {
            Backend::Absent(reason) => {
                let mut names = Names::default();
                reason.iter().for_each(|reason| names.notes.add_general(reason));
                names
            }
            Backend::Table(table) => Names {
                code: code.iter().filter_map(|&at| Some((at, table.code(at.va)?))).collect(),
                data: data.iter().filter_map(|&at| Some((at, table.datum(at.va)?))).collect(),
                ..Names::default()
            },
            Backend::Host(host, kallsyms, spare) => {
                resolve::Batch::resolve(host, kallsyms, Thrift::new(spare, share), code, data)
            }
        }
    }
}
