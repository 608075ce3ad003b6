//! Reads what is needed of ELF files, within one budget for them all.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use gimli::EndianSlice;
use object::read::elf::ElfFile64;
use object::{
    CompressedFileRange, CompressionFormat, LittleEndian, Object, ObjectSection, ReadCache,
};
use typed_arena::Arena;

use super::Fault;
use super::budget::{Budget, Metered, Rationed};

/// A file whose headers and symbol tables have been read.
pub struct Elf<'f> {
    pub object: ElfFile64<'f, LittleEndian, Rationed<'f>>,
    file: &'f File,
    debug_sections: Vec<(&'f [u8], object::SectionIndex)>,
}

impl Elf<'_> {
    pub fn has_dwarf(&self) -> bool {
        self.debug_sections.iter().any(|&(name, _)| name == b".debug_info")
    }
}

/// The sections that one look-up has read. They outlast their files, of which there may be many.
pub struct Store {
    sections: Arena<Vec<u8>>,
    pub bytes: Budget,
    pub reads: Budget,
    /// How many more may be kept parsed. Beyond that, units only take more reads.
    pub abbreviations: Budget,
}

impl Store {
    const ABBREVIATIONS: u64 = 1 << 17;

    pub fn new(bytes: u64, reads: u64) -> Self {
        let [bytes, reads, abbreviations] = [bytes, reads, Self::ABBREVIATIONS].map(Budget::new);
        Self { sections: Arena::new(), bytes, reads, abbreviations }
    }

    /// Blames an exhausted budget, which the parsers take for damage or pass over.
    pub fn explain<T>(&self, outcome: Result<T, impl Into<Fault>>) -> Result<T, Fault> {
        match self.bytes.ran_out() || self.reads.ran_out() {
            true => Err(Fault::TooLarge),
            false => outcome.map_err(Into::into),
        }
    }

    pub fn parse<T>(
        &self,
        file: &File,
        then: impl FnOnce(&Elf<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let cache = ReadCache::new(file);
        let object = ElfFile64::parse(Rationed { file: &cache, bytes: &self.bytes });
        let object = self.explain(object.or(Err(Fault::Malformed)))?;
        let debug_sections = (object.sections())
            .filter_map(|section| Some((section.name_bytes().ok()?, section.index())))
            .filter(|(name, _)| name.starts_with(b".debug_"))
            .collect();
        then(&Elf { object, file, debug_sections })
    }

    /// The debug sections of this name, end to end. A `.dwo` file has one for each type unit.
    pub fn section(&self, elf: &Elf<'_>, name: Option<&str>) -> Result<Metered<'_>, Fault> {
        let mut data = Vec::new();
        for &(_, index) in
            elf.debug_sections.iter().filter(|it| Some(it.0) == name.map(str::as_bytes))
        {
            let range =
                elf.object.section_by_index(index).and_then(|it| it.compressed_file_range());
            let read = range.ok().and_then(|range| self.append(elf.file, range, &mut data));
            self.explain(read.ok_or(Fault::BadDwarf))?;
        }
        let slice = EndianSlice::new(self.sections.alloc(data), gimli::LittleEndian);
        Ok(Metered { slice, reads: &self.reads })
    }

    fn append(
        &self,
        mut file: &File,
        range: CompressedFileRange,
        data: &mut Vec<u8>,
    ) -> Option<()> {
        self.bytes.spend(range.uncompressed_size.max(range.compressed_size))?;
        file.seek(SeekFrom::Start(range.offset)).ok()?;
        let stored = BufReader::new(file.take(range.compressed_size));
        let mut inflated: Box<dyn Read> = match range.format {
            CompressionFormat::None => Box::new(stored),
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
            CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(stored).ok()?),
            _ => return None,
        };
        let start = data.len();
        data.resize(start + range.uncompressed_size as usize, 0);
        inflated.read_exact(&mut data[start..]).ok()
    }
}
