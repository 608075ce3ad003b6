//! Kernel symbols from `/proc/kallsyms`, which is scanned and not kept: it has 200,000 lines.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::sync::Arc;

use super::{Code, Datum, Fault, text};

#[derive(Clone)]
struct Symbol {
    start: u64,
    is_code: bool,
    name: Arc<str>,
    module: Arc<str>,
}

#[derive(Default)]
pub struct Kallsyms {
    known: HashMap<u64, Option<Symbol>>,
    /// The kernel's own image. Other data is on the heap, and not worth a scan.
    image: Option<Range<u64>>,
    /// The kernel showed only zeros. That takes long, so now its first line has to promise more.
    is_hidden: bool,
}

impl Kallsyms {
    const MAX_BYTES: u64 = 128 << 20;
    const MAX_KNOWN: usize = 16_384;
    /// Symbols have no sizes, so one is taken to reach the next, or this far.
    const REACH: u64 = 64 << 10;

    /// Whichever of these addresses are new, and worth a scan. They come in ascending order.
    pub fn lacks(&mut self, code: &[u64], data: &[u64]) -> Vec<u64> {
        if self.known.len() > Self::MAX_KNOWN {
            let asked: HashSet<_> = code.iter().chain(data).collect();
            self.known.retain(|va, _| asked.contains(va));
        }
        let data =
            data.iter().filter(|va| self.image.as_ref().is_none_or(|image| image.contains(va)));
        let mut new: Vec<_> = code.iter().chain(data).copied().collect();
        new.retain(|va| !self.known.contains_key(va));
        new.sort_unstable();
        new
    }

    /// Looks up what it [lacks](Self::lacks).
    pub fn learn(&mut self, new: &[u64], file: File) -> Result<(), Fault> {
        let mut file = BufReader::new(file);
        if self.is_hidden && file.fill_buf()?.starts_with(&[b'0'; 16]) {
            return Err(Fault::Hidden);
        }
        self.scan(file, new)
    }

    fn scan(&mut self, file: impl BufRead, wanted: &[u64]) -> Result<(), Fault> {
        // For each address, the nearest symbol that lies after the address before it.
        let mut nearest: Vec<Option<Symbol>> = vec![None; wanted.len()];
        let mut image: Option<Range<u64>> = None;
        text::for_each_line(file, Self::MAX_BYTES, |mut line| {
            let Some(start @ (0x8000_0000_0000_0000..)) = text::hex(text::word(&mut line)) else {
                return;
            };
            let (kind, name) = (text::word(&mut line), text::word(&mut line));
            if line.is_empty() {
                let image = image.get_or_insert(start..start);
                *image = image.start.min(start)..image.end.max(start.saturating_add(Self::REACH));
            }
            let Some(slot) = nearest.get_mut(wanted.partition_point(|&va| va < start)) else {
                return;
            };
            let va = wanted[wanted.partition_point(|&va| va < start)];
            if va - start < Self::REACH && slot.as_ref().is_none_or(|best| best.start <= start) {
                let is_code = matches!(kind, b"t" | b"T" | b"w" | b"W");
                let module = text::name(if line.is_empty() { b"[kernel]" } else { line });
                *slot = Some(Symbol { start, is_code, name: text::symbol(name), module });
            }
        })?;
        self.is_hidden = image.is_none();
        self.image = Some(image.ok_or(Fault::Hidden)?);
        let mut latest = None;
        for (&va, symbol) in wanted.iter().zip(nearest) {
            latest = symbol.or(latest).filter(|symbol| va - symbol.start < Self::REACH);
            self.known.insert(va, latest.clone());
        }
        Ok(())
    }

    fn symbol(&self, va: u64, is_code: bool) -> Option<&Symbol> {
        self.known.get(&va)?.as_ref().filter(|symbol| symbol.is_code == is_code)
    }

    pub fn code(&self, pc: u64) -> Option<Code> {
        let Symbol { name, module, .. } = self.symbol(pc, true)?.clone();
        Some(Code { function: Some(name), module: Some(module), ..Code::default() })
    }

    pub fn datum(&self, va: u64) -> Option<Datum> {
        self.symbol(va, false).map(|symbol| Datum::at(symbol.name.clone(), va - symbol.start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_belongs_to_the_nearest_symbol_below_it() {
        let file = "ffff800008010000 T schedule\nffff800008010100 t try_to_wake_up\n\
                    ffff800009000000 D jiffies\nffff800001000000 t xmit\t[hns3]\n";
        let [xmit, wake, wake_later, jiffies, heap] =
            [0x0100_0010, 0x0801_0104, 0x0801_0108, 0x0900_0008, 0x7000_0000]
                .map(|va| 0xffff_8000 << 32 | va);
        let mut kallsyms = Kallsyms::default();
        kallsyms.scan(file.as_bytes(), &[xmit, wake, wake_later, jiffies, heap]).unwrap();

        let function = |pc| kallsyms.code(pc).and_then(|code| code.function);
        assert_eq!(
            [function(wake), function(wake_later)],
            [0, 1].map(|_| Some("try_to_wake_up".into()))
        );
        assert_eq!(kallsyms.code(xmit).unwrap().module.as_deref(), Some("[hns3]"));
        assert_eq!(kallsyms.datum(jiffies).unwrap().to_string(), "jiffies+8");
        assert_eq!((kallsyms.datum(heap), function(jiffies)), (None, None));
    }

    #[test]
    fn zeroed_addresses_are_reported_and_not_read_again_until_they_show() {
        const PC: u64 = 0xffff_8000_0801_0000;
        let (mut kallsyms, file) = (Kallsyms::default(), tempfile::NamedTempFile::new().unwrap());
        let mut learn = |text: u64, schedule: u64| {
            std::fs::write(&file, format!("{text:016x} T _text\n{schedule:016x} T schedule\n"))
                .unwrap();
            kallsyms.learn(&[PC], file.reopen().unwrap())
        };
        assert_eq!(learn(0, 0), Err(Fault::Hidden));
        assert_eq!(learn(0, PC), Err(Fault::Hidden), "the rest is not read");
        assert_eq!(learn(PC - 4096, PC), Ok(()));
        assert_eq!(kallsyms.code(PC).unwrap().function.as_deref(), Some("schedule"));
    }
}
