//! How many bytes each access covers. SPE reports only where it begins.

use super::geometry::{Bytes, LineSize};
use super::instruction::{Instructions, Width};
use super::line::{Address, Line};
use super::party::{Access, Party};

/// The size of one access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub bytes: u8,
    pub inferred: bool,
    /// A vector store that, if it is twice as wide as inferred, covers what another thread reads.
    pub doubtful: bool,
}

/// Sizes the accesses of one line.
pub struct Ruler<'a> {
    instructions: &'a Instructions,
    size: LineSize,
    starts: Bytes,
    written: Bytes,
    read_as_integer: Bytes,
    /// For each instruction, the bits that are set in any of its offsets. Sorted.
    offset_bits: Vec<(Address, u8)>,
}

impl<'a> Ruler<'a> {
    /// The width of a general register.
    const WORD: u8 = 8;
    /// The width of a SIMD register.
    const QUAD: u8 = 16;

    pub fn new(line: &Line, instructions: &'a Instructions, size: LineSize) -> Self {
        let (starts, written, read_as_integer, offset_bits) = Default::default();
        let mut ruler = Self { instructions, size, starts, written, read_as_integer, offset_bits };
        for (party, access) in line.accesses() {
            if ruler.is_probe(party, access) {
                continue;
            }
            ruler.starts |= access.starts;
            if access.form.writes() {
                ruler.written |= access.starts;
            } else if !access.form.is_simd() {
                ruler.read_as_integer |= access.starts;
            }
            let bits = access.starts.iter().fold(0, |bits, offset| bits | offset);
            let code = party.code(access);
            match ruler.offset_bits.binary_search_by_key(&code, |&(code, _)| code) {
                Ok(index) => ruler.offset_bits[index].1 |= bits,
                Err(index) => ruler.offset_bits.insert(index, (code, bits)),
            }
        }
        ruler
    }

    /// The offsets at which any access but a probe begins.
    pub fn starts(&self) -> Bytes {
        self.starts
    }

    pub fn is_probe(&self, party: &Party, access: &Access) -> bool {
        self.instructions.get(&party.code(access)).is_some_and(|it| it.is_probe)
    }

    /// The size of `access` where it begins at `offset`, as far as it lies in this line.
    pub fn extent(&self, party: &Party, access: &Access, offset: u8) -> Extent {
        let code = party.code(access);
        let vector = access.form.vector_bytes().filter(|_| !access.partial);
        let decoded = match self.instructions.get(&code).and_then(|it| it.width) {
            Some(Width::Bytes(bytes)) => Some(bytes.into()),
            Some(Width::VectorEighths(eighths)) => vector.map(|v| v / 8 * u16::from(eighths)),
            None => None,
        };
        let (bytes, doubtful) = match decoded.or(vector) {
            Some(bytes) => (bytes.clamp(1, LineSize::MAX_BYTES as u16) as u8, false),
            None => self.infer(party, access, offset),
        };
        let bytes = bytes.min(self.size.bytes() - offset);
        Extent { bytes, inferred: decoded.is_none(), doubtful }
    }

    /// Data is aligned to its size, and a field ends where the next one begins.
    fn infer(&self, party: &Party, access: &Access, offset: u8) -> (u8, bool) {
        let found = self.offset_bits.binary_search_by_key(&party.code(access), |&(code, _)| code);
        let bits = found.map_or(offset, |index| self.offset_bits[index].1);
        let alignment = 1 << (bits | Self::QUAD).trailing_zeros();
        let room = self.starts.after(offset).first().map_or(u8::MAX, |next| next - offset);
        let narrow = alignment.min(room).min(Self::WORD);

        let may_be_quad = alignment == Self::QUAD && access.form.is_simd() && access.form.writes();
        let rest = Bytes::span(offset, Self::QUAD).after(offset);
        if !may_be_quad || room >= Self::QUAD || self.written.overlaps(rest) {
            return (narrow, false);
        }
        // Something that is read but never written lies in the store's shadow. Compilers fill
        // neighbouring integers with one vector store. Two doubles could be either.
        if self.read_as_integer.overlaps(rest) && !Self::updates(party, offset) {
            return (Self::QUAD, false);
        }
        (narrow, !Self::updates(party, offset))
    }

    /// Whether the party also loads a float from `offset`, as one that accumulates there does.
    fn updates(party: &Party, offset: u8) -> bool {
        party.accesses.iter().any(|access| {
            access.starts.contains(offset) && access.form.is_simd() && !access.form.writes()
        })
    }
}
