//! The thread that stands in for the hardware and the kernel. The agent's threads can be measured
//! without it.
//!
//! It fills every CPU's rings before the agent reads any. So the agent reads them in one go,
//! and finds them out of its cache, as it does on a real host.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::{io, mem, thread};

use spe_sim::{Host, Switch};

use crate::model::{Comm, Cpu, PerfTime, Period};
use crate::source::live::timeline::write_switch;

/// Rings are handed over early once they hold this much, as in a surge.
const MAX_BYTES: usize = 64 << 20;

/// What each thread's core counts in a second: see [`Host::counters`].
pub type Counters = Vec<(u64, [u64; 4], [u64; 3])>;

/// What one CPU's rings would hold.
pub struct Rings {
    pub cpu: Cpu,
    pub switches: Vec<u8>,
    pub trace: Vec<u8>,
}

/// The thread runs until this is dropped.
pub struct Simulator {
    orders: Sender<Order>,
    products: Receiver<Product>,
    /// A real ring goes back to the kernel once it is read, and is not the agent's to free.
    drained: Sender<Vec<Rings>>,
}

struct Order(PerfTime, Vec<Period>);

enum Product {
    Rings(Vec<Rings>),
    /// Ends an order.
    Counters(Counters),
}

impl Simulator {
    pub fn start(host: Host) -> io::Result<Self> {
        Self::holding(MAX_BYTES, host)
    }

    fn holding(max_bytes: usize, host: Host) -> io::Result<Self> {
        let ((orders, inbox), (outbox, products)) = (channel(), channel());
        let (drained, spares) = channel();
        thread::Builder::new()
            .name("simulator".into())
            .spawn(move || simulate(host, max_bytes, &inbox, &outbox, &spares))?;
        Ok(Self { orders, products, drained })
    }

    /// Runs every CPU up to a time, each at its period, and lends their rings to `drain`.
    pub fn run(
        &self,
        until: PerfTime,
        periods: &[Period],
        mut drain: impl FnMut(&[Rings]),
    ) -> Counters {
        self.orders.send(Order(until, periods.to_vec())).expect("the simulator runs");
        loop {
            match self.products.recv().expect("the simulator runs") {
                Product::Rings(rings) => {
                    drain(&rings);
                    self.drained.send(rings).expect("the simulator runs");
                }
                Product::Counters(counters) => return counters,
            }
        }
    }
}

fn simulate(
    mut host: Host,
    max_bytes: usize,
    orders: &Receiver<Order>,
    products: &Sender<Product>,
    drained: &Receiver<Vec<Rings>>,
) -> Option<()> {
    let mut spares = Vec::<Rings>::new().into_iter();
    for Order(until, periods) in orders {
        let (mut filled, mut bytes) = (Vec::new(), 0);
        for (&period, cpu) in periods.iter().zip((0..).map(Cpu)) {
            let spare = spares.next().map(|rings| rings.switches).unwrap_or_default();
            let rings = fill(&mut host, cpu, until, period, spare);
            bytes += rings.switches.len() + rings.trace.len();
            filled.push(rings);
            if bytes >= max_bytes || cpu.index() + 1 == periods.len() {
                products.send(Product::Rings(mem::take(&mut filled))).ok()?;
                (spares, bytes) = (drained.recv().ok()?.into_iter(), 0);
            }
        }
        products.send(Product::Counters(host.counters().collect())).ok()?;
    }
    None
}

fn fill(host: &mut Host, cpu: Cpu, until: PerfTime, period: Period, mut ring: Vec<u8>) -> Rings {
    // The first interval has no known start, so it must hold no samples.
    let first = Some(host.running(cpu.0)).filter(|switch| switch.time == Host::EPOCH);
    let slice = host.run(cpu.0, until.0, period.weight(false).0);
    // As the AUX hook does, close the interval of the thread that is still running.
    let switches = first.into_iter().chain(slice.switches).chain([host.running(cpu.0)]);
    ring.clear();
    switches.for_each(|switch| hook(switch, &mut ring));
    Rings { cpu, switches: ring, trace: slice.trace }
}

fn hook(Switch { time, from: (pid, tid), cgroup, comm, .. }: Switch, ring: &mut Vec<u8>) {
    let comm = Comm::new(comm.as_bytes()).0;
    write_switch(ring, PerfTime(time), &spe_common::Switch { cgroup, tid, pid, comm });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The CPUs of each hand-over in two runs, and all of their bytes.
    fn hand_overs(max_bytes: usize) -> (Vec<Vec<u32>>, Vec<u8>) {
        let mut host = spe_sim::fleet(5, 5);
        host.format = spe_sim::Format::Padded;
        let simulator = Simulator::holding(max_bytes, host).unwrap();
        let (mut cpus, mut bytes) = (Vec::new(), Vec::new());
        // Each gives a CPU about 490 records, or 31 KB.
        for milliseconds in [1, 2] {
            let until = PerfTime(Host::EPOCH + 1_000_000 * milliseconds);
            simulator.run(until, &[Period::new(1024); 5], |all| {
                cpus.push(all.iter().map(|rings| rings.cpu.0).collect());
                bytes
                    .extend(all.iter().flat_map(|rings| rings.switches.iter().chain(&rings.trace)));
            });
        }
        (cpus, bytes)
    }

    #[test]
    fn rings_come_all_at_once_unless_they_hold_too_much() {
        let ((whole, bytes), (parts, bytes_in_parts)) = (hand_overs(MAX_BYTES), hand_overs(40_000));
        assert_eq!(whole, [[0, 1, 2, 3, 4]; 2]);
        assert_eq!(parts, [&[0, 1][..], &[2, 3], &[4], &[0, 1], &[2, 3], &[4]]);
        assert!(bytes == bytes_in_parts);
    }
}
