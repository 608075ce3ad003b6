//! The tests, by the names under which `xtask/src/vm/plan.rs` boots them.

mod attribution;
mod container;
mod counting;
mod doctor;
mod faults;
mod hosts;
mod recordings;
mod soak;
mod steering;
mod symbols;
mod systemd;

use anyhow::Result;

use crate::cgroups::Layout;

type Test = (&'static str, fn() -> Result<()>);

#[rustfmt::skip]
pub const ALL: &[Test] = &[
    ("attribution_v2",     || attribution::on_layout(Layout::V2)),
    ("attribution_v1",     || attribution::on_layout(Layout::V1)),
    ("attribution_hybrid", || attribution::on_layout(Layout::Hybrid)),
    ("bare_kernel",        attribution::on_a_bare_kernel),
    ("changing_tasks",     attribution::of_changing_tasks),
    ("from_a_pod",         attribution::from_a_pod),
    ("hotplug",            faults::hotplug),
    ("stall",              faults::stall),
    ("hardware_losses",    faults::hardware_losses),
    ("sigkill",            faults::sigkill),
    ("without_spe",        hosts::without_spe),
    ("short_of_resources", hosts::short_of_resources),
    ("two_pmus",           hosts::with_two_pmus),
    ("period_change",      steering::period_change),
    ("flood",              steering::flood),
    ("gentle_start",       steering::gentle_start),
    ("odd_periods",        steering::odd_periods),
    ("sharing_the_pmu",    steering::sharing_the_pmu),
    ("counting_alone",     counting::without_spe),
    ("counting_with_spe",  counting::beside_spe),
    ("counting_refused",   counting::after_a_refusal),
    ("doctor",             doctor::tells_the_truth),
    ("symbols",            symbols::of_a_real_program),
    ("locks",              symbols::tell_a_lock),
    ("recorded_by_perf",   recordings::by_perf),
    ("soak",               soak::soak),
    ("container_metrics",  container::metrics),
    ("container_symbols",  container::symbols),
    ("container_v1",       container::cgroup_v1),
    ("container_memlock",  container::locked_memory),
    ("systemd",            systemd::as_a_service),
];
