//! What passes over all of a binary's units have found, so that later ones can go straight to a few.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use gimli::{DebugInfoOffset, DebugTypeSignature, UnitOffset, UnitSectionOffset, UnitType};

use super::{Footprint, Header};
use crate::symbols::root::FileId;

/// An index into the files, and where a unit begins in that one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(pub(super) usize, pub(super) UnitSectionOffset);

impl UnitId {
    /// The file that has the skeletons, and all units that are not split.
    pub(super) const MAIN: usize = 0;

    pub fn in_main(start: DebugInfoOffset) -> Self {
        Self(Self::MAIN, start.into())
    }
}

/// Where an entry is.
pub type Place = (UnitId, UnitOffset);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Whole,
    /// Before DWARF 5, a header does not say.
    MaybeSkeleton,
    /// It comes from `dwz`, and has no code.
    Partial,
    Type,
}

impl Kind {
    pub fn of(header: &Header<'_>) -> Self {
        match header.type_() {
            UnitType::Type { .. } | UnitType::SplitType { .. } => Self::Type,
            UnitType::Partial => Self::Partial,
            UnitType::Skeleton(_) => Self::MaybeSkeleton,
            UnitType::Compilation if header.version() < 5 => Self::MaybeSkeleton,
            UnitType::Compilation | UnitType::SplitCompilation(_) => Self::Whole,
        }
    }
}

#[derive(Default)]
pub struct Outline {
    /// The main file, and then the shared one. There are none until all of their units are listed.
    pub(super) files: Vec<FileId>,
    /// Those of all units in these files.
    pub dwarf_bytes: usize,
    pub(super) kinds: BTreeMap<UnitId, Kind>,
    pub(super) signatures: HashMap<DebugTypeSignature, Place>,
    /// Of the units that had to be asked for their ranges.
    pub code: HashMap<UnitId, Footprint>,
    /// Of the units that have been searched to their end.
    pub variables: HashMap<UnitId, Footprint>,
    /// For the declarations of classes that have been asked about. Every unit has a say in them.
    pub(super) definitions: RefCell<HashMap<Place, Option<Place>>>,
}

impl Outline {
    pub(super) fn add(&mut self, file: usize, header: &Header<'_>) {
        let id = UnitId(file, header.offset());
        if let UnitType::Type { type_signature, type_offset }
        | UnitType::SplitType { type_signature, type_offset } = header.type_()
        {
            self.signatures.entry(type_signature).or_insert((id, type_offset));
        }
        self.kinds.insert(id, Kind::of(header));
    }

    /// Each pass numbers the split files anew, as it comes to need them.
    pub(super) fn forget_split_units(&mut self) {
        let lasts = |id: &UnitId| id.0 < self.files.len();
        self.kinds.retain(|id, _| lasts(id));
        self.signatures.retain(|_, (id, _)| lasts(id));
        self.code.retain(|id, _| lasts(id));
        self.variables.retain(|id, _| lasts(id));
        self.signatures.shrink_to_fit();
        self.variables.shrink_to_fit();
    }

    /// A search for members that fell short may have passed over a variable or a definition.
    pub fn forget_data(&mut self) {
        (self.variables, self.definitions) = Default::default();
    }

    pub fn bytes(&self) -> usize {
        fn table<K, V>(map: &HashMap<K, V>) -> usize {
            map.capacity() * size_of::<(K, V)>()
        }
        let footprints = self.code.values().chain(self.variables.values());
        // A tree's nodes are about half full.
        self.kinds.len() * size_of::<[(UnitId, Kind); 2]>()
            + table(&self.signatures)
            + table(&self.code)
            + table(&self.variables)
            + table(&self.definitions.borrow())
            + footprints.map(Footprint::heap_bytes).sum::<usize>()
    }
}
