//! Sets of CPUs, written as the kernel writes them: `0-3,8`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::model::Cpu;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(BTreeSet<Cpu>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CpuListError {
    #[error("{0:?} is neither a CPU number nor a range such as 4-7")]
    Malformed(String),
    #[error("CPU numbers lie below {limit}, and {0} does not", limit = Cpu::LIMIT)]
    TooHigh(u32),
}

impl CpuList {
    pub fn contains(&self, cpu: Cpu) -> bool {
        self.0.contains(&cpu)
    }

    pub fn iter(&self) -> impl Iterator<Item = Cpu> {
        self.0.iter().copied()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<Cpu> for CpuList {
    fn from_iter<I: IntoIterator<Item = Cpu>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = CpuListError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut cpus = BTreeSet::new();
        for range in text.split(',').map(str::trim).filter(|range| !range.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (first.trim().parse::<u32>(), last.trim().parse()) {
                (Ok(_), Ok(last)) if last >= Cpu::LIMIT => return Err(CpuListError::TooHigh(last)),
                (Ok(first), Ok(last)) if first <= last => cpus.extend((first..=last).map(Cpu)),
                _ => return Err(CpuListError::Malformed(range.into())),
            }
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<_> = self.iter().collect();
        for (index, run) in cpus.chunk_by(|a, b| a.0 + 1 == b.0).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reread(text: &str) -> Result<String, CpuListError> {
        Ok(text.parse::<CpuList>()?.to_string())
    }

    #[test]
    fn a_list_reads_as_people_and_the_kernel_write_it() {
        assert_eq!(reread("0,2-5\n").unwrap(), "0,2-5");
        assert_eq!(reread(" 7, 1 - 2, 3,").unwrap(), "1-3,7");
        assert_eq!(reread("\n").unwrap(), "");
    }

    #[test]
    fn the_wrong_part_of_a_list_is_named() {
        for wrong in ["5-2", "x", "-1", "1-", "1-2-3"] {
            assert_eq!(reread(&format!("0,{wrong}")), Err(CpuListError::Malformed(wrong.into())));
        }
        assert_eq!(reread("0-4000000000"), Err(CpuListError::TooHigh(4_000_000_000)));
    }
}
