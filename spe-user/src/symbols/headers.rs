//! What the first few kilobytes of an ELF file tell.

use std::fs::File;
use std::iter;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use super::budget::{Budget, Rationed};

pub struct Headers {
    pub is_arm64: bool,
    pub segments: Vec<Segment>,
    pub build_id: Option<Vec<u8>>,
}

pub struct Segment {
    pub address: u64,
    pub memory_size: u64,
    pub offset: u64,
    pub file_size: u64,
    pub executable: bool,
}

impl Headers {
    const MAX_BYTES: u64 = 64 << 10;

    pub fn of(file: &File) -> Option<Self> {
        let (cache, bytes) = (ReadCache::new(file), Budget::new(Self::MAX_BYTES));
        let data = Rationed { file: &cache, bytes: &bytes };
        let header = FileHeader64::<LE>::parse(data).ok().filter(|it| it.is_little_endian())?;
        let headers = header.program_headers(LE, data).ok()?;
        let segments = headers.iter().filter(|h| h.p_type(LE) == elf::PT_LOAD).map(|h| Segment {
            address: h.p_vaddr(LE),
            memory_size: h.p_memsz(LE),
            offset: h.p_offset(LE),
            file_size: h.p_filesz(LE),
            executable: h.p_flags(LE) & elf::PF_X != 0,
        });
        // Go's linker leaves the build id out of its note segment, and `dwz` writes no segments.
        let sections = iter::once_with(|| header.section_headers(LE, data).unwrap_or_default());
        let build_id = headers
            .iter()
            .filter_map(|header| header.notes(LE, data).ok()?)
            .chain(sections.flatten().filter_map(|section| section.notes(LE, data).ok()?))
            .flat_map(|notes| notes.map_while(Result::ok))
            .find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID
            });
        Some(Self {
            is_arm64: header.e_machine(LE) == elf::EM_AARCH64,
            segments: segments.collect(),
            build_id: build_id.map(|note| note.desc().to_vec()),
        })
    }
}
