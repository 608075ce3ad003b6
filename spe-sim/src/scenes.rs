//! Ready-made hosts.

use std::time::Duration;

use fastrand::Rng;

use crate::hip12::*;
use crate::host::{HEAP, KERNEL, TEXT};
use crate::{Access, Behaviour, Container, Host, SharedLine, Thread};

const CACHED: &[(u16, f32)] = &[(L2, 0.06), (L3, 0.01), (LOCAL_MEM, 0.002)];
const STREAMING: &[(u16, f32)] = &[(L2, 0.15), (L3, 0.06), (LOCAL_MEM, 0.05), (REMOTE_MEM, 0.02)];
/// Hands buffers from thread to thread, so it sees HITM on lines that never get hot.
const MESSAGING: &[(u16, f32)] = &[
    (L2, 0.12),
    (L3, 0.03),
    (PEER_CPU, 0.01),
    (PEER_CPU_HITM, 0.008),
    (L2_HITM, 0.003),
    (L3_HITM, 0.003),
    (PEER_CLUSTER, 0.008),
    (PEER_CLUSTER_HITM, 0.005),
    (LOCAL_MEM, 0.02),
];

fn pod(index: usize, [namespace, pod, container]: [&str; 3], comm: &'static str) -> Container {
    let mut rng = Rng::with_seed(index as u64);
    let mut hex = |digits| (0..digits).map(|_| rng.digit(16)).collect::<String>();
    let (uid, id) = ([8, 4, 4, 4, 12].map(&mut hex).join("_"), hex(64));
    let path = format!(
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice/cri-containerd-{id}.scope"
    );
    let log_link = Some(format!("{pod}_{namespace}_{container}-{id}.log"));
    Container { log_link, ..service(index, &path, comm) }
}

fn service(index: usize, path: &str, comm: &'static str) -> Container {
    let pid = 1000 * (index as u32 + 1);
    Container { id: 100 + index as u64, path: path.into(), log_link: None, pid, comm }
}

/// A made-up statement, and the field that it uses.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    /// Where both lie, and how the field is used.
    pub line: SharedLine,
    /// The program.
    pub module: &'static str,
    /// The function, its file and the statement's line.
    pub code: (&'static str, &'static str, u32),
    /// The field's name, unless it is on the heap.
    pub data: Option<&'static str>,
}

/// The `line`th shared line of a process, used at `offset`.
fn field(line: u64, offset: u64, access: Access, share: f32, source: u16) -> SharedLine {
    let (address, pc) = (HEAP + 0x1000 * line + offset, TEXT + 0x1000 * (line + 1) + 8 * offset);
    SharedLine { from: 0, share, address, instances: 1, pc, statements: 1, access, source }
}

/// A two-socket host of 16 CPUs that runs a web shop, and the symbols of its programs.
///
/// After `spike`, the checkout pod falsely shares a line across the sockets. All along, the
/// inventory pod truly shares a counter, the search pod does both on one line, and the gateway
/// falsely shares many heap instances of one struct.
pub fn shop(spike: Duration) -> (Host, Vec<Symbol>) {
    use Access::*;

    let containers = vec![
        pod(0, ["shop", "checkout-7d9c6b5f4-x2x7q", "api"], "checkout"),
        pod(1, ["shop", "inventory-0", "db"], "inventory"),
        pod(2, ["shop", "search-6f8b7c9d5-k4m9z", "server"], "search"),
        pod(3, ["analytics", "nightly-rollup-29311200-b7w2n", "job"], "rollup"),
        pod(4, ["ingress", "gateway-5c8d4", "proxy"], "proxy"),
        service(5, "/system.slice/containerd.service", "containerd"),
    ];
    let from = Host::EPOCH.saturating_add(spike.as_nanos().try_into().unwrap_or(u64::MAX));
    let stats = |offset, access, code, data| Symbol {
        line: SharedLine { from, ..field(0, offset, access, 0.4, REMOTE_SOCKET_HITM) },
        module: "/app/checkout",
        code,
        data: Some(data),
    };
    let hits = stats(0, Update, ("checkout::Stats::record_hit", "src/stats.rs", 41), "stats.hits");
    let misses =
        stats(8, Update, ("checkout::Stats::record_miss", "src/stats.rs", 47), "stats.misses");
    let rate = stats(
        32,
        Read,
        ("checkout::trace::should_sample", "src/trace.rs", 18),
        "stats.sample_rate",
    );
    let next_id = Symbol {
        line: field(1, 0, Atomic, 0.05, PEER_CLUSTER_HITM),
        module: "/usr/bin/inventory",
        code: ("Transaction::begin()", "txn/transaction.cc", 112),
        data: Some("next_transaction_id"),
    };
    let queue = |offset, access, code, data| Symbol {
        line: field(2, offset, access, 0.04, PEER_CPU_HITM),
        module: "/app/search",
        code,
        data: Some(data),
    };
    let len = queue(0, Atomic, ("queue_pop", "queue.c", 63), "queue.len");
    let done = |n: usize| {
        let names = ["queue.workers[0].done", "queue.workers[1].done", "queue.workers[2].done"];
        let mut done = queue(16, Update, ("worker_loop", "worker.c", 29), names[n]);
        done.line.address += 16 * n as u64;
        done
    };
    let connection = |offset, code| Symbol {
        line: SharedLine { instances: 8, ..field(3, offset, Update, 0.15, PEER_CPU_HITM) },
        module: "/usr/bin/proxy",
        code,
        data: None,
    };
    let received = connection(16, ("Connection::on_read(Buffer&)", "net/connection.cc", 204));
    let sent = connection(24, ("Connection::on_write(Buffer&)", "net/connection.cc", 251));

    // CPUs 0 to 7 are one socket, and 8 to 15 the other.
    #[rustfmt::skip]
    let cast: [(usize, u32, f64, _, &[Symbol]); _] = [
    //  container, CPU, operations a second, misses, shared fields
        (0, 0,  4e7, CACHED,    &[hits]),
        (0, 1,  4e7, CACHED,    &[rate]),
        (0, 8,  4e7, CACHED,    &[misses]),
        (0, 9,  4e7, CACHED,    &[rate]),
        (1, 2,  2e8, CACHED,    &[next_id]),
        (1, 3,  2e8, CACHED,    &[next_id]),
        (1, 4,  2e8, CACHED,    &[next_id]),
        (2, 10, 3e8, CACHED,    &[len, done(0)]),
        (2, 11, 3e8, CACHED,    &[len, done(1)]),
        (2, 12, 3e8, CACHED,    &[len, done(2)]),
        (3, 5,  1e8, STREAMING, &[]),
        (3, 13, 1e8, STREAMING, &[]),
        (3, 14, 1e8, STREAMING, &[]),
        (3, 15, 1e8, STREAMING, &[]),
        (4, 5,  2e8, MESSAGING, &[]),
        (4, 6,  1e8, MESSAGING, &[received]),
        (4, 7,  1e8, MESSAGING, &[sent]),
        (5, 4,  5e7, CACHED,    &[]),
        (5, 15, 5e7, CACHED,    &[]),
    ];
    let threads = cast.iter().map(|&(container, cpu, rate, misses, symbols)| {
        let lines = symbols.iter().map(|symbol| symbol.line).collect();
        let tid = containers[container].pid + 1 + cpu;
        Thread { container, tid, cpu, behaviour: Behaviour { rate, misses, lines } }
    });
    let threads = threads.collect();
    (Host::new(containers, threads, 1), cast.iter().flat_map(|part| part.4).copied().collect())
}

/// The loads and stores a second of each CPU of a [`fleet`].
pub const FLEET_RATE: f64 = 5e8;

/// A busy host of any size, with at least four threads on each CPU and four in each container.
///
/// One container in four falsely shares a line, and another truly shares one.
pub fn fleet(cpus: u32, containers: usize) -> Host {
    let pods: Vec<_> = (0..containers)
        .map(|n| pod(n, [&format!("team-{}", n % 20), &format!("app-{n}-0"), "main"], "app"))
        .collect();
    let threads = (0..4 * containers.max(cpus as usize))
        .map(|n| {
            let (container, nth) = (n / 4 % containers, (n % 4 + n / 4 / containers * 4) as u32);
            let lines = match container % 4 {
                0 => {
                    vec![field(0, 8 * u64::from(nth % 8), Access::Update, 0.1, REMOTE_SOCKET_HITM)]
                }
                1 => vec![field(0, 0, Access::Atomic, 0.1, PEER_CLUSTER_HITM)],
                _ => vec![],
            };
            let misses = [CACHED, MESSAGING, STREAMING][container % 3];
            let behaviour = Behaviour { rate: FLEET_RATE, misses, lines };
            Thread { container, tid: pods[container].pid + nth, cpu: n as u32 % cpus, behaviour }
        })
        .collect();
    Host::new(pods, threads, 2)
}

/// A [`fleet`] whose containers contend for 30 lines each, where they had one.
pub fn crowd(cpus: u32, containers: usize) -> Host {
    let mut host = fleet(cpus, containers);
    let lines = host.threads.iter_mut().flat_map(|thread| &mut thread.behaviour.lines);
    lines.for_each(|line| line.instances = 30);
    host
}

/// A [`fleet`] whose threads are each replaced after five seconds.
pub fn churn(cpus: u32, containers: usize) -> Host {
    let mut host = fleet(cpus, containers);
    host.thread_life = Some(5_000_000_000);
    host
}

/// A [`fleet`] whose lines are each used by a hundred statements, most of them rare.
pub fn tail(cpus: u32, containers: usize) -> Host {
    let mut host = fleet(cpus, containers);
    let lines = host.threads.iter_mut().flat_map(|thread| &mut thread.behaviour.lines);
    lines.for_each(|line| (line.pc, line.statements) = (TEXT + 0x1000, 100));
    host
}

/// A [`fleet`] whose threads spend a tenth of their operations on lines of the kernel.
///
/// Each CPU has a slot in an array, eight to a line. All of them update 64 counters. On each of 16
/// further lines, one CPU in eight updates a field and the others read the next.
pub fn kernel(cpus: u32, containers: usize) -> Host {
    let part = |n: u64, offset, access: Access, instances| SharedLine {
        address: KERNEL + (n << 20) + offset,
        pc: KERNEL + 0x100 * n + 0x10 * access as u64,
        instances,
        ..field(n, offset, access, 0.1 / 3.0, REMOTE_SOCKET_HITM)
    };
    let mut host = fleet(cpus, containers);
    for Thread { cpu, behaviour, .. } in &mut host.threads {
        behaviour.lines.extend([
            part(1, 8 * u64::from(*cpu), Access::Update, 1),
            part(2, 0, Access::Atomic, 64),
            if *cpu % 8 == 0 {
                part(3, 0, Access::Update, 16)
            } else {
                part(3, 8, Access::Read, 16)
            },
        ]);
    }
    host
}

/// A [`fleet`] that runs at a hundredth of its speed until `after`.
pub fn surge(cpus: u32, containers: usize, after: Duration) -> Host {
    let mut host = fleet(cpus, containers);
    host.threads.iter_mut().for_each(|thread| thread.behaviour.rate /= 100.0);
    host.surge = Some((Host::EPOCH + after.as_nanos() as u64, 100.0));
    host
}

/// Fast CPUs that only hit L1, and two stalled ones that falsely share a line from `after` on.
pub fn haystack(cpus: u32, after: Duration) -> Host {
    let pods =
        vec![pod(0, ["farm", "needle-0", "main"], "app"), pod(1, ["farm", "hay-0", "main"], "app")];
    let from = Host::EPOCH + after.as_nanos() as u64;
    let thread = |cpu: u32| {
        let line = field(0, 8 * u64::from(cpu % 2), Access::Update, 0.1, REMOTE_SOCKET_HITM);
        let (container, rate, lines) = match cpu {
            0 | 1 => (0, 2e7, vec![SharedLine { from, ..line }]),
            _ => (1, 2e9, vec![]),
        };
        let behaviour = Behaviour { rate, misses: &[], lines };
        Thread { container, tid: pods[container].pid + cpu, cpu, behaviour }
    };
    let threads = (0..cpus).map(thread).collect();
    Host::new(pods, threads, 3)
}
