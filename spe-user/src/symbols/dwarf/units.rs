//! Every unit of a binary, and the ways from one into another.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugAddrBase, DebugInfoOffset, DebugTypeSignature, UnitHeader, UnitOffset,
    UnitSectionOffset, UnitType,
};

use super::definitions::Definitions;
use super::{DebugInfo, Dwarf, Entry, Skeleton, parse_unit};
use crate::symbols::budget::{Budget, Metered};

/// An index into the files, and where a unit begins in that one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(usize, UnitSectionOffset);

/// Where an entry is.
pub type Place = (UnitId, UnitOffset);

pub struct Unit<'a> {
    pub id: UnitId,
    pub dwarf: Arc<Dwarf<'a>>,
    pub parsed: gimli::Unit<Metered<'a>>,
}

pub struct Units<'a> {
    /// A split unit has its addresses in the binary, from where its skeleton says.
    files: Vec<(Arc<Dwarf<'a>>, Option<DebugAddrBase>)>,
    /// Which of them `dwz` left for several binaries to share.
    shared: Option<usize>,
    headers: BTreeMap<UnitId, UnitHeader<Metered<'a>>>,
    signatures: HashMap<DebugTypeSignature, Place>,
    /// Parsing a unit means parsing its list of files, and after `dwz` most types are in another.
    recent: RefCell<HashMap<UnitId, Rc<Unit<'a>>>>,
    definitions: OnceCell<Definitions>,
    pub(super) bytes: &'a Budget,
}

impl<'a> Units<'a> {
    const MAX_RECENT: usize = 16;

    pub fn of(info: &DebugInfo<'a>) -> gimli::Result<Self> {
        let (files, headers, signatures, recent, definitions) = Default::default();
        let bytes = &info.store.bytes;
        let mut units =
            Self { files, shared: None, headers, signatures, recent, definitions, bytes };
        units.add(info.main.clone(), None)?;
        let mut split = Vec::new();
        // A damaged unit is reported by whoever reads its entries.
        for unit in units.iter().flatten() {
            let Unit { dwarf, parsed, .. } = &*unit;
            let Some(id) = parsed.dwo_id else { continue };
            let file =
                parsed.dwo_name()?.map(|name| dwarf.attr_string(parsed, name)).transpose()?;
            let rest = info.split(&Skeleton { id, built_in: parsed.comp_dir, file });
            split.extend(rest.map(|rest| (rest, parsed.addr_base)));
        }
        for (rest, addresses) in split {
            units.add(rest, Some(addresses))?;
        }
        for types in info.packaged_types() {
            units.add(types?, None)?;
        }
        if let Some(shared) = &info.main.sup {
            units.shared = Some(units.add(shared.clone(), None)?);
        }
        Ok(units)
    }

    fn add(
        &mut self,
        dwarf: Arc<Dwarf<'a>>,
        addresses: Option<DebugAddrBase>,
    ) -> gimli::Result<usize> {
        let file = self.files.len();
        self.bytes.spend(size_of::<Dwarf<'_>>() as u64).ok_or(gimli::Error::Io)?;
        let (mut units, mut types) = (dwarf.units(), dwarf.type_units());
        while let Some(header) = units.next()?.map_or_else(|| types.next(), |it| Ok(Some(it)))? {
            self.bytes.spend(2 * size_of_val(&header) as u64).ok_or(gimli::Error::Io)?;
            let id = UnitId(file, header.offset());
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = header.type_()
            {
                self.signatures.insert(type_signature, (id, type_offset));
            }
            self.headers.insert(id, header);
        }
        self.files.push((dwarf, addresses));
        Ok(file)
    }

    pub fn iter(&self) -> impl Iterator<Item = gimli::Result<Rc<Unit<'a>>>> {
        self.headers.keys().map(|&id| self.parse(id))
    }

    fn parse(&self, id: UnitId) -> gimli::Result<Rc<Unit<'a>>> {
        let (dwarf, addresses) = self.files[id.0].clone();
        let mut parsed = parse_unit(&dwarf, self.headers[&id])?;
        parsed.addr_base = addresses.unwrap_or(parsed.addr_base);
        Ok(Rc::new(Unit { id, dwarf, parsed }))
    }

    pub(super) fn entry(&self, (id, offset): Place) -> Option<Entry<'_, 'a>> {
        let mut recent = self.recent.borrow_mut();
        if !recent.contains_key(&id) {
            if recent.len() == Self::MAX_RECENT {
                recent.clear();
            }
            recent.insert(id, self.parse(id).ok()?);
        }
        Some(Entry::new(self, recent[&id].clone(), offset))
    }

    /// Where a reference leads that leaves the unit `from`.
    pub(super) fn target(
        &self,
        from: UnitId,
        reference: AttributeValue<Metered<'a>>,
    ) -> Option<Place> {
        match reference {
            AttributeValue::DebugInfoRef(offset) => self.place(from.0, offset),
            AttributeValue::DebugInfoRefSup(offset) => self.place(self.shared?, offset),
            AttributeValue::DebugTypesRef(signature) => self.signatures.get(&signature).copied(),
            _ => None,
        }
    }

    fn place(&self, file: usize, offset: DebugInfoOffset) -> Option<Place> {
        let first = UnitId(file, DebugInfoOffset(0).into());
        let (&id, header) = self.headers.range(first..=UnitId(file, offset.into())).next_back()?;
        Some((id, offset.to_unit_offset(header)?))
    }

    /// It takes a pass over all units, so it is made only once a type turns out to need it.
    pub(super) fn definitions(&self) -> &Definitions {
        self.definitions.get_or_init(|| Definitions::of(self))
    }
}
