//! The PMUs that perf lists in sysfs, and how each spells its events.

use std::fs;
use std::num::ParseIntError;
use std::path::PathBuf;

use super::{CpuList, Error, Paths, optional, read, read_with};

/// One folder of `bus/event_source/devices`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    pub name: String,
    folder: PathBuf,
}

/// The fields of a `perf_event_attr` that select an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventCode {
    /// `type`, which names the PMU.
    pub kind: u32,
    /// `config`, `config1` and `config2`.
    pub config: [u64; 3],
}

impl Paths {
    /// In order of name.
    pub fn pmus(&self) -> Result<Vec<Pmu>, Error> {
        let path = self.sysfs.join("bus/event_source/devices");
        let pmu = |entry: fs::DirEntry| Pmu {
            name: entry.file_name().to_string_lossy().into_owned(),
            folder: entry.path(),
        };
        let pmus = fs::read_dir(&path).and_then(|list| list.map(|entry| entry.map(pmu)).collect());
        let mut pmus: Vec<_> = pmus.map_err(|source| Error::Unreadable { path, source })?;
        pmus.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(pmus)
    }
}

impl Pmu {
    /// The CPUs in `cpumask` or, for a core PMU, in `cpus`. Some may be offline.
    pub fn cpus(&self, file: &str) -> Result<Option<CpuList>, Error> {
        optional(read(&self.folder.join(file)))
    }

    /// A number under `caps/`.
    pub fn capability(&self, name: &str) -> Result<Option<u64>, Error> {
        optional(read_with(&self.folder.join("caps").join(name), number))
    }

    /// An event under `events/`.
    pub fn event(&self, name: &str) -> Result<Option<EventCode>, Error> {
        let terms = optional(read::<String>(&self.folder.join("events").join(name)))?;
        terms.map(|terms| self.encode(&terms)).transpose()
    }

    /// Encodes terms such as `event=0x11,long` by the bit ranges under `format/`.
    pub fn encode(&self, terms: &str) -> Result<EventCode, Error> {
        let mut code = EventCode { kind: read(&self.folder.join("type"))?, config: [0; 3] };
        for term in terms.split(',') {
            let (field, value) = term.split_once('=').unwrap_or((term, "1"));
            read_with(&self.folder.join("format").join(field), |format| {
                let value = number(value).ok();
                let placed = value.and_then(|value| place(value, format, &mut code.config));
                placed.ok_or_else(|| format!("{term} does not fit {format}"))
            })?;
        }
        Ok(code)
    }
}

/// Spreads `value`, low bits first, over a format such as `config:0-7,32-35`.
fn place(mut value: u64, format: &str, config: &mut [u64; 3]) -> Option<()> {
    let (word, ranges) = format.split_once(':')?;
    let word = ["config", "config1", "config2"].iter().position(|&name| name == word)?;
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        for bit in low.parse().ok()?..=high.parse().ok()? {
            config[word] |= (value & 1).checked_shl(bit)?;
            value >>= 1;
        }
    }
    (value == 0).then_some(())
}

fn number(text: &str) -> Result<u64, ParseIntError> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Fixture;

    #[test]
    fn terms_land_where_the_formats_say() {
        let host = Fixture::new(&[
            ("sys/bus/event_source/devices/cpu/type", "4"),
            ("sys/bus/event_source/devices/cpu/format/event", "config:0-7,32-35"),
            ("sys/bus/event_source/devices/cpu/format/long", "config1:1"),
            ("sys/bus/event_source/devices/cpu/events/wide", "event=0x1c2,long"),
        ]);
        let pmu = &host.paths.pmus().unwrap()[0];
        let wide = EventCode { kind: 4, config: [0x1_0000_00c2, 2, 0] };
        assert_eq!(pmu.event("wide").unwrap(), Some(wide));
        assert_eq!(pmu.event("absent").unwrap(), None);
        assert!(pmu.encode("event=0x1000").unwrap_err().to_string().contains("does not fit"));
        assert!(pmu.encode("umask=1").unwrap_err().is_not_found());
    }
}
