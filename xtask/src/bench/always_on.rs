//! The running agent, on simulated hosts.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use spe_common::BYTES_PER_SWITCH;
use xshell::Shell;

use super::running::{Running, Scrape};
use super::{judge, median, procfs};

/// What the agent costs on a large host.
struct Cost {
    user_percent: f64,
    system_percent: f64,
    peak_mib: f64,
    rings_mib: f64,
    scrape_ms: f64,
    series: usize,
    named_findings: usize,
    /// The CPU time that went to names before the rest was measured.
    first_passes_seconds: f64,
    /// Samples, hook calls and flushes.
    rates: [f64; 3],
}

impl Cost {
    fn of(agent: &Path, scene: &str, procfs: &Path, contenders: usize) -> Result<Self> {
        const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
        const RECORD_BYTES: f64 = 64.0;
        let flags = "--demo.cpus=384 --demo.containers=500 --demo.switch-rate=500000";
        let demo = Running::demo(agent, &format!("--demo.scene={scene} {flags}"), Some(procfs))?;
        sleep(Duration::from_millis(500));
        let before_rings = demo.peak_mib()?;
        settle(&demo, contenders)?;
        let first_passes_seconds = demo.thread_seconds("spe-symbols")?.iter().sum();

        let (first, start, spent) = (demo.scrape()?, Instant::now(), own_seconds(&demo)?);
        let scrape = |_| {
            sleep(SCRAPE_INTERVAL);
            demo.scrape()
        };
        let scrapes = (0..5).map(scrape).collect::<Result<Vec<_>>>()?;
        let (total, elapsed) = (own_seconds(&demo)?, start.elapsed().as_secs_f64());
        let [user_percent, system_percent] =
            [0, 1].map(|mode| 100.0 * (total[mode] - spent[mode]) / elapsed);

        let last = &scrapes[scrapes.len() - 1];
        let rates @ [samples, hooks, _] =
            ["spe_records_total", "spe_intervals_total", "spe_flushes_total"]
                .map(|counter| last.rate(&first, counter));
        // The simulator's rings stay resident, and hold what a second writes.
        let rings_mib =
            (samples * RECORD_BYTES + hooks * BYTES_PER_SWITCH as f64) / f64::from(1 << 20);
        ensure!(rings_mib < 64.0, "the simulator holds at most 64 MiB of rings at a time");
        Ok(Self {
            user_percent,
            system_percent,
            peak_mib: before_rings.max(demo.peak_mib()? - rings_mib),
            rings_mib,
            scrape_ms: median(scrapes.iter().map(|scrape| scrape.took.as_secs_f64() * 1e3)),
            series: last.text.lines().filter(|line| !line.starts_with('#')).count(),
            named_findings: demo.named_findings(),
            first_passes_seconds,
            rates,
        })
    }
}

/// The user and the system time of all threads but the one that stands in for the hardware.
fn own_seconds(demo: &Running) -> Result<[f64; 2]> {
    let (all, simulator) = (demo.cpu_seconds()?, demo.thread_seconds("simulator")?);
    Ok([0, 1].map(|mode| all[mode] - simulator[mode]))
}

/// Waits for a minute, and until each binary has been parsed, which waits for a verdict.
fn settle(demo: &Running, contenders: usize) -> Result<()> {
    let deadline = Instant::now() + Duration::from_mins(5);
    sleep(Duration::from_mins(1));
    while demo.named_findings() < contenders && Instant::now() < deadline {
        sleep(Duration::from_secs(1));
    }
    let named = demo.named_findings();
    ensure!(
        named >= contenders,
        "{named} findings have names, and {contenders} containers contend"
    );
    Ok(())
}

pub fn host(sh: &Shell, agent: &Path) -> Result<()> {
    println!("\n384 CPUs, 500 containers and 500,000 switches a second, scraped every 15 s");
    let procfs = tempfile::tempdir_in(crate::root().join("target"))?;
    let contenders = procfs::write(sh, &spe_sim::fleet(384, 500), procfs.path())?;
    let cost = Cost::of(agent, "fleet", procfs.path(), contenders)?;
    ensure!(cost.named_findings == contenders, "a container has more than one finding");
    let Cost {
        user_percent: user, system_percent: system, peak_mib: peak, rings_mib: rings, ..
    } = cost;
    let figure = format!("{user:.2}% of one core in user space, and {system:.2}% in the kernel");
    judge(figure, "2%", user < 2.0);
    judge(format!("{peak:.1} MiB at the peak, beside {rings:.1} in rings"), "64 MiB", peak < 64.0);
    let Cost { scrape_ms: took, series, rates: [samples, hooks, flushes], .. } = cost;
    judge(format!("{took:.1} ms for a gzipped scrape of {series} series"), "50 ms", took < 50.0);
    println!("  each second: {samples:.0} samples, {hooks:.0} hook calls, {flushes:.0} flushes");
    println!("  before that: {:.1} s to read {contenders} binaries", cost.first_passes_seconds);

    for (scene, burden) in [
        ("crowd", "thirty times the contended lines"),
        ("churn", "threads that come and go"),
        ("tail", "rare instructions that keep turning up"),
        ("kernel", "contention in the kernel"),
    ] {
        println!("\nThe same host, with {burden}");
        let Cost { user_percent: user, peak_mib: peak, first_passes_seconds: first, .. } =
            Cost::of(agent, scene, procfs.path(), contenders)?;
        println!("  {user:.2}% of one core in user space, and {peak:.1} MiB at the peak");
        println!("  before that: {first:.1} s to read {contenders} binaries");
    }
    Ok(())
}

/// One scrape for each step of the simulated host, until it has run for `seconds`.
fn watch(demo: &Running, seconds: f64) -> Result<Vec<Scrape>> {
    let mut scrapes = vec![demo.scrape()?];
    while let Some(last) = scrapes.last().map(Scrape::seconds).filter(|&last| last < seconds) {
        sleep(Duration::from_millis(200));
        scrapes.extend(Some(demo.scrape()?).filter(|scrape| scrape.seconds() > last));
    }
    Ok(scrapes)
}

pub fn surge(agent: &Path) -> Result<()> {
    // The simulator could not write a hundred times the default budget in real time.
    const BUDGET: f64 = 20_000.0;
    const CPUS: f64 = 64.0;
    const STEP: f64 = 8.5;
    println!(
        "\nA hundredfold load step, on {CPUS} CPUs with a budget of {BUDGET} samples a second"
    );
    let flags = format!("--demo.scene=surge --demo.containers=40 --demo.cpus={CPUS}");
    let flags = format!("{flags} --sampling.max-rate={BUDGET} --demo.spike-after={STEP}s");
    let scrapes = watch(&Running::demo(agent, &flags, None)?, STEP + 15.0)?;
    let steps = scrapes.iter().zip(&scrapes[1..]);

    let mut over = steps.clone().filter(|(from, to)| to.rate(from, "spe_records_total") > BUDGET);
    let back = over.next_back().context("the step never passed the budget")?.1.seconds();
    let periods = |scrape: &Scrape| scrape.sum("spe_sampling_period");
    let later = steps.clone().filter(|(_, to)| to.seconds() > STEP);
    let changes: Vec<_> = later.filter(|(from, to)| periods(from) != periods(to)).collect();
    let settled = changes.last().map_or(back, |(_, to)| back.max(to.seconds())) - STEP;
    judge(
        format!("within budget, at periods that stay, after {settled:.1} s"),
        "5 s",
        settled <= 5.0,
    );
    let reversals = changes.iter().filter(|(from, to)| periods(to) < periods(from)).count();
    judge(format!("{reversals} times that periods were shortened again"), "none", reversals == 0);

    let truth = |time: f64| CPUS * spe_sim::FLEET_RATE * (time - 0.99 * time.min(STEP));
    let error = |(from, to): (&Scrape, &Scrape)| {
        let estimate =
            |scrape: &Scrape| scrape.sum("spe_loads_total") + scrape.sum("spe_stores_total");
        ((estimate(to) - estimate(from)) / (truth(to.seconds()) - truth(from.seconds())) - 1.0)
            .abs()
    };
    let worst =
        100.0 * steps.filter(|(_, to)| to.seconds() > STEP - 3.0).map(error).fold(0.0, f64::max);
    judge(format!("each second's estimate is within {worst:.2}% of the truth"), "5%", worst <= 5.0);
    Ok(())
}

pub fn haystack(agent: &Path) -> Result<()> {
    const START: f64 = 3.0;
    println!("\nTwo stalled CPUs that falsely share a line, among 382 that hit L1");
    let flags = format!("--demo.scene=haystack --demo.cpus=384 --demo.spike-after={START}s");
    let scrapes = watch(&Running::demo(agent, &flags, None)?, START + 15.0)?;
    let found = scrapes.iter().find(|scrape| scrape.sum("spe_false_sharing_lines") > 0.0);
    let after = found.map_or(f64::INFINITY, |scrape| scrape.seconds() - START);
    judge(format!("the verdict comes after {after:.1} s"), "10 s", after <= 10.0);
    Ok(())
}
