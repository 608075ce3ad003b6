//! The SPE packet encoder.

/// HIP12's data source codes.
#[expect(missing_docs, reason = "the names are the vendor's")]
pub mod hip12 {
    pub const MIDR: u32 = 0x480f_d060;

    pub const PEER_CPU: u16 = 0;
    pub const PEER_CPU_HITM: u16 = 1;
    pub const L3: u16 = 2;
    pub const L3_HITM: u16 = 3;
    pub const PEER_CLUSTER: u16 = 4;
    pub const PEER_CLUSTER_HITM: u16 = 5;
    pub const REMOTE_SOCKET: u16 = 6;
    pub const REMOTE_SOCKET_HITM: u16 = 7;
    pub const LOCAL_MEM: u16 = 8;
    pub const REMOTE_MEM: u16 = 9;
    pub const NC_DEV: u16 = 13;
    pub const L2: u16 = 16;
    pub const L2_HITM: u16 = 17;
    pub const L1: u16 = 18;
}

/// Bits of the Events packet.
#[expect(missing_docs, reason = "the names are the architecture's")]
pub mod events {
    pub const RETIRED: u64 = 1 << 1;
    pub const L1D_ACCESS: u64 = 1 << 2;
    pub const L1D_REFILL: u64 = 1 << 3;
    pub const TLB_ACCESS: u64 = 1 << 4;
    pub const TLB_WALK: u64 = 1 << 5;
    pub const LLC_ACCESS: u64 = 1 << 8;
    pub const LLC_MISS: u64 = 1 << 9;
    pub const REMOTE_ACCESS: u64 = 1 << 10;
    pub const CACHE_MODIFIED: u64 = 1 << 21;
    pub const DATA_SNOOPED: u64 = 1 << 23;
}

/// One sampled operation. Each field that is `Some` becomes a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The instruction's address. One in the upper half is written as running at EL2.
    pub pc: Option<u64>,
    /// The thread id in `CONTEXTIDR_EL2`.
    pub context: Option<u32>,
    /// The operation's class and subclass.
    pub operation: Option<(u8, u8)>,
    /// See [`events`].
    pub events: u64,
    /// The least size of the Events payload, in bytes. It grows to hold the bits.
    pub events_size: u8,
    /// Issue latency, in cycles.
    pub issue_latency: Option<u16>,
    /// Total latency, in cycles.
    pub latency: Option<u16>,
    /// The data's virtual address, tag included.
    pub va: Option<u64>,
    /// The data's physical address.
    pub pa: Option<u64>,
    /// A branch's target.
    pub target: Option<u64>,
    /// The data source code.
    pub source: Option<u16>,
    /// Without it, an End packet closes the record.
    pub timestamp: Option<u64>,
}

const NON_SECURE: u64 = 1 << 63;

impl Record {
    /// A retired load from `va`, served by `source`.
    pub fn load(pc: u64, va: u64, source: u16, latency: u16) -> Self {
        Self {
            operation: Some((1, 0)),
            source: Some(source),
            latency: Some(latency),
            ..Self::store(pc, va)
        }
    }

    /// A retired store to `va`.
    pub fn store(pc: u64, va: u64) -> Self {
        Self {
            pc: Some(pc),
            va: Some(va),
            operation: Some((1, 1)),
            events: events::RETIRED,
            latency: Some(4),
            ..Self::default()
        }
    }

    /// The same record, stamped with `ticks`.
    pub fn at(self, ticks: u64) -> Self {
        Self { timestamp: Some(ticks), ..self }
    }

    /// Appends the record's packets to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut packet = |header: u8, payload: Option<u64>| {
            if let Some(payload) = payload {
                out.push(header);
                out.extend_from_slice(&payload.to_le_bytes()[..1 << ((header >> 4) & 3)]);
            }
        };
        packet(0xb0, self.pc.map(instruction_address));
        packet(0x65, self.context.map(u64::from));
        if let Some((class, subclass)) = self.operation {
            packet(0x48 | class, Some(subclass.into()));
        }
        let events_bytes = (self.events | 1).ilog2() / 8 + 1;
        let events_size = events_bytes.max(self.events_size.into()).next_power_of_two();
        packet(0x42 | (events_size.ilog2() as u8) << 4, Some(self.events));
        packet(0x99, self.issue_latency.map(u64::from));
        packet(0x98, self.latency.map(u64::from));
        packet(0xb2, self.va);
        packet(0xb3, self.pa.map(|pa| pa | NON_SECURE));
        packet(0xb1, self.target.map(instruction_address));
        packet(if self.source > Some(0xff) { 0x53 } else { 0x43 }, self.source.map(u64::from));
        packet(0x71, self.timestamp);
        if self.timestamp.is_none() {
            out.push(0x01);
        }
    }
}

fn instruction_address(pc: u64) -> u64 {
    let exception_level = if pc >> 63 == 1 { 2 } else { 0 };
    NON_SECURE | exception_level << 61 | (pc & ((1 << 56) - 1))
}
