//! One debugging information entry, and what it says of a variable or a type.

use std::iter::successors;
use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DwAt, DwTag, Operation, UnitOffset, constants as dw};

use super::units::{Unit, Units};
use crate::symbols::store::{Metered, Text};
use crate::symbols::text;

/// A static variable, or a part of one.
pub struct Piece {
    pub address: u64,
    /// Within the variable.
    pub offset: u64,
}

impl Piece {
    const MAX: usize = 1024;
}

/// Whatever is unreadable about it is `None`.
#[derive(Clone)]
pub struct Entry<'u, 'a> {
    units: &'u Units<'a>,
    unit: Rc<Unit<'a>>,
    offset: UnitOffset,
}

impl<'u, 'a> Entry<'u, 'a> {
    /// Types can refer to themselves, in a damaged file even without a pointer between.
    pub const MAX_DEPTH: usize = 32;

    pub fn new(units: &'u Units<'a>, unit: Rc<Unit<'a>>, offset: UnitOffset) -> Self {
        Self { units, unit, offset }
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.unit.id, self.offset) == (other.unit.id, other.offset)
    }

    pub fn tag(&self) -> Option<DwTag> {
        self.unit.parsed.entry(self.offset).ok().map(|entry| entry.tag())
    }

    pub fn is_class(&self) -> bool {
        self.tag().is_some_and(super::is_class)
    }

    fn attribute(&self, name: DwAt) -> Option<AttributeValue<Metered<'a>>> {
        self.unit.parsed.entry(self.offset).ok()?.attr_value(name).ok()?
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.attribute(name).is_some()
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.udata_value()
    }

    fn text(&self, name: DwAt) -> Option<Text<'a>> {
        self.unit.text(self.attribute(name)?).ok()
    }

    pub fn name(&self) -> Option<String> {
        let name = self.text(dw::DW_AT_name)?.read_at_most(text::MAX_NAME).ok()?;
        Some(String::from_utf8_lossy(&name).into())
    }

    /// A function's name, mangled if it has such a one.
    pub fn linkage_name(&self) -> Option<Text<'a>> {
        let names = [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name, dw::DW_AT_name];
        self.declarations().find_map(|it| names.into_iter().find_map(|name| it.text(name)))
    }

    fn follow(&self, name: DwAt) -> Option<Self> {
        match self.attribute(name)? {
            AttributeValue::UnitRef(offset) => Some(Self { offset, ..self.clone() }),
            reference => self.units.entry(self.units.target(self.unit.id, reference)?),
        }
    }

    pub fn children(&self) -> Vec<Self> {
        const MAX_CHILDREN: usize = 65_536;
        let Ok(mut tree) = self.unit.parsed.entries_tree(Some(self.offset)) else {
            return Vec::new();
        };
        let Ok(mut children) = tree.root().map(|root| root.children()) else { return Vec::new() };
        let offsets = std::iter::from_fn(|| Some(children.next().ok()??.entry().offset()));
        offsets.take(MAX_CHILDREN).map(|offset| Self { offset, ..self.clone() }).collect()
    }

    fn operations(&self, name: DwAt) -> Option<gimli::OperationIter<Metered<'a>>> {
        Some(self.attribute(name)?.exprloc_value()?.operations(self.unit.parsed.encoding()))
    }

    /// Where a static variable lies. LLVM may keep its fields apart.
    pub fn pieces(&self) -> Vec<Piece> {
        let Unit { dwarf, parsed, .. } = &*self.unit;
        let Some(mut operations) = self.operations(dw::DW_AT_location) else { return Vec::new() };
        let (mut pieces, mut address, mut offset) = (Vec::new(), None, 0u64);
        loop {
            address = match operations.next() {
                Ok(Some(Operation::Address { address })) => Some(address),
                Ok(Some(Operation::AddressIndex { index })) => dwarf.address(parsed, index).ok(),
                // LLVM merges neighbouring globals, and counts from the first.
                Ok(Some(Operation::PlusConstant { value })) => {
                    address.and_then(|base: u64| base.checked_add(value))
                }
                Ok(Some(Operation::Piece { size_in_bits, .. })) if pieces.len() < Piece::MAX => {
                    pieces.extend(address.map(|address| Piece { address, offset }));
                    offset = offset.saturating_add(size_in_bits / 8);
                    None
                }
                Ok(Some(Operation::Piece { .. })) | Err(_) => return pieces,
                Ok(Some(_)) => None,
                Ok(None) => break,
            };
        }
        pieces.extend(address.map(|address| Piece { address, offset }));
        pieces
    }

    /// A member's offset. Those of a union have none, and that of a virtual base is not fixed.
    pub fn start(&self) -> u64 {
        self.bytes_of_bits().map_or_else(|| self.location(), |bytes| bytes.start)
    }

    fn location(&self) -> u64 {
        let expression = || match self.operations(dw::DW_AT_data_member_location)?.next().ok()?? {
            Operation::PlusConstant { value } => Some(value),
            _ => Some(u64::MAX),
        };
        self.number(dw::DW_AT_data_member_location).or_else(expression).unwrap_or(0)
    }

    /// The bytes of its class that a bit field has a part of.
    pub fn bytes_of_bits(&self) -> Option<Range<u64>> {
        let bits = self.number(dw::DW_AT_bit_size)?;
        // The older form counts down from the top of a word. A packed field can stick out there.
        let in_word = || {
            let top = self.location().checked_add(self.number(dw::DW_AT_byte_size)?)?;
            let above = self.attribute(dw::DW_AT_bit_offset)?.sdata_value()?;
            top.checked_mul(8)?.checked_sub_signed(above)?.checked_sub(bits)
        };
        let first = self.number(dw::DW_AT_data_bit_offset).or_else(in_word);
        let first = first.or_else(|| self.location().checked_mul(8))?;
        Some(first / 8..first.checked_add(bits)?.div_ceil(8))
    }

    /// This entry, and then those that a definition may leave its name and type to.
    pub fn declarations(&self) -> impl Iterator<Item = Self> + use<'u, 'a> {
        let declaration = |it: &Self| {
            it.follow(dw::DW_AT_specification).or_else(|| it.follow(dw::DW_AT_abstract_origin))
        };
        successors(Some(self.clone()), declaration).take(Self::MAX_DEPTH)
    }

    /// The type as it is written, and then what each alias or qualifier stands for.
    pub fn types(&self) -> impl Iterator<Item = Self> + use<'u, 'a> {
        let written = self.declarations().find_map(|it| it.follow(dw::DW_AT_type));
        let meant = |it: &Self| match it.is_alias() {
            true => it.follow(dw::DW_AT_type),
            false => None,
        };
        successors(written, meant).take(Self::MAX_DEPTH)
    }

    /// The type, without its aliases and qualifiers.
    pub fn type_of(&self) -> Option<Self> {
        let of = self.types().find(|it| !it.is_alias())?;
        of.definition().or(Some(of))
    }

    fn is_alias(&self) -> bool {
        matches!(
            self.tag(),
            Some(
                dw::DW_TAG_typedef
                    | dw::DW_TAG_const_type
                    | dw::DW_TAG_volatile_type
                    | dw::DW_TAG_restrict_type
                    | dw::DW_TAG_atomic_type
            )
        )
    }

    /// The type that this one stands for, in a type unit or under its name.
    fn definition(&self) -> Option<Self> {
        self.follow(dw::DW_AT_signature).or_else(|| {
            let is_declared = self.is_class() && self.has(dw::DW_AT_declaration);
            self.units.entry(is_declared.then(|| self.units.definition(&self.unit, self.offset))??)
        })
    }

    /// An array's lengths, outermost first.
    pub fn dimensions(&self) -> Vec<Option<u64>> {
        let length = |range: &Self| {
            // An array of no elements ends at -1.
            let after_last = || Some(range.number(dw::DW_AT_upper_bound)?.wrapping_add(1));
            range.number(dw::DW_AT_count).or_else(after_last)
        };
        self.children().iter().take(Self::MAX_DEPTH).map(length).collect()
    }

    /// A type's size. A class that only another binary defines has none.
    pub fn size(&self) -> Option<u64> {
        let (mut of, mut count) = (self.clone(), 1u64);
        for _ in 0..Self::MAX_DEPTH {
            match (of.number(dw::DW_AT_byte_size), of.tag()?) {
                (Some(size), _) => return count.checked_mul(size),
                (None, dw::DW_TAG_array_type) => {
                    count = of
                        .dimensions()
                        .iter()
                        .try_fold(count, |count, &n| count.checked_mul(n?))?;
                    of = of.type_of()?;
                }
                (None, dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type) => {
                    return count.checked_mul(8);
                }
                // One to a member function has an adjustment for `this` beside it.
                (None, dw::DW_TAG_ptr_to_member_type) => {
                    let is_function = of.type_of()?.tag()? == dw::DW_TAG_subroutine_type;
                    return count.checked_mul(if is_function { 16 } else { 8 });
                }
                (None, _) => return None,
            }
        }
        None
    }
}
