//! Symbols that are given and not read, for simulated programs.

use crate::sharing::Width;

use super::{Code, Datum};

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub code: Vec<KnownCode>,
    pub data: Vec<KnownData>,
}

/// A load or store, at the same address in every process.
#[derive(Clone, Copy, Debug)]
pub struct KnownCode {
    pub pc: u64,
    pub width: u8,
    pub module: &'static str,
    pub function: &'static str,
    pub file: &'static str,
    pub line: u32,
}

/// A member of a global variable, at the same address in every process.
#[derive(Clone, Copy, Debug)]
pub struct KnownData {
    pub address: u64,
    pub size: u64,
    pub name: &'static str,
}

impl Table {
    fn find(&self, pc: u64) -> Option<&KnownCode> {
        self.code.iter().find(|code| code.pc == pc)
    }

    pub(super) fn width(&self, pc: u64) -> Option<Width> {
        self.find(pc).map(|code| Width::Bytes(code.width))
    }

    pub(super) fn code(&self, pc: u64) -> Option<Code> {
        self.find(pc).map(|code| Code {
            module: Some(code.module.into()),
            module_offset: None,
            function: Some(code.function.into()),
            file: Some(code.file.into()),
            line: Some(code.line),
        })
    }

    pub(super) fn datum(&self, va: u64) -> Option<Datum> {
        let known = self.data.iter().find(|data| va.wrapping_sub(data.address) < data.size)?;
        let (variable, member) =
            known.name.split_at(known.name.find(['.', '[']).unwrap_or(known.name.len()));
        Some(Datum { variable: variable.into(), member: member.into() })
    }
}
