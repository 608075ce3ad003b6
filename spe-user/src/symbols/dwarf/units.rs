//! Every unit of a binary, and the ways from one into another.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugAddrBase, DebugInfoOffset, DebugRngListsBase, DwoId, Reader, Section,
    UnitOffset,
};
use indexmap::IndexMap;

use super::definitions::Definitions;
use super::outline::{Kind, Outline, Place, UnitId};
use super::split::Skeleton;
use super::{DebugInfo, Dwarf, Entry, header_at, headers, parse_unit};
use crate::symbols::Fault;
use crate::symbols::budget::Loan;
use crate::symbols::store::{Metered, Store, Text};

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
    pub outline: Outline,
    joints: HashMap<DwoId, Joint>,
    /// Parsing a unit means parsing its list of files, and after `dwz` most types are in another.
    recent: RefCell<HashMap<UnitId, Rc<Unit<'a>>>>,
    definitions: OnceCell<Definitions>,
}

impl<'a> Units<'a> {
    const MAX_RECENT: usize = 16;

    /// Goes by the `outline` of earlier passes, if they had the same files. Split units are added as
    /// they are needed.
    pub fn of(info: DebugInfo<'a>, outline: Outline) -> Self {
        let (joints, recent, definitions) = Default::default();
        let whole = Vec::from_iter([info.main.clone()].into_iter().chain(info.main.sup.clone()));
        let files = whole.iter().map(|dwarf| (Arc::as_ptr(dwarf), dwarf.clone())).collect();
        let shared = info.main.sup().map(|_| UnitId::MAIN + 1);
        let mut units = Self { info, files, shared, outline, joints, recent, definitions };
        if units.outline.files != units.info.files {
            units.outline = Outline::default();
            let listed = (0..whole.len()).filter_map(|file| units.list(file)).count();
            if listed == whole.len() {
                units.outline.files.clone_from(&units.info.files);
                units.outline.dwarf_bytes = whole
                    .iter()
                    .map(|it| it.debug_info.reader().len())
                    .fold(0, usize::saturating_add);
            }
        }
        units
    }

    pub fn main(&self) -> &Dwarf<'a> {
        &self.info.main
    }

    pub fn store(&self) -> &'a Store {
        self.info.store
    }

    /// What holds for the next pass, and the fault of the first file that could not be used whole.
    pub fn finish(mut self) -> (Outline, Option<Fault>) {
        if self.files.len() > self.info.files.len() || self.info.fault.get().is_some() {
            self.outline.definitions.take();
        }
        self.outline.forget_split_units();
        (self.outline, self.info.fault.into_inner())
    }

    fn note<T>(&self, outcome: Result<T, Fault>) -> Option<T> {
        outcome.map_err(|fault| self.info.fault.set(fault)).ok()
    }

    fn add(&mut self, dwarf: Arc<Dwarf<'a>>) -> usize {
        let (file, known) = self.files.insert_full(Arc::as_ptr(&dwarf), dwarf);
        if known.is_none() {
            self.list(file);
        }
        file
    }

    /// The units before a damaged one stay.
    fn list(&mut self, file: usize) -> Option<()> {
        let store = self.store();
        let listed = store.charge::<Dwarf<'_>>().and_then(|()| {
            headers(&self.files[file]).try_for_each(|header| {
                // Its kind and its signature, in tables that are about half full.
                store.charge::<[(UnitId, Kind, Place); 2]>()?;
                self.outline.add(file, &header?);
                Ok(())
            })
        });
        self.note(store.explain(listed))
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
        for id in Vec::from_iter(self.in_main(&[Kind::MaybeSkeleton])) {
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

    /// The units and skeletons that may have code.
    pub fn with_code(&self) -> impl Iterator<Item = UnitId> {
        self.in_main(&[Kind::Whole, Kind::MaybeSkeleton])
    }

    pub fn with_variables(&self) -> impl Iterator<Item = UnitId> {
        self.of_kinds(&[Kind::Whole, Kind::MaybeSkeleton, Kind::Partial])
    }

    pub(super) fn all(&self) -> impl Iterator<Item = gimli::Result<Rc<Unit<'a>>>> {
        self.outline.kinds.keys().map(|&id| self.parse(id))
    }

    fn in_main(&self, kinds: &[Kind]) -> impl Iterator<Item = UnitId> {
        self.of_kinds(kinds).take_while(|id| id.0 == UnitId::MAIN)
    }

    fn of_kinds(&self, kinds: &[Kind]) -> impl Iterator<Item = UnitId> {
        self.outline.kinds.iter().filter(|(_, kind)| kinds.contains(kind)).map(|(&id, _)| id)
    }

    pub fn parse(&self, id: UnitId) -> gimli::Result<Rc<Unit<'a>>> {
        if !self.outline.kinds.contains_key(&id) {
            return Err(gimli::Error::OffsetOutOfBounds);
        }
        let dwarf = self.files[id.0].clone();
        let header = header_at(&dwarf, id.1)?;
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
            AttributeValue::DebugTypesRef(signature) => {
                self.outline.signatures.get(&signature).copied()
            }
            _ => None,
        }
    }

    fn place(&self, file: usize, offset: DebugInfoOffset) -> Option<Place> {
        let first = UnitId(file, DebugInfoOffset(0).into());
        let (&id, _) = self.outline.kinds.range(first..=UnitId(file, offset.into())).next_back()?;
        Some((id, UnitOffset(offset.0 - id.1.as_debug_info_offset()?.0)))
    }

    /// Of a class that `unit` only declares. That takes a pass over all units, so it is made only once
    /// a type turns out to need it.
    pub(super) fn definition(&self, unit: &Unit<'_>, declaration: UnitOffset) -> Option<Place> {
        let find =
            || self.definitions.get_or_init(|| Definitions::of(self)).find(unit, declaration);
        *self.outline.definitions.borrow_mut().entry((unit.id, declaration)).or_insert_with(find)
    }
}
