//! Every unit of a binary, and the ways from one into another.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugAddrBase, DebugInfoOffset, DebugRngListsBase, DebugTypeSignature, DwoId,
    Reader, Section, UnitOffset, UnitSectionOffset, UnitType,
};
use indexmap::IndexMap;

use super::definitions::Definitions;
use super::split::Skeleton;
use super::{DebugInfo, Dwarf, Entry, Header, headers, is_type_unit, parse_unit};
use crate::symbols::Fault;
use crate::symbols::budget::Loan;
use crate::symbols::store::{Metered, Store, Text};

/// An index into the files, and where a unit begins in that one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(usize, UnitSectionOffset);

impl UnitId {
    /// The file that has the skeletons, and all units that are not split.
    const MAIN: usize = 0;

    pub fn in_main(start: DebugInfoOffset) -> Self {
        Self(Self::MAIN, start.into())
    }
}

/// Where an entry is.
pub type Place = (UnitId, UnitOffset);

pub struct Unit<'a> {
    pub id: UnitId,
    pub dwarf: Arc<Dwarf<'a>>,
    pub parsed: gimli::Unit<Metered<'a>>,
    _memory: Loan<'a>,
}

impl<'a> Unit<'a> {
    pub fn store(&self) -> &'a Store {
        self.dwarf.debug_info.reader().store
    }

    /// Where an attribute's string is. gimli would go there to find its end.
    pub fn text(&self, value: AttributeValue<Metered<'a>>) -> gimli::Result<Text<'a>> {
        let Self { dwarf, parsed, .. } = self;
        let (file, offset) = match (value, dwarf.sup()) {
            (AttributeValue::DebugStrRef(offset), _) => (&**dwarf, offset),
            (AttributeValue::DebugStrRefSup(offset), Some(shared)) => (shared, offset),
            (AttributeValue::DebugStrOffsetsIndex(index), _) => {
                (&**dwarf, dwarf.string_offset(parsed, index)?)
            }
            (value, _) => return dwarf.attr_string(parsed, value).map(Text),
        };
        Text::at(*file.debug_str.reader(), offset.0)
    }
}

/// A split unit, and what its skeleton says of the addresses that it leaves in the binary.
struct Joint {
    unit: UnitId,
    low_pc: u64,
    addresses: DebugAddrBase,
    ranges: DebugRngListsBase,
}

pub struct Units<'a> {
    info: DebugInfo<'a>,
    files: IndexMap<*const Dwarf<'a>, Arc<Dwarf<'a>>>,
    /// Which of them `dwz` left for several binaries to share.
    shared: Option<usize>,
    headers: BTreeMap<UnitId, Header<'a>>,
    joints: HashMap<DwoId, Joint>,
    signatures: HashMap<DebugTypeSignature, Place>,
    /// Parsing a unit means parsing its list of files, and after `dwz` most types are in another.
    recent: RefCell<HashMap<UnitId, Rc<Unit<'a>>>>,
    definitions: OnceCell<Definitions>,
}

impl<'a> Units<'a> {
    const MAX_RECENT: usize = 16;

    /// Split units are added as they are needed.
    pub fn of(info: DebugInfo<'a>) -> Self {
        let (files, headers, joints, signatures, recent, definitions) = Default::default();
        let (main, shared) = (info.main.clone(), None);
        let mut units =
            Self { info, files, shared, headers, joints, signatures, recent, definitions };
        units.add(main.clone());
        units.shared = main.sup.clone().map(|shared| units.add(shared));
        units
    }

    pub fn main(&self) -> &Dwarf<'a> {
        &self.info.main
    }

    pub fn store(&self) -> &'a Store {
        self.info.store
    }

    /// Of the first file that was needed, and could not be used whole.
    pub fn into_fault(self) -> Option<Fault> {
        self.info.fault.into_inner()
    }

    fn note<T>(&self, outcome: Result<T, Fault>) -> Option<T> {
        outcome.map_err(|fault| self.info.fault.set(fault)).ok()
    }

    /// The units before a damaged one stay.
    fn add(&mut self, dwarf: Arc<Dwarf<'a>>) -> usize {
        let (file, known) = self.files.insert_full(Arc::as_ptr(&dwarf), dwarf.clone());
        if known.is_none() {
            let listed = self.list(file, &dwarf);
            self.note(self.store().explain(listed));
        }
        file
    }

    fn list(&mut self, file: usize, dwarf: &Dwarf<'a>) -> Result<(), Fault> {
        self.store().charge::<Dwarf<'_>>()?;
        for header in headers(dwarf) {
            // A tree's nodes are about half full.
            self.store().charge::<[Header<'_>; 2]>()?;
            let header = header?;
            let id = UnitId(file, header.offset());
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = header.type_()
            {
                self.signatures.insert(type_signature, (id, type_offset));
            }
            self.headers.insert(id, header);
        }
        Ok(())
    }

    /// The unit with this one's entries: itself, unless it is a skeleton whose rest can be found.
    pub fn complete(&mut self, unit: &Rc<Unit<'a>>) -> gimli::Result<Rc<Unit<'a>>> {
        self.join(unit)?.map_or(Ok(unit.clone()), |split| self.parse(split))
    }

    /// Adds every split unit, and a package's type units.
    pub fn complete_all(&mut self) -> Result<(), Fault> {
        // That is where a split unit has its addresses.
        if self.main().debug_addr.reader().is_empty() {
            return Ok(());
        }
        for id in Vec::from_iter(self.in_main(may_be_skeleton)) {
            // A damaged unit is reported by whoever reads its entries.
            if let Ok(unit) = self.parse(id) {
                self.join(&unit)?;
            }
        }
        for row in 1..=self.info.splits.packaged_types() {
            self.store().explain(self.info.splits.packaged_type(row)).map(|it| self.add(it))?;
        }
        Ok(())
    }

    fn join(&mut self, Unit { dwarf, parsed, .. }: &Unit<'a>) -> gimli::Result<Option<UnitId>> {
        let Some(id) = parsed.dwo_id else { return Ok(None) };
        if let Some(joint) = self.joints.get(&id) {
            return Ok(Some(joint.unit));
        }
        let file = parsed.dwo_name()?.map(|name| dwarf.attr_string(parsed, name)).transpose()?;
        let split = self.info.splits.find(&Skeleton { id, built_in: parsed.comp_dir, file });
        let Some(split) = self.note(split) else { return Ok(None) };
        let unit = UnitId(self.add(split.dwarf), split.start);
        let &gimli::Unit { low_pc, addr_base: addresses, rnglists_base: ranges, .. } = parsed;
        self.joints.insert(id, Joint { unit, low_pc, addresses, ranges });
        Ok(Some(unit))
    }

    /// The units and skeletons that may have code. Those that `dwz` makes have none.
    pub fn with_code(&self) -> impl Iterator<Item = UnitId> {
        self.in_main(|header| !is_type_unit(header) && header.type_() != UnitType::Partial)
    }

    fn in_main(&self, is_wanted: fn(&Header<'_>) -> bool) -> impl Iterator<Item = UnitId> {
        let main = self.headers.iter().take_while(|(id, _)| id.0 == UnitId::MAIN);
        main.filter(move |(_, header)| is_wanted(header)).map(|(&id, _)| id)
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

    pub fn parse(&self, id: UnitId) -> gimli::Result<Rc<Unit<'a>>> {
        let header = *self.headers.get(&id).ok_or(gimli::Error::OffsetOutOfBounds)?;
        let dwarf = self.files[id.0].clone();
        let (mut parsed, _memory) = parse_unit(&dwarf, header)?;
        if let Some(joint) = parsed.dwo_id.and_then(|id| self.joints.get(&id)) {
            (parsed.low_pc, parsed.addr_base) = (joint.low_pc, joint.addresses);
            // From DWARF 5 on, it has its own lists of ranges.
            if header.version() < 5 {
                parsed.rnglists_base = joint.ranges;
            }
        }
        Ok(Rc::new(Unit { id, dwarf, parsed, _memory }))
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
