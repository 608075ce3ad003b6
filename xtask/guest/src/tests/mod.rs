//! The tests, by the names under which `xtask/src/vm/plan.rs` boots them.

use anyhow::Result;

type Test = (&'static str, fn() -> Result<()>);

#[rustfmt::skip]
pub const ALL: &[Test] = &[
    ("virtual_pmu", virtual_pmu),
];

fn virtual_pmu() -> Result<()> {
    crate::cgroups::Cgroups::mount(crate::cgroups::Layout::Hybrid)?;
    crate::pmu::Pmu::load("user_time=0")?;
    let midr = crate::sh("cat /sys/devices/system/cpu/cpu1/regs/identification/midr_el1")?;
    anyhow::ensure!(midr.trim().ends_with("480fd060"), "the MIDR is {midr}");
    crate::sh("grep -x 512 /sys/bus/event_source/devices/arm_spe_0/caps/min_interval")?;
    println!("note: {}", crate::sh("uname -r")?);
    Ok(())
}
