//! The agent's own `process_*` metrics.

use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use rustix::time::{ClockId, clock_gettime};

use super::family::Family;

const CPU_TIME: &str = "process_cpu_seconds_total";

pub fn write(text: &mut String) {
    // The crate counts whole seconds of CPU time, and the agent uses about one a minute.
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Family::counter(CPU_TIME, "The agent's user and system CPU time.")
        .add([], time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
        .write(text);

    let mut rest = ProcessCollector::for_self().collect();
    rest.retain(|family| family.name() != CPU_TIME);
    TextEncoder::new().encode_utf8(&rest, text).expect("each has a name and a value");
}
