//! What a recording says about the machine and the trace: features, `AUXTRACE_INFO` and
//! `TIME_CONV`.

use std::collections::BTreeMap;

use bytes::{Buf, TryGetError};
use foldhash::HashMap;

use super::attrs::{Attr, Attrs};
use super::caveat::Mismatch;
use super::error::{Error, within};
use crate::model::{BuildId, Clock, Cpu, Events, Midr, Origin, Period};

pub mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const OS_RELEASE: u64 = 4;
    pub const NR_CPUS: u64 = 7;
    pub const CPUID: u64 = 9;
    pub const LINE_SIZE: u64 = 34;

    pub const USED: [u64; 5] = [BUILD_ID, OS_RELEASE, NR_CPUS, CPUID, LINE_SIZE];
}

const AUXTRACE_ARM_SPE: u32 = 4;
const MAX_BUILD_ID_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Metadata {
    pub attrs: Attrs,
    /// From the command line. It wins over the file.
    pub midr_override: Option<Midr>,
    /// Whether the file ends within its feature sections.
    pub is_cut: bool,
    pub line_size: Option<u32>,
    pub online_cpus: Option<u32>,
    /// The SPE PMU's type, once `AUXTRACE_INFO` has come.
    pub pmu: Option<u32>,
    /// Empty with version 1 metadata.
    pub cpus: BTreeMap<Cpu, CpuInfo>,
    header_midr: Option<Midr>,
    /// From Linux 6.17 the driver runs periods below the CPU's recommended minimum.
    allows_short_periods: bool,
    clock: Option<Clock>,
    build_ids: HashMap<Box<[u8]>, BuildId>,
    build_id_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct CpuInfo {
    midr: Midr,
    /// Absent on a CPU without SPE.
    pub pmu: Option<u32>,
    min_interval: u64,
    snoop_event: bool,
}

/// How one CPU was set to sample.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub period: Period,
    pub jitter: bool,
}

/// The text before the first NUL.
pub fn name(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Metadata {
    /// Takes in a feature section. One that is damaged tells nothing.
    pub fn feature(&mut self, feature: u64, mut data: &[u8]) {
        let text =
            data.get(4..).and_then(|text| str::from_utf8(name(text)).ok()).unwrap_or_default();
        match feature {
            feature::CPUID => self.header_midr = text.parse().ok(),
            feature::LINE_SIZE => self.line_size = data.try_get_u32_le().ok(),
            feature::NR_CPUS => {
                self.online_cpus = data.get(4..).and_then(|mut n| n.try_get_u32_le().ok());
            }
            feature::OS_RELEASE => {
                let version = text.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
                self.allows_short_periods = version.ge([6, 17]);
            }
            feature::BUILD_ID => {
                while let Some((header, rest)) = super::Header::split(data)
                    && let Some((body, rest)) =
                        header.body_len().and_then(|len| rest.split_at_checked(len))
                {
                    self.add_build_id(header.misc, body);
                    data = rest;
                }
            }
            _ => {}
        }
    }

    /// Takes in a pid, 20 bytes of id, 4 bytes that may hold its length, and a path.
    pub fn add_build_id(&mut self, misc: u16, body: &[u8]) {
        const HAS_LENGTH: u16 = 1 << 15;
        self.build_id_bytes += body.len();
        if let Some((fields, path)) = body.split_first_chunk::<28>()
            && self.build_id_bytes <= MAX_BUILD_ID_BYTES
        {
            let len = if misc & HAS_LENGTH != 0 { fields[24].min(20) } else { 20 };
            self.build_ids.insert(name(path).into(), BuildId(fields[4..][..len.into()].into()));
        }
    }

    pub fn build_id(&self, path: &[u8]) -> Option<BuildId> {
        // The kernel's mapping is named for its first symbol too.
        const KERNEL: &[u8] = b"[kernel.kallsyms]";
        self.build_ids.get(if path.starts_with(KERNEL) { KERNEL } else { path }).cloned()
    }

    pub fn time_conv(&mut self, mut body: &[u8]) -> Result<(), TryGetError> {
        let (shift, mult, zero) =
            (body.try_get_u64_le()?, body.try_get_u64_le()?, body.try_get_u64_le()?);
        let mut clock = Clock { shift: shift as u8, mult: mult as u32, zero, ..Clock::NANOSECONDS };
        let mut usable = shift < 64 && clock.mult != 0;
        // Older perf stops here.
        if let (Ok(cycles), Ok(mask), &[has_zero, is_short, ..]) =
            (body.try_get_u64_le(), body.try_get_u64_le(), body)
        {
            usable &= has_zero != 0;
            if is_short != 0 {
                (clock.cycles, clock.mask) = (cycles, mask);
            }
        }
        self.clock = usable.then_some(clock);
        Ok(())
    }

    pub fn auxtrace_info(&mut self, mut body: &[u8]) -> Result<(), Error> {
        const DAMAGED: Error = Error::Damaged("SPE metadata");
        let kind = body.try_get_u64_le().map_err(|_| DAMAGED)? as u32;
        if kind != AUXTRACE_ARM_SPE {
            return Err(Error::OtherTrace(kind));
        }
        let words: Vec<u64> =
            body.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let (pmu, count, mut rest) = match words[..] {
            // Version 1 has no version field.
            [pmu, _per_cpu_mmaps] => (pmu, 0, &[][..]),
            [_version, header_len, pmu, count, ..] => {
                (pmu, count, words.get(header_len as usize..).ok_or(DAMAGED)?)
            }
            _ => return Err(DAMAGED),
        };
        self.pmu = Some(pmu as u32);
        for _ in 0..within("number of CPUs", count, Cpu::LIMIT.into())? {
            let [_magic, cpu, len, more @ ..] = rest else { return Err(DAMAGED) };
            let Some(([midr, pmu, min_interval, newer @ ..], next)) =
                more.split_at_checked(*len as usize)
            else {
                return Err(DAMAGED);
            };
            let info = CpuInfo {
                midr: Midr(*midr as u32),
                pmu: (*pmu as u32 != u32::MAX).then_some(*pmu as u32),
                min_interval: *min_interval,
                snoop_event: newer
                    .first()
                    .is_some_and(|events| events & Events::DATA_SNOOPED.bits() != 0),
            };
            self.cpus.insert(cpu_number(*cpu)?, info);
            rest = next;
        }
        Ok(())
    }

    /// A thread's trace may come from any CPU, so it has a model only if they all have the same.
    fn info(&self, cpu: Option<Cpu>) -> Option<&CpuInfo> {
        let Some(cpu) = cpu else {
            let model = |info: &CpuInfo| (info.midr.implementer(), info.midr.part());
            let first = self.cpus.values().next()?;
            return self.cpus.values().all(|info| model(info) == model(first)).then_some(first);
        };
        self.cpus.get(&cpu)
    }

    pub fn origin(&self, cpu: Option<Cpu>) -> Origin {
        let info = self.info(cpu);
        let recorded =
            if self.cpus.is_empty() { self.header_midr } else { info.map(|info| info.midr) };
        let snoop_event = info.is_some_and(|info| info.snoop_event);
        Origin { cpu, midr: self.midr_override.or(recorded), snoop_event, clock: self.clock }
    }

    pub fn sampling(&self, cpu: Option<Cpu>) -> Option<Sampling> {
        const JITTER: u64 = 1 << 16;
        let (attr, info) = (self.event(cpu)?, self.info(cpu).filter(|info| info.pmu.is_some()));
        let floor = info.filter(|_| !self.allows_short_periods).map_or(0, |info| info.min_interval);
        Some(Sampling {
            period: Period::new(attr.period.max(floor)),
            jitter: attr.config & JITTER != 0,
        })
    }

    pub fn mismatch(&self, cpu: Cpu) -> Option<Mismatch> {
        const TS_ENABLE: u64 = 1 << 0;
        match self.event(Some(cpu)) {
            Some(attr) if attr.config & TS_ENABLE == 0 => Some(Mismatch::NoTimestamps),
            _ if self.clock.is_none() => Some(Mismatch::NoConversion),
            attr => attr?.has_other_clock().then_some(Mismatch::OtherClock),
        }
    }

    /// The SPE event of the CPU's PMU, or else of the first.
    fn event(&self, cpu: Option<Cpu>) -> Option<&Attr> {
        let of_cpu = self.info(cpu).and_then(|info| self.attrs.of_pmu(info.pmu?));
        of_cpu.or_else(|| self.attrs.of_pmu(self.pmu?))
    }
}

pub fn cpu_number(number: u64) -> Result<Cpu, Error> {
    within("CPU number", number, u64::from(Cpu::LIMIT) - 1).map(|number| Cpu(number as u32))
}
