//! What a binary may cost.
//!
//! Time is counted in reads, so that a recording gives the same report on any machine.

use std::cell::Cell;
use std::fs::File;
use std::ops::Range;

use object::{ReadCache, ReadRef};

/// What one look into one binary may cost.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes that are held in memory beside the latest pages, for all of its files.
    pub bytes: u64,
    /// Those of a debug file that only its checksum tells from another build's.
    pub summed_bytes: u64,
    /// The bytes of the pages that each step of a look-up loads. An inflated one counts more.
    pub loads: u64,
    /// The fields that are parsed to search the symbols and list the units.
    pub unit_reads: u64,
    /// Those that are parsed to find source lines.
    pub line_reads: u64,
    /// Those that are parsed to find members.
    pub member_reads: u64,
}

impl Limits {
    pub const LIVE: Self = Self {
        bytes: 64 << 20,
        summed_bytes: 1 << 30,
        loads: 16 << 30,
        unit_reads: 1 << 25,
        line_reads: 1 << 28,
        member_reads: 1 << 29,
    };
    pub const RECORDING: Self = Self {
        bytes: 2 << 30,
        summed_bytes: 16 << 30,
        loads: 128 << 30,
        unit_reads: 1 << 27,
        line_reads: 1 << 30,
        member_reads: 1 << 32,
    };
}

/// The largest of some holders of names, without which the rest stay within a limit.
pub fn excess<'a, T: 'a>(
    holders: impl Iterator<Item = &'a mut T>,
    names: fn(&T) -> usize,
) -> impl Iterator<Item = &'a mut T> {
    const MAX_NAMES: usize = 65_536;
    let (mut holders, mut total) = (Vec::from_iter(holders), 0);
    holders.sort_by_key(|holder| names(holder));
    holders.into_iter().filter(move |holder| {
        total += names(holder);
        total > MAX_NAMES
    })
}

#[derive(Debug)]
pub struct Budget(Cell<Option<u64>>);

impl Budget {
    pub fn new(amount: u64) -> Self {
        Self(Cell::new(Some(amount)))
    }

    pub fn refill(&self, amount: u64) {
        self.0.set(Some(amount));
    }

    #[inline]
    pub fn spend(&self, amount: u64) -> Option<()> {
        self.0.set(self.0.get()?.checked_sub(amount));
        self.0.get().map(drop)
    }

    /// Spends on what can be done without: if that is too much, the budget stays as it is.
    pub fn afford(&self, amount: u64) -> Option<()> {
        (self.0.get()? >= amount).then(|| self.spend(amount))?
    }

    /// Runs `work`, which exhausts the whole budget if it spends more than `most`.
    pub fn at_most<T>(&self, most: u64, work: impl FnOnce() -> T) -> T {
        let withheld = self.0.get().map_or(0, |left| left.saturating_sub(most));
        self.spend(withheld);
        let done = work();
        self.give_back(withheld);
        done
    }

    pub fn lend(&self, amount: usize) -> gimli::Result<Loan<'_>> {
        let mut loan = Loan { budget: self, amount: 0 };
        loan.raise(amount).map(|()| loan)
    }

    fn give_back(&self, amount: u64) {
        self.0.update(|left| left.map(|left| left + amount));
    }

    /// Returns what a reader would, from now on.
    pub fn exhaust(&self) -> gimli::Error {
        self.0.set(None);
        gimli::Error::Io
    }

    pub fn ran_out(&self) -> bool {
        self.0.get().is_none()
    }
}

/// Memory that counts until this is dropped.
pub struct Loan<'a> {
    budget: &'a Budget,
    amount: u64,
}

impl Loan<'_> {
    pub fn raise(&mut self, amount: usize) -> gimli::Result<()> {
        self.amount += amount as u64;
        self.budget.spend(amount as u64).ok_or(gimli::Error::Io)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.budget.give_back(self.amount);
    }
}

/// The headers of a file, for `object`.
#[derive(Clone, Copy)]
pub struct Rationed<'a> {
    pub file: &'a ReadCache<&'a File>,
    pub bytes: &'a Budget,
}

impl<'a> ReadRef<'a> for Rationed<'a> {
    fn len(self) -> Result<u64, ()> {
        self.file.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.bytes.spend(size).ok_or(())?;
        self.file.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        const SYSTEM_CALL: u64 = 256;
        self.bytes.spend(SYSTEM_CALL).ok_or(())?;
        let text = self.file.read_bytes_at_until(range, delimiter)?;
        self.bytes.spend(text.len() as u64).map(|()| text).ok_or(())
    }
}
