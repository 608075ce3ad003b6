//! The rules that give a record its meaning: the CPU's table first, then event bits.

use super::data_src::{DataSrc, Lvl, LvlNum, Snoop, Tlb};
use super::tables::{Encoding, Row};
use crate::model::{Class, Events, Level, Marks, Op, Origin, Record};

/// What decides the meaning of a CPU's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model {
    encoding: Option<Encoding>,
    snoop_event: bool,
}

type Place = (Level, Lvl, LvlNum);

const NOWHERE: Place = (Level::Unknown, Lvl::NA, LvlNum::Na);

impl Model {
    pub fn of(origin: &Origin) -> Self {
        Self { encoding: origin.midr.and_then(Encoding::of), snoop_event: origin.snoop_event }
    }

    /// Whether a lack of HITM samples means a lack of HITM.
    pub fn reports_hitm(self) -> bool {
        self.snoop_event
            || self.encoding.is_some_and(|encoding| encoding.hitm_levels().next().is_some())
    }

    /// Whether this record would have shown contention, had there been any.
    pub fn can_show_contention(self, record: &Record) -> bool {
        record.operation.op() == Op::Load && (self.snoop_event || self.row(record).is_some())
    }

    fn row(self, record: &Record) -> Option<&'static Row> {
        self.encoding?.row(record.source()?)
    }

    /// Our reading of a record and, for a load or a store, perf's.
    pub fn classify(self, record: &Record) -> (Class, Option<DataSrc>) {
        let (op, events) = (record.operation.op(), record.events);
        let row = self.row(record).filter(|_| op == Op::Load);
        let ((level, lvl, lvl_num), snoop) = match (op, row) {
            (Op::Branch | Op::Other, _) => {
                return (Class::new(op, Level::Unknown, Marks::empty()), None);
            }
            (Op::Load, Some(row)) => ((row.level, row.lvl, row.lvl_num), row.snoop),
            (Op::Load, None) => (load_place(events), None),
            (Op::Store, _) if self.table_covers_store(record.source()) => {
                (NOWHERE, Some(Snoop::Na))
            }
            (Op::Store, _) => (store_place(events), None),
        };
        let data_src = DataSrc {
            store: op == Op::Store,
            lvl,
            lvl_num,
            snoop: snoop.unwrap_or_else(|| self.snoop(events)),
            peer: row.is_some_and(|row| row.peer),
            remote: row.is_some_and(|row| row.remote) || events.contains(Events::REMOTE_ACCESS),
            tlb: tlb(events),
        };
        let hitm = op == Op::Load && data_src.snoop == Snoop::Hitm;
        let located = record.va().is_some();
        let mut marks = Marks::empty();
        marks.set(Marks::HITM, hitm);
        marks.set(Marks::CONTENDED, hitm || (data_src.peer && !self.reports_hitm()));
        marks.set(Marks::WALKS, events.contains(Events::TLB_WALK));
        marks.set(Marks::PARTIAL, events.contains(Events::PARTIAL_PREDICATE));
        marks.set(Marks::TIMED, record.timestamp().is_some());
        marks.set(Marks::LOCATED, located);
        marks.set(Marks::WRITES, located && (op == Op::Store || record.operation.is_atomic()));
        (Class::new(op, level, marks), Some(data_src))
    }

    /// Where a table applies, perf claims nothing about a store. AmpereOne's applies only to the
    /// codes that it lists.
    fn table_covers_store(self, source: Option<u16>) -> bool {
        match (self.encoding, source) {
            (Some(table @ Encoding::AmpereOne), Some(code)) => table.row(code).is_some(),
            (table, _) => table.is_some(),
        }
    }

    fn snoop(self, events: Events) -> Snoop {
        // A modified line that was not snooped may be the core's own.
        match (events.contains(Events::DATA_SNOOPED), events.contains(Events::CACHE_MODIFIED)) {
            (true, true) => Snoop::Hitm,
            (true, false) => Snoop::Hit,
            (false, _) if self.snoop_event => Snoop::None,
            (false, _) => Snoop::Na,
        }
    }
}

/// The nearest cache that hit, or else the farthest that missed.
fn load_place(events: Events) -> Place {
    let hit = |access, miss| events & (access | miss) == access;
    if hit(Events::L1D_ACCESS, Events::L1D_REFILL) {
        (Level::L1, Lvl::L1 | Lvl::HIT, LvlNum::L1)
    } else if events.contains(Events::RECENTLY_FETCHED) {
        (Level::Lfb, Lvl::LFB | Lvl::HIT, LvlNum::Lfb)
    } else if hit(Events::L2D_ACCESS, Events::L2D_MISS) {
        (Level::L2, Lvl::L2 | Lvl::HIT, LvlNum::L2)
    } else if hit(Events::LLC_ACCESS, Events::LLC_MISS) {
        (Level::L3, Lvl::L3 | Lvl::HIT, LvlNum::L3)
    } else if events.contains(Events::LLC_MISS) {
        (Level::L3Miss, Lvl::L3 | Lvl::MISS, LvlNum::L3)
    } else if events.contains(Events::L2D_MISS) {
        (Level::L2Miss, Lvl::L2 | Lvl::MISS, LvlNum::L2)
    } else if events.contains(Events::L1D_REFILL) {
        (Level::L1Miss, Lvl::L1 | Lvl::MISS, LvlNum::L1)
    } else {
        NOWHERE
    }
}

/// The farthest cache that the store reached.
fn store_place(events: Events) -> Place {
    let caches = [
        (Events::LLC_ACCESS, Events::LLC_MISS, Lvl::L3, LvlNum::L3),
        (Events::L2D_ACCESS, Events::L2D_MISS, Lvl::L2, LvlNum::L2),
        (Events::L1D_ACCESS, Events::L1D_REFILL, Lvl::L1, LvlNum::L1),
    ];
    let reached = caches.into_iter().find(|&(access, miss, ..)| events.intersects(access | miss));
    reached.map_or(NOWHERE, |(_, miss, lvl, lvl_num)| {
        (Level::Unknown, lvl | if events.contains(miss) { Lvl::MISS } else { Lvl::HIT }, lvl_num)
    })
}

fn tlb(events: Events) -> Tlb {
    if events.contains(Events::TLB_WALK) {
        Tlb::Miss
    } else if events.contains(Events::TLB_ACCESS) {
        Tlb::Hit
    } else {
        Tlb::Unknown
    }
}
