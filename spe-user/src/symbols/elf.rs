//! The sections of an ELF file.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::rc::Rc;

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader as _, SectionTable};
use object::{LittleEndian as LE, ReadCache, ReadRef, SectionIndex};

use super::Fault;
use super::budget::Rationed;
use super::root::FileId;
use super::store::{Extent, Metered, Origin, Store};

type SectionHeader = SectionHeader64<LE>;

/// Older Go marks a compressed `.debug_` section by this name, and not by a flag.
const ZDEBUG: &[u8] = b".zdebug_";

/// A file whose section headers have been read. The sections that are taken from it outlast it.
pub struct Elf<'f, 'a> {
    pub file: &'f File,
    pub file_id: FileId,
    pub store: &'a Store,
    data: Rationed<'f>,
    table: SectionTable<'f, FileHeader64<LE>, Rationed<'f>>,
    named: Vec<(&'f [u8], &'f SectionHeader)>,
    /// What its pages are read from.
    duplicate: OnceCell<Rc<File>>,
}

/// How a section lies in its file.
struct Stored {
    offset: u64,
    size: u64,
    compression: Option<u32>,
    /// Once it is inflated.
    len: u64,
}

impl<'f, 'a> Elf<'f, 'a> {
    pub fn parse<T>(
        file: &File,
        store: &'a Store,
        then: impl FnOnce(&Elf<'_, 'a>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let cache = ReadCache::new(file);
        let data = Rationed { file: &cache, bytes: &store.bytes };
        let header = FileHeader64::<LE>::parse(data);
        let table = header.and_then(|header| header.sections(header.endian()?, data));
        let table = store.explain(table.or(Err(Fault::Malformed)))?;
        let named = |header| Some((table.section_name(LE, header).ok()?, header));
        let named = table.iter().filter_map(named).collect();
        then(&Elf {
            file,
            file_id: FileId::of(file)?,
            store,
            data,
            table,
            named,
            duplicate: OnceCell::new(),
        })
    }

    fn all_named(&self, name: Option<&str>) -> impl Iterator<Item = &'f SectionHeader> {
        let name = name.map(str::as_bytes);
        let is_wanted = move |it: &[u8]| match it.strip_prefix(ZDEBUG) {
            Some(rest) => name.and_then(|name| name.strip_prefix(b".debug_")) == Some(rest),
            None => name == Some(it),
        };
        self.named.iter().filter(move |it| is_wanted(it.0)).map(|it| it.1)
    }

    pub fn has(&self, name: &str) -> bool {
        self.all_named(Some(name)).next().is_some()
    }

    pub fn has_dwarf(&self) -> bool {
        self.has(".debug_info")
    }

    /// One of the small sections that link to other files.
    pub fn link(&self, name: &str) -> Option<&'f [u8]> {
        self.all_named(Some(name)).next()?.data(LE, self.data).ok()
    }

    /// The symbols of the table of this type, and their names.
    pub fn symbol_table(&self, kind: u32) -> Option<Result<[Metered<'a>; 2], Fault>> {
        let symbols = self.table.iter().find(|header| header.sh_type(LE) == kind)?;
        let names = self.table.section(SectionIndex(symbols.sh_link(LE) as usize));
        let both = |names| Ok([self.paged(symbols)?, self.paged(names)?]);
        Some(names.or(Err(Fault::Malformed)).and_then(both))
    }

    /// The debug section of this name, which keeps the file open. It is empty if there is none.
    pub fn section(&self, name: Option<&str>) -> Result<Metered<'a>, Fault> {
        match Vec::from_iter(self.all_named(name).take(2))[..] {
            [only] => self.paged(only),
            _ => self.whole_section(name),
        }
    }

    /// The same, in memory. A `.dwo` file has one for each type unit, and they are put end to end.
    pub fn whole_section(&self, name: Option<&str>) -> Result<Metered<'a>, Fault> {
        let mut bytes = Vec::new();
        for header in self.all_named(name) {
            let read = self.append(self.stored(header)?, &mut bytes);
            self.store.explain(read.ok_or(Fault::BadDwarf))?;
        }
        Ok(self.store.add(Origin::Memory(bytes)))
    }

    fn paged(&self, header: &'f SectionHeader) -> Result<Metered<'a>, Fault> {
        let Stored { offset, size, compression, len } = self.stored(header)?;
        let file = match self.duplicate.get() {
            Some(file) => file.clone(),
            None => {
                self.file.try_clone().map(|it| self.duplicate.get_or_init(|| it.into()))?.clone()
            }
        };
        let extent = Extent { file, file_id: self.file_id, offset, len: size as usize };
        match compression {
            None => Ok(self.store.add(Origin::Plain(extent))),
            Some(elf::ELFCOMPRESS_ZLIB) => Ok(self.store.add(Origin::Zlib(extent, len as usize))),
            Some(elf::ELFCOMPRESS_ZSTD) => Ok(self.store.add(Origin::Zstd(extent, len as usize))),
            Some(_) => Err(Fault::BadDwarf),
        }
    }

    fn stored(&self, header: &SectionHeader) -> Result<Stored, Fault> {
        let (offset, size) = header.file_range(LE).unwrap_or_default();
        if offset.saturating_add(size) > self.data.len().unwrap_or(0) {
            return Err(Fault::BadDwarf);
        }
        if self.table.section_name(LE, header).is_ok_and(|name| name.starts_with(ZDEBUG)) {
            return self.store.explain(self.stored_as_zdebug(offset, size).ok_or(Fault::BadDwarf));
        }
        let compressed = header.compression(LE, self.data).or(Err(Fault::BadDwarf));
        Ok(match self.store.explain(compressed)? {
            None => Stored { offset, size, compression: None, len: size },
            Some((it, offset, size)) => Stored {
                offset,
                size,
                compression: Some(it.ch_type.get(LE)),
                len: it.ch_size.get(LE),
            },
        })
    }

    /// The stream comes after a magic word and its length, most significant byte first.
    fn stored_as_zdebug(&self, offset: u64, size: u64) -> Option<Stored> {
        const HEADER: u64 = 12;
        let len = self.data.read_bytes_at(offset, HEADER).ok()?.strip_prefix(b"ZLIB")?;
        Some(Stored {
            offset: offset + HEADER,
            size: size.checked_sub(HEADER)?,
            compression: Some(elf::ELFCOMPRESS_ZLIB),
            len: u64::from_be_bytes(len.try_into().ok()?),
        })
    }

    fn append(&self, stored: Stored, bytes: &mut Vec<u8>) -> Option<()> {
        let mut file = self.file;
        self.store.bytes.spend(stored.len.max(stored.size))?;
        file.seek(SeekFrom::Start(stored.offset)).ok()?;
        let input = BufReader::new(file.take(stored.size));
        let mut inflated: Box<dyn Read> = match stored.compression {
            None => Box::new(input),
            Some(elf::ELFCOMPRESS_ZLIB) => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            Some(elf::ELFCOMPRESS_ZSTD) => Box::new(zstd::Decoder::with_buffer(input).ok()?),
            Some(_) => return None,
        };
        let start = bytes.len();
        bytes.resize(start + stored.len as usize, 0);
        inflated.read_exact(&mut bytes[start..]).ok()
    }
}
