//! A simulated HIP12 host: threads take turns on CPUs, and SPE samples their loads and stores.

use fastrand::Rng;

use crate::{Record, events, hip12};

/// A cgroup, and the one process in it.
#[derive(Clone, Debug)]
pub struct Container {
    /// The cgroup's id.
    pub id: u64,
    /// The cgroup's path.
    pub path: String,
    /// The name of the kubelet's log link, if this is a pod's container.
    pub log_link: Option<String>,
    /// The process's id.
    pub pid: u32,
    /// The name of its program and of its threads.
    pub comm: &'static str,
}

/// A thread that stays on one CPU.
#[derive(Clone, Debug)]
pub struct Thread {
    /// An index into the host's containers.
    pub container: usize,
    /// Its id.
    pub tid: u32,
    /// The CPU that it runs on.
    pub cpu: u32,
    /// What it does while it runs.
    pub behaviour: Behaviour,
}

/// A thread's use of memory.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// Loads and stores a second.
    pub rate: f64,
    /// Where its other loads are served, as codes with their shares. L1 serves the rest.
    pub misses: &'static [(u16, f32)],
    /// The lines that it shares with other threads.
    pub lines: Vec<SharedLine>,
}

/// One thread's part in a contended line.
#[derive(Clone, Copy, Debug)]
pub struct SharedLine {
    /// The time at which it starts, in nanoseconds.
    pub from: u64,
    /// The share of the thread's operations that go here.
    pub share: f32,
    /// The 8-byte field that it uses.
    pub address: u64,
    /// How many such lines there are, a page apart.
    pub instances: u64,
    /// The address of its load. Its store comes two instructions later.
    pub pc: u64,
    /// How many such statements there are, 64 bytes apart. The `n`th has about one run in `n * n`.
    pub statements: u64,
    /// What it does to the field.
    pub access: Access,
    /// The code of the loads that miss, which half of them do.
    pub source: u16,
}

/// How a thread uses a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only loads.
    Read,
    /// Loads, and nearly as many stores.
    Update,
    /// Atomic adds that return the old value.
    Atomic,
}

/// Which packets the simulated CPUs write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// No context packets and no padding.
    Packed,
    /// Context packets and physical addresses, in records padded to 64 bytes.
    Padded,
    /// Branches among the loads and stores, and optional packets that come and go at random.
    Mixed,
}

/// A context switch. Tasks are pairs of pid and tid.
#[derive(Clone, Copy, Debug)]
pub struct Switch {
    /// In nanoseconds.
    pub time: u64,
    /// The outgoing task.
    pub from: (u32, u32),
    /// Its cgroup.
    pub cgroup: u64,
    /// Its name.
    pub comm: &'static str,
    /// The incoming task.
    pub to: (u32, u32),
}

/// What one CPU did during a stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// In time order.
    pub switches: Vec<Switch>,
    /// SPE bytes, stamped in nanoseconds.
    pub trace: Vec<u8>,
    /// The number of records in `trace`.
    pub records: u64,
    /// The loads and stores that really ran, sampled or not.
    pub operations: f64,
}

/// The host. The same seed gives the same bytes.
#[derive(Clone, Debug)]
pub struct Host {
    /// Its cgroups.
    pub containers: Vec<Container>,
    /// Its threads. Their behaviour may be changed between runs.
    pub threads: Vec<Thread>,
    /// The mean time between switches on a CPU with several threads, in nanoseconds.
    pub quantum: u64,
    /// The packets that it writes.
    pub format: Format,
    /// The share of loads and stores among all operations. SPE picks first and filters afterwards,
    /// so below 1 the number of records varies by chance.
    pub memory_share: f64,
    /// From this time on, every thread runs so many times as fast.
    pub surge: Option<(u64, f64)>,
    /// The nanoseconds after which a thread ends at its next switch, and a new one does its work.
    pub thread_life: Option<u64>,
    cores: Vec<Core>,
    rng: Rng,
}

#[derive(Clone, Debug, Default)]
struct Core {
    /// Indices into the host's threads.
    queue: Vec<usize>,
    turn: usize,
    now: u64,
    next_switch: u64,
    /// The part of a period that has passed since the last sample.
    progress: f64,
}

/// Where every simulated program's code begins.
pub const TEXT: u64 = 0xaaaa_c000_0000;
/// Where its heap begins. Shared lines lie at the start, and each thread's own data beyond.
pub(crate) const HEAP: u64 = 0xffff_8000_0000;
/// Where the kernel begins, which every thread sees alike.
pub(crate) const KERNEL: u64 = 0xffff_8000_8000_0000;
const PRIVATE_BYTES: u64 = 1 << 22;

impl Host {
    /// The time at which a host starts. perf takes a time of 0 for a missing one.
    pub const EPOCH: u64 = 1_000_000_000;

    /// A host with as many CPUs as `threads` name. Each CPU needs a thread.
    pub fn new(containers: Vec<Container>, threads: Vec<Thread>, seed: u64) -> Self {
        let cpus = threads.iter().map(|thread| thread.cpu + 1).max().unwrap_or(0);
        let mut cores = vec![Core { now: Self::EPOCH, ..Core::default() }; cpus as usize];
        for (index, thread) in threads.iter().enumerate() {
            cores[thread.cpu as usize].queue.push(index);
        }
        let rng = Rng::with_seed(seed);
        Self {
            containers,
            threads,
            quantum: 4_000_000,
            format: Format::Packed,
            memory_share: 1.0,
            surge: None,
            thread_life: None,
            cores,
            rng,
        }
    }

    /// The number of CPUs.
    pub fn cpus(&self) -> u32 {
        self.cores.len() as u32
    }

    /// Runs `cpu` up to the time `until`, sampling one operation in `interval`.
    pub fn run(&mut self, cpu: u32, until: u64, interval: u32) -> Slice {
        let mut core = std::mem::take(&mut self.cores[cpu as usize]);
        let mut slice = Slice::default();
        while core.now < until {
            if core.next_switch <= core.now {
                core.next_switch = match core.queue.len() {
                    1 => u64::MAX,
                    _ => core.now + self.rng.u64(self.quantum / 2..=self.quantum * 3 / 2).max(1),
                };
            }
            let thread = core.queue[core.turn];
            let (speed, steady_until) = match self.surge {
                Some((time, factor)) if time <= core.now => (factor, u64::MAX),
                surge => (1.0, surge.map_or(u64::MAX, |(time, _)| time)),
            };
            let end = until.min(core.next_switch).min(steady_until);
            let rate = speed * self.threads[thread].behaviour.rate;
            let operations = rate * (end - core.now) as f64 / 1e9;
            let periods = operations / self.memory_share / f64::from(interval);
            for n in 1..=(core.progress + periods) as u64 {
                if self.memory_share < 1.0 && self.rng.f64() >= self.memory_share {
                    continue;
                }
                let elapsed = (n as f64 - core.progress) / periods * (end - core.now) as f64;
                self.sample(thread, (core.now + elapsed as u64).min(end - 1), &mut slice.trace);
                slice.records += 1;
            }
            core.progress = (core.progress + periods).fract();
            slice.operations += operations;
            core.now = end;
            if end == core.next_switch {
                core.turn = (core.turn + 1) % core.queue.len();
                slice.switches.push(self.switch(end, thread, core.queue[core.turn]));
                self.renew(thread, end);
            }
        }
        self.cores[cpu as usize] = core;
        slice
    }

    /// The switch that would take `cpu`'s thread off it now.
    pub fn running(&self, cpu: u32) -> Switch {
        let core = &self.cores[cpu as usize];
        Switch { to: (0, 0), ..self.switch(core.now, core.queue[core.turn], 0) }
    }

    /// What each thread's core would count in a second, under its cgroup: issue slots by topdown
    /// category, and L2 prefetches by outcome. The more it misses, the more it stalls.
    pub fn counters(&self) -> impl Iterator<Item = (u64, [u64; 4], [u64; 3])> {
        const SLOTS: f32 = 8.0 * 2.5e9;
        self.threads.iter().map(|thread| {
            let (core, behaviour) = (&self.cores[thread.cpu as usize], &thread.behaviour);
            let active = behaviour.lines.iter().filter(|line| line.from <= core.now);
            let shares =
                active.map(|line| line.share).chain(behaviour.misses.iter().map(|miss| miss.1));
            let stalled = (0.15 + 1.4 * shares.sum::<f32>()).min(0.9);
            let (slots, rest) = (SLOTS / core.queue.len() as f32, 1.0 - stalled);
            let topdown = [0.7 * rest, 0.1 * rest, 0.2 * rest, stalled];
            let prefetches = [rest, 0.6 * stalled, 0.4 * stalled];
            let cgroup = self.containers[thread.container].id;
            (
                cgroup,
                topdown.map(|share| (share * slots) as u64),
                prefetches.map(|share| (share * slots / 1e3) as u64),
            )
        })
    }

    /// Gives a thread the id of its present successor. Lives are staggered, and no id comes twice.
    fn renew(&mut self, thread: usize, now: u64) {
        const FIRST_ID: u64 = 1 << 24;
        let Some(life) = self.thread_life else { return };
        let generation = (now + Rng::with_seed(thread as u64).u64(..life)) / life;
        let id = FIRST_ID + generation * self.threads.len() as u64 + thread as u64;
        self.threads[thread].tid = id as u32;
    }

    fn switch(&self, time: u64, from: usize, to: usize) -> Switch {
        let (from, to) = (&self.threads[from], &self.threads[to]);
        let &Container { id: cgroup, pid, comm, .. } = &self.containers[from.container];
        let to = (self.containers[to.container].pid, to.tid);
        Switch { time, from: (pid, from.tid), cgroup, comm, to }
    }

    fn sample(&mut self, thread: usize, time: u64, out: &mut Vec<u8>) {
        let (rng, thread) = (&mut self.rng, &self.threads[thread]);
        let mut record = Record { events_size: 2, ..operation(thread, time, rng).at(time) };
        let own = |va| (thread.container as u64) << 32 | (va - HEAP);
        let pa = record.va.map(|va| if va < KERNEL { own(va) } else { 1 << 47 | (va - KERNEL) });
        let start = out.len();
        match self.format {
            Format::Packed => record.encode(out),
            Format::Padded => {
                Record { context: Some(thread.tid), pa, issue_latency: Some(2), ..record }
                    .encode(out);
                out.resize(start + 64, 0);
            }
            Format::Mixed => {
                if rng.u8(..10) == 0 {
                    let (operation, target) = (Some((2, 1)), record.pc);
                    record = Record { operation, target, va: None, source: None, ..record };
                }
                let context = rng.bool().then_some(thread.tid);
                let issue_latency = rng.bool().then_some(2);
                Record { context, issue_latency, events_size: 1, ..record }.encode(out);
            }
        }
    }
}

/// Draws from `choices` by share. What the shares leave of 1 draws nothing.
fn draw<T>(rng: &mut Rng, choices: impl IntoIterator<Item = (T, f32)>) -> Option<T> {
    let mut left = rng.f32();
    choices.into_iter().find_map(|(choice, share)| {
        left -= share;
        (left < 0.0).then_some(choice)
    })
}

fn operation(thread: &Thread, time: u64, rng: &mut Rng) -> Record {
    let active = thread.behaviour.lines.iter().filter(|line| line.from <= time);
    if let Some(line) = draw(rng, active.map(|line| (line, line.share))) {
        let va = line.address + 0x1000 * rng.u64(..line.instances);
        let pc = match line.statements {
            1 => line.pc,
            all => line.pc + 64 * ((rng.f64().recip() as u64 - 1) % all),
        };
        let load = load(pc, va, if rng.bool() { line.source } else { hip12::L1 }, rng);
        return match line.access {
            Access::Update if rng.f32() < 0.4 => Record::store(pc + 8, va),
            Access::Atomic => Record { operation: Some((1, 0b110)), ..load },
            _ => load,
        };
    }
    let pc = TEXT + 0x1_0000 + 4 * rng.u64(..2048);
    let va =
        HEAP + PRIVATE_BYTES * u64::from(1 + thread.tid % 256) + 8 * rng.u64(..PRIVATE_BYTES / 8);
    if rng.f32() < 0.3 {
        return Record::store(pc, va);
    }
    load(pc, va, draw(rng, thread.behaviour.misses.iter().copied()).unwrap_or(hip12::L1), rng)
}

/// The latencies are plausible for a two-socket server. None was measured.
fn load(pc: u64, va: u64, source: u16, rng: &mut Rng) -> Record {
    use events::*;
    let (latency, misses) = match source {
        hip12::L1 => (4, 0),
        hip12::L2 | hip12::L2_HITM => (14, L1D_REFILL),
        hip12::REMOTE_SOCKET | hip12::REMOTE_SOCKET_HITM | hip12::REMOTE_MEM => {
            (520, L1D_REFILL | LLC_ACCESS | LLC_MISS | REMOTE_ACCESS)
        }
        hip12::LOCAL_MEM => (260, L1D_REFILL | LLC_ACCESS | LLC_MISS),
        hip12::PEER_CLUSTER | hip12::PEER_CLUSTER_HITM => (150, L1D_REFILL | LLC_ACCESS),
        _ => (70, L1D_REFILL | LLC_ACCESS),
    };
    let walk = if misses & LLC_MISS != 0 && rng.u8(..8) == 0 { TLB_WALK } else { 0 };
    let events = RETIRED | L1D_ACCESS | TLB_ACCESS | misses | walk;
    Record { events, ..Record::load(pc, va, source, latency + rng.u16(..=latency / 2)) }
}
