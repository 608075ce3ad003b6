//! `cargo xtask fuzz`: seeds each target, and runs it under cargo-fuzz.

use anyhow::Result;
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::tools;

const CARGO_FUZZ: &str = "0.13.1";

#[derive(clap::Args)]
pub struct Args {
    /// The targets to run [default: all]
    targets: Vec<Target>,
    /// How long each one runs
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Target {
    Decoder,
    Recording,
    Binary,
    PerfMap,
    CgroupPath,
}

impl Target {
    fn seeds(self, sh: &Shell) -> Result<Vec<Vec<u8>>> {
        let mut host = spe_sim::fleet(1, 1);
        host.format = spe_sim::Format::Mixed;
        Ok(match self {
            Self::Decoder => vec![host.run(0, spe_sim::Host::EPOCH + 500_000, 4096).trace],
            Self::Recording => spe_sim::specimens(),
            Self::Binary => binaries(sh)?,
            Self::PerfMap => vec![b"1000 20 tick app.js:3\n0x1010 0x8 void Cart.add(int)\n".into()],
            Self::CgroupPath => vec![host.containers.remove(0).path.into()],
        })
    }
}

fn binaries(sh: &Shell) -> Result<Vec<Vec<u8>>> {
    tools::debian::install(sh, &["dwz", "g++"])?;
    let (project, folder) = (sh.current_dir(), sh.create_temp_dir()?);
    let _cwd = sh.push_dir(folder.path());
    cmd!(sh, "sh {project}/fuzz/binaries.sh {project}/spe-user/src/symbols/tests").run()?;
    let seeds = sh.read_dir(".")?.into_iter().filter(|it| it.extension() == Some("seed".as_ref()));
    seeds.map(|seed| Ok(sh.read_binary_file(seed)?)).collect()
}

pub fn run(sh: &Shell, Args { targets, seconds }: Args) -> Result<()> {
    let prefix = tools::once(&format!("cargo-fuzz-{CARGO_FUZZ}"), |prefix| {
        Ok(cmd!(sh, "cargo install cargo-fuzz --version {CARGO_FUZZ} --root {prefix}").run()?)
    })?;
    // The targets get the versions that the product is built with.
    sh.copy_file("Cargo.lock", "fuzz/Cargo.lock")?;
    for target in if targets.is_empty() { Target::value_variants() } else { &targets } {
        let value = target.to_possible_value().expect("no target is hidden");
        let name = value.get_name();
        for (n, seed) in target.seeds(sh)?.iter().enumerate() {
            sh.write_file(format!("fuzz/corpus/{name}/seed-{n}"), seed)?;
        }
        // The parsers are safe Rust. Without a sanitizer, the limit on memory is theirs alone.
        cmd!(sh, "{prefix}/bin/cargo-fuzz run --sanitizer none --codegen-units 16 {name} --")
            .args(["-rss_limit_mb=256", "-timeout=10", "-max_len=32768"])
            .arg(format!("-max_total_time={seconds}"))
            .run()?;
    }
    Ok(())
}
