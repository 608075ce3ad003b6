//! Widths, functions, source lines, variables and members for addresses.

mod table;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Pid, ProcessEvent};
use crate::sharing::{Address, Widths};

pub use table::{KnownCode, KnownData, Table};

/// Where symbols come from.
#[derive(Clone, Debug)]
pub enum Source {
    None,
    /// The running processes, each in its own root.
    Live {
        procfs: PathBuf,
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
    /// Why some names are missing, a sentence for each cause.
    pub notes: BTreeSet<String>,
}

pub struct Symbolizer {
    source: Source,
}

impl Symbolizer {
    pub fn new(source: Source) -> Self {
        Self { source }
    }

    pub fn record(&mut self, _event: ProcessEvent) {}

    pub fn capture(&mut self, _pid: Pid) {}

    pub fn keep_only(&mut self, _pids: &[Pid]) {}

    pub fn widths(&mut self, code: &[Address]) -> Widths {
        let width =
            |va| if let Source::Table(table) = &self.source { table.width(va) } else { None };
        code.iter().map(|&address| (address, width(address.va))).collect()
    }

    pub fn resolve(&mut self, code: &[Address], data: &[Address]) -> Names {
        let mut names = Names::default();
        if let Source::Table(table) = &self.source {
            names.code.extend(code.iter().filter_map(|&at| Some((at, table.code(at.va)?))));
            names.data.extend(data.iter().filter_map(|&at| Some((at, table.datum(at.va)?))));
        }
        names
    }
}
