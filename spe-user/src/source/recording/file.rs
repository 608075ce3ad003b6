//! The sections of a perf.data file that lie outside its records.

use std::io::{Read, Seek, SeekFrom};

use bytes::Buf;

use super::attrs::{Attr, MAX_ATTRS, MAX_IDS};
use super::error::{Error, within};
use super::metadata::{Metadata, feature};

pub const HEADER_LEN: u64 = 104;
const MAX_ATTR_LEN: u64 = 4096;
pub const MAX_FEATURE_LEN: u64 = 16 << 20;

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    len: u64,
}

impl Section {
    fn take(bytes: &mut &[u8]) -> Self {
        Self { offset: bytes.get_u64_le(), len: bytes.get_u64_le() }
    }

    /// `None` if the section reaches past `file_len`.
    fn read(self, file: &mut (impl Read + Seek), file_len: u64) -> Result<Option<Vec<u8>>, Error> {
        if self.offset.saturating_add(self.len) > file_len {
            return Ok(None);
        }
        let mut bytes = vec![0; self.len as usize];
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut bytes)?;
        Ok(Some(bytes))
    }
}

/// Reads the events and features into `metadata`, and leaves `file` at the first record. Returns
/// the length of the records, unless perf died before it wrote that down.
pub fn open(file: &mut (impl Read + Seek), metadata: &mut Metadata) -> Result<Option<u64>, Error> {
    let file_len = file.seek(SeekFrom::End(0))?;
    let mut read = |section: Section| section.read(file, file_len);

    let header = read(Section { offset: 0, len: HEADER_LEN })?.ok_or(Error::CutShort("header"))?;
    let mut header = &header[16..];
    let entry_len = within("size of an event", header.get_u64_le(), MAX_ATTR_LEN)?;
    let [attrs, data, _event_types] = [(); 3].map(|()| Section::take(&mut header));
    let features = header.get_u64_le();
    let attr_len = entry_len.checked_sub(16).ok_or(Error::Damaged("header"))? as usize;

    within("number of events", attrs.len / entry_len, MAX_ATTRS)?;
    for entry in
        read(attrs)?.ok_or(Error::CutShort("list of events"))?.chunks_exact(entry_len as usize)
    {
        let (attr, mut ids) = entry.split_at(attr_len);
        let attr = Attr::parse(attr).map_err(|_| Error::Damaged("list of events"))?;
        let ids = Section::take(&mut ids);
        within("number of event ids", ids.len / 8, MAX_IDS)?;
        metadata.attrs.add(attr, &read(ids)?.ok_or(Error::CutShort("list of events"))?)?;
    }

    // After the records comes a table with one section for each feature bit that is set.
    for feature in
        (0..u64::BITS.into()).filter(|feature| data.len > 0 && features >> feature & 1 == 1)
    {
        let place = 16 * u64::from((features & ((1 << feature) - 1)).count_ones());
        let offset = data.offset.saturating_add(data.len).saturating_add(place);
        let Some(entry) = read(Section { offset, len: 16 })? else {
            metadata.is_cut = true;
            break;
        };
        let section = Section::take(&mut &entry[..]);
        metadata.is_cut |= section.offset.saturating_add(section.len) > file_len;
        if feature::USED.contains(&feature) {
            within("size of a feature section", section.len, MAX_FEATURE_LEN)?;
            metadata.feature(feature, &read(section)?.unwrap_or_default());
        }
    }

    file.seek(SeekFrom::Start(data.offset.min(file_len)))?;
    Ok((data.len > 0).then_some(data.len))
}
