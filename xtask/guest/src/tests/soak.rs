//! Short-lived cgroups under continuous scraping leave nothing behind.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::agent::Agent;
use crate::cgroups::{Cgroups, Layout};
use crate::pmu::Pmu;
use crate::scrape::Scrape;
use crate::workload;

const CGROUPS: usize = 20_000;
/// The run is judged in this many equal parts, of which the first two warm up.
const PARTS: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
struct Peak {
    resident_kib: usize,
    descriptors: usize,
    series: usize,
    scrapes: usize,
}

pub fn soak() -> Result<()> {
    let mut cgroups = Cgroups::mount(Layout::V2)?;
    let pmu = Pmu::load("")?;
    let agent = Agent::start("--sampling.period 1024 --cgroups.max 200")?;
    let done = AtomicUsize::new(0);

    let peaks = thread::scope(|scope| {
        let watcher = scope.spawn(|| watch(&agent, &done));
        let churned = (0..CGROUPS).try_for_each(|index| {
            let cgroup = format!("/churn/{index}");
            cgroups.create(&cgroup)?;
            workload::flit(&cgroups, &cgroup)?;
            done.store(index, Ordering::Relaxed);
            ensure!(!watcher.is_finished(), "the scraper gave up");
            cgroups.remove(&cgroup)
        });
        done.store(CGROUPS, Ordering::Relaxed);
        let peaks = watcher.join().expect("the scraper does not panic")?;
        churned.map(|()| peaks)
    })?;

    peaks.iter().for_each(|peak| println!("note: {peak:?}"));
    let (warm, last) = (peaks[1], peaks[PARTS - 1]);
    ensure!(last.resident_kib <= warm.resident_kib * 11 / 10, "memory grows");
    ensure!(last.descriptors <= warm.descriptors + 4, "descriptors grow");
    ensure!(last.series <= warm.series * 11 / 10, "series grow");

    // Series have expired by now, so only the node's own count still holds everything.
    pmu.set("operations", 0)?;
    let is_all = |count| pmu.tally("records").is_ok_and(|records| count == records);
    agent.until("every record", |scrape| is_all(scrape.count("spe_records_total", &[])))?;
    println!("note: all {} records were counted", pmu.tally("records")?);
    Ok(())
}

fn watch(agent: &Agent, done: &AtomicUsize) -> Result<[Peak; PARTS]> {
    let mut peaks = [Peak::default(); PARTS];
    let mut previous = Scrape(Default::default());
    while let Some(peak) = peaks.get_mut(done.load(Ordering::Relaxed) * PARTS / CGROUPS) {
        let scrape = agent.scrape()?;
        for (series, value) in scrape.0.iter().filter(|(series, _)| series.contains("_total")) {
            let before = previous.0.get(series).unwrap_or(&0.0);
            ensure!(value >= before, "{series} fell from {before} to {value}");
        }
        // Rings and the program's own pages are not anonymous, and are touched only gradually.
        let status = fs::read_to_string(format!("/proc/{}/status", agent.pid()))?;
        let mut words = status.split_whitespace().skip_while(|&word| word != "RssAnon:");
        let resident_kib: usize = words.nth(1).context("no RssAnon")?.parse()?;
        let descriptors = fs::read_dir(format!("/proc/{}/fd", agent.pid()))?.count();
        if peak.scrapes % 10 == 0 {
            let (done, series) = (done.load(Ordering::Relaxed), scrape.0.len());
            let seconds = scrape.sum("process_cpu_seconds_total", &[]);
            println!("after {done} cgroups: {resident_kib} KiB, {series} series, {seconds} CPU s");
        }
        *peak = Peak {
            resident_kib: peak.resident_kib.max(resident_kib),
            descriptors: peak.descriptors.max(descriptors),
            series: peak.series.max(scrape.0.len()),
            scrapes: peak.scrapes + 1,
        };
        previous = scrape;
        thread::sleep(Duration::from_secs(1));
    }
    Ok(peaks)
}
