//! The file into which `dwz` moves what several binaries have in common.

use std::ffi::CStr;
use std::path::Path;

use gimli::{EndianSlice, LittleEndian, Reader};

use super::{Dwarf, whole};
use crate::symbols::Fault;
use crate::symbols::companions::Search;
use crate::symbols::elf::Elf;
use crate::symbols::headers::Headers;
use crate::symbols::root::FileId;

/// A name, and an id.
type Link<'f> = (&'f [u8], &'f [u8]);

/// Opens the one that `user` links to, if it does. `user` lies at `path`.
pub fn read<'a>(
    user: &Elf<'_, 'a>,
    path: &Path,
    search: Search<'_>,
) -> Option<Result<(Dwarf<'a>, FileId), Fault>> {
    let link @ (_, id) = gnu_link(user).or_else(|| debug_sup(user))?;
    let read = |shared: &Elf<'_, 'a>| match own_id(shared).as_deref() == Some(id) {
        true => Ok((whole(shared)?, shared.file_id)),
        false => Err(Fault::Stale),
    };
    Some(search.shared(link, path, |file| Elf::parse(file, user.store, read)))
}

/// The id that a link to this file has.
fn own_id(elf: &Elf<'_, '_>) -> Option<Vec<u8>> {
    match debug_sup(elf) {
        Some(([], checksum)) => Some(checksum.into()),
        _ => Headers::of(elf.file)?.build_id,
    }
}

fn gnu_link<'f>(elf: &Elf<'f, '_>) -> Option<Link<'f>> {
    let section = elf.link(".gnu_debugaltlink")?;
    let name = CStr::from_bytes_until_nul(section).ok()?.to_bytes();
    Some((name, &section[name.len() + 1..]))
}

/// DWARF 5's form of the link: a version, a flag, a name and a checksum. The shared file has one
/// too, with no name.
fn debug_sup<'f>(elf: &Elf<'f, '_>) -> Option<Link<'f>> {
    let section = elf.link(".debug_sup")?;
    let mut fields = EndianSlice::new(section.get(3..)?, LittleEndian);
    let name = fields.read_null_terminated_slice().ok()?;
    fields.read_uleb128().ok()?;
    Some((name.slice(), fields.slice()))
}
