//! Every unit of a binary, and the ways from one into another.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugAddrBase, DebugInfoOffset, DebugTypeSignature, DwoId, UnitOffset,
    UnitSectionOffset, UnitType,
};
use indexmap::IndexMap;

use super::definitions::Definitions;
use super::{DebugInfo, Dwarf, Entry, Header, Skeleton, headers, is_type_unit, parse_unit};
use crate::symbols::Fault;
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
    files: Vec<Arc<Dwarf<'a>>>,
    /// Which of them `dwz` left for several binaries to share.
    shared: Option<usize>,
    headers: BTreeMap<UnitId, Header<'a>>,
    /// A split unit has its addresses in the binary, from where its skeleton says.
    addresses: HashMap<DwoId, DebugAddrBase>,
    signatures: HashMap<DebugTypeSignature, Place>,
    /// Parsing a unit means parsing its list of files, and after `dwz` most types are in another.
    recent: RefCell<HashMap<UnitId, Rc<Unit<'a>>>>,
    definitions: OnceCell<Definitions>,
    bytes: &'a Budget,
}

impl<'a> Units<'a> {
    const MAX_RECENT: usize = 16;

    pub fn of(info: &DebugInfo<'a>) -> Result<Self, Fault> {
        let (files, headers, addresses, signatures, recent, definitions) = Default::default();
        let (shared, bytes) = (None, &info.store.bytes);
        let mut units =
            Self { files, shared, headers, addresses, signatures, recent, definitions, bytes };
        units.add(info.main.clone())?;
        let (mut splits, mut addresses) = (IndexMap::new(), HashMap::new());
        // A damaged unit is reported by whoever reads its entries.
        for unit in units.matching(may_be_skeleton).flatten() {
            let Unit { dwarf, parsed, .. } = &*unit;
            let Some(id) = parsed.dwo_id else { continue };
            let file =
                parsed.dwo_name()?.map(|name| dwarf.attr_string(parsed, name)).transpose()?;
            if let Some(split) = info.split(&Skeleton { id, built_in: parsed.comp_dir, file }) {
                units.charge::<Dwarf<'_>>()?;
                splits.insert(Arc::as_ptr(&split.dwarf), split.dwarf);
                addresses.insert(id, parsed.addr_base);
            }
        }
        units.addresses = addresses;
        for dwarf in splits.into_values().map(Ok).chain(info.splits.packaged_types()) {
            units.add(dwarf?)?;
        }
        units.shared = info.main.sup.clone().map(|shared| units.add(shared)).transpose()?;
        Ok(units)
    }

    fn add(&mut self, dwarf: Arc<Dwarf<'a>>) -> Result<usize, Fault> {
        let file = self.files.len();
        self.charge::<Dwarf<'_>>()?;
        for header in headers(&dwarf) {
            // A tree's nodes are about half full.
            self.charge::<[Header<'_>; 2]>()?;
            let header = header?;
            let id = UnitId(file, header.offset());
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = header.type_()
            {
                self.signatures.insert(type_signature, (id, type_offset));
            }
            self.headers.insert(id, header);
        }
        self.files.push(dwarf);
        Ok(file)
    }

    /// Counts the memory of one `T`.
    pub(super) fn charge<T>(&self) -> Result<(), Fault> {
        self.bytes.spend(size_of::<T>() as u64).ok_or(Fault::TooLarge)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = gimli::Result<Rc<Unit<'a>>>> {
        self.matching(|_| true)
    }

    /// All but the type units.
    pub fn with_variables(&self) -> impl Iterator<Item = gimli::Result<Rc<Unit<'a>>>> {
        self.matching(|header| !is_type_unit(header))
    }

    fn matching(
        &self,
        is_wanted: fn(&Header<'_>) -> bool,
    ) -> impl Iterator<Item = gimli::Result<Rc<Unit<'a>>>> {
        self.headers.iter().filter(move |(_, it)| is_wanted(it)).map(|(&id, _)| self.parse(id))
    }

    fn parse(&self, id: UnitId) -> gimli::Result<Rc<Unit<'a>>> {
        let dwarf = self.files[id.0].clone();
        let mut parsed = parse_unit(&dwarf, self.headers[&id])?;
        if let Some(&base) = parsed.dwo_id.and_then(|id| self.addresses.get(&id)) {
            parsed.addr_base = base;
        }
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

/// Before DWARF 5, a header does not say.
fn may_be_skeleton(header: &Header<'_>) -> bool {
    match header.type_() {
        UnitType::Skeleton(_) => true,
        UnitType::Compilation => header.version() < 5,
        _ => false,
    }
}
