//! How many bytes each access covers. SPE reports only where it begins.

use std::collections::BTreeMap;

use super::geometry::{Bytes, LineSize};
use super::instruction::{Instruction, Instructions, Width};
use super::line::{Address, Line};
use super::party::{Access, Party};
use super::touch::Form;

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
    /// For each instruction whose width may have to be inferred, the bits that are set in any of its
    /// offsets.
    offset_bits: BTreeMap<Address, u8>,
    /// What the lumps are taken to be made of.
    usual: BTreeMap<(Form, u8), Instruction>,
}

impl<'a> Ruler<'a> {
    /// The width of a general register.
    const WORD: u8 = 8;
    /// The width of a SIMD register.
    const QUAD: u8 = 16;

    pub fn new(line: &Line, instructions: &'a Instructions, size: LineSize) -> Self {
        let (starts, written, read_as_integer, offset_bits) = Default::default();
        let has_lumps = line.accesses().any(|(_, access)| access.is_lump());
        let usual = if has_lumps { usual(line, instructions) } else { BTreeMap::new() };
        let mut ruler =
            Self { instructions, size, starts, written, read_as_integer, offset_bits, usual };
        for (party, access) in line.accesses() {
            let Instruction { width, is_probe, .. } = ruler.instruction(party, access);
            if is_probe {
                continue;
            }
            ruler.starts |= access.starts;
            if access.form.writes() {
                ruler.written |= access.starts;
            } else if !access.form.is_simd() {
                ruler.read_as_integer |= access.starts;
            }
            if !access.is_lump() && !matches!(width, Some(Width::Bytes(_))) {
                let bits = ruler.offset_bits.entry(party.code(access)).or_default();
                access.starts.iter().for_each(|offset| *bits |= offset);
            }
        }
        ruler
    }

    /// The offsets at which any access but a probe begins.
    pub fn starts(&self) -> Bytes {
        self.starts
    }

    fn instruction(&self, party: &Party, access: &Access) -> Instruction {
        let known = match access.is_lump() {
            true => access.starts.first().and_then(|first| self.usual.get(&(access.form, first))),
            false => self.instructions.get(&party.code(access)),
        };
        known.copied().unwrap_or_default()
    }

    pub fn is_probe(&self, party: &Party, access: &Access) -> bool {
        self.instruction(party, access).is_probe
    }

    /// The size of `access` where it begins at `offset`, as far as it lies in this line.
    pub fn extent(&self, party: &Party, access: &Access, offset: u8) -> Extent {
        let vector = access.form.vector_bytes().filter(|_| !access.partial);
        let decoded = match self.instruction(party, access).width {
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
        let bits = self.offset_bits.get(&party.code(access)).copied().unwrap_or(offset);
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

/// For each form and offset, what most of the listed instructions are, by Boyer and Moore's vote.
/// Each has one voice, since a lump's are all rare.
fn usual(line: &Line, instructions: &Instructions) -> BTreeMap<(Form, u8), Instruction> {
    let mut votes = BTreeMap::new();
    for (party, access) in line.listed() {
        let decoded = instructions.get(&party.code(access)).filter(|it| it.width.is_some());
        let Some(&decoded) = decoded else { continue };
        let vote = Instruction { is_locking: false, ..decoded };
        for offset in access.starts.iter() {
            match votes.entry((access.form, offset)).or_insert((vote, 0)) {
                tied @ (_, 0) => *tied = (vote, 1),
                (leader, lead) => *lead += if *leader == vote { 1 } else { -1 },
            }
        }
    }
    let decided = votes.into_iter().filter(|&(_, (_, lead))| lead > 0);
    decided.map(|(kind, (leader, _))| (kind, leader)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sharing::tests::falsely_shared_line;

    #[test]
    fn a_width_that_is_not_known_in_bytes_is_inferred_from_all_offsets_of_its_instruction() {
        let mut line = falsely_shared_line();
        line.parties[0].accesses[0].starts = Bytes::at(20) | Bytes::at(32);
        let (party, access) = line.accesses().next().unwrap();
        for (width, bytes) in
            [(None, 4), (Some(Width::VectorEighths(8)), 4), (Some(Width::Bytes(2)), 2)]
        {
            let known = [(party.code(access), Instruction { width, ..Instruction::default() })];
            let known = Instructions::from_iter(known);
            let ruler = Ruler::new(&line, &known, LineSize::default());
            assert_eq!(ruler.extent(party, access, 32).bytes, bytes, "{width:?}");
        }
    }
}
