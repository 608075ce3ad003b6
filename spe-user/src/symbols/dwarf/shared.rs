//! The file into which `dwz` moves what several binaries have in common.

use std::path::Path;

use gimli::{EndianSlice, LittleEndian, Reader};
use object::{Object, ObjectSection};

use super::{Dwarf, whole};
use crate::symbols::Fault;
use crate::symbols::companions::Search;
use crate::symbols::elf::{Elf, Store};

/// Reads the one that `user` links to, if it does. `user` lies at `path`.
pub fn read<'a>(
    user: &Elf<'_>,
    path: &Path,
    search: Search<'_>,
    store: &'a Store,
) -> Option<Result<Dwarf<'a>, Fault>> {
    let link @ (_, id) =
        user.object.gnu_debugaltlink().ok().flatten().or_else(|| debug_sup(user))?;
    let read = |shared: &Elf<'_>| match own_id(shared) == Some(id) {
        true => whole(shared, store),
        false => Err(Fault::Stale),
    };
    Some(search.shared(link, path, |file| store.parse(file, read)))
}

/// The id that a link to this file has.
fn own_id<'f>(elf: &Elf<'f>) -> Option<&'f [u8]> {
    match debug_sup(elf) {
        Some(([], checksum)) => Some(checksum),
        _ => elf.object.build_id().ok()?,
    }
}

/// DWARF 5's form of the link: a version, a flag, a name and a checksum. The shared file has one
/// too, with no name.
fn debug_sup<'f>(elf: &Elf<'f>) -> Option<(&'f [u8], &'f [u8])> {
    let section = elf.object.section_by_name(".debug_sup")?.data().ok()?;
    let mut fields = EndianSlice::new(section.get(3..)?, LittleEndian);
    let name = fields.read_null_terminated_slice().ok()?;
    fields.read_uleb128().ok()?;
    Some((name.slice(), fields.slice()))
}
