//! The counters of `perf c2c report --stats`, under perf's names.

use serde::{Deserialize, Serialize};

use super::data_src::{DataSrc, Lvl, Snoop};

/// SPE samples, unscaled. One sample can count in several fields, as it does in perf.
///
/// SPE never reports locks, blocked loads or uncached memory, so those fields stay 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct C2c {
    pub nr_entries: u64,
    pub locks: u64,
    pub blk_data: u64,
    pub blk_addr: u64,
    pub load: u64,
    pub ld_noadrs: u64,
    pub ld_uncache: u64,
    pub ld_io: u64,
    pub ld_miss: u64,
    pub ld_fbhit: u64,
    pub ld_l1hit: u64,
    pub ld_l2hit: u64,
    pub ld_llchit: u64,
    pub ld_excl: u64,
    pub ld_shared: u64,
    pub lcl_hitm: u64,
    pub rmt_hitm: u64,
    pub tot_hitm: u64,
    pub lcl_peer: u64,
    pub rmt_peer: u64,
    pub tot_peer: u64,
    pub rmt_hit: u64,
    pub lcl_dram: u64,
    pub rmt_dram: u64,
    pub store: u64,
    pub st_noadrs: u64,
    pub st_uncache: u64,
    pub st_l1hit: u64,
    pub st_l1miss: u64,
    pub st_na: u64,
    /// Samples that are neither a load nor a store.
    pub noparse: u64,
}

impl C2c {
    /// Counts `n` like samples.
    pub fn add(&mut self, data_src: Option<DataSrc>, has_address: bool, n: u64) {
        self.nr_entries += n;
        match data_src {
            None => self.noparse += n,
            Some(src) if src.store => {
                self.store += n;
                if has_address { self.add_store(src, n) } else { self.st_noadrs += n }
            }
            Some(src) => {
                self.load += n;
                if has_address { self.add_load(src, n) } else { self.ld_noadrs += n }
            }
        }
        self.tot_hitm = self.lcl_hitm + self.rmt_hitm;
        self.tot_peer = self.lcl_peer + self.rmt_peer;
    }

    fn add_load(&mut self, src: DataSrc, n: u64) {
        let when = |condition| if condition { n } else { 0 };
        let hit = |lvl| src.lvl.contains(Lvl::HIT) && src.lvl.intersects(lvl);
        let (hitm, shared) = (src.snoop == Snoop::Hitm, src.snoop == Snoop::Hit);

        self.ld_miss += when(src.lvl.contains(Lvl::MISS));
        self.ld_io += when(hit(Lvl::IO));
        self.ld_fbhit += when(hit(Lvl::LFB));
        self.ld_l1hit += when(hit(Lvl::L1));
        self.ld_l2hit += when(hit(Lvl::L2) && !hitm);
        self.ld_llchit += when(hit(Lvl::L3) && !hitm);
        self.lcl_hitm += when(hit(Lvl::L2 | Lvl::L3) && hitm);
        self.lcl_peer += when(hit(Lvl::L2 | Lvl::L3) && src.peer);

        // To perf, any hit with the remote bit is also remote DRAM.
        let local_dram = when(hit(Lvl::LOC_RAM));
        let remote_dram = when(hit(Lvl::REM_RAM1) || (src.lvl.contains(Lvl::HIT) && src.remote));
        self.lcl_dram += local_dram;
        self.rmt_dram += remote_dram;
        *if shared { &mut self.ld_shared } else { &mut self.ld_excl } += local_dram + remote_dram;

        if src.remote || src.lvl.intersects(Lvl::REM_CCE1 | Lvl::REM_CCE2) {
            let peer = src.peer && !shared && !hitm;
            self.rmt_hitm += when(hitm);
            self.rmt_hit += when(shared || peer);
            self.rmt_peer += when(peer);
        }
    }

    fn add_store(&mut self, src: DataSrc, n: u64) {
        let when = |lvl| if src.lvl.contains(lvl) { n } else { 0 };
        self.st_l1hit += when(Lvl::L1 | Lvl::HIT);
        self.st_l1miss += when(Lvl::L1 | Lvl::MISS);
        self.st_na += when(Lvl::NA);
    }
}
