//! The command line.

mod demo;
mod doctor;
mod dump;
mod flags;
mod input;
mod listen;
mod logging;
mod paths;
mod pause;
mod replay;
mod report;
mod run;

use std::ffi::OsStr;
use std::process::ExitCode;
use std::{env, io};

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Per-container cache-line contention metrics from Arm's Statistical Profiling Extension
#[derive(Parser)]
#[command(name = "spe-exporter", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Sample this host, and serve its metrics
    Run(run::Args),
    /// Serve metrics from a simulated HIP12 host. It needs no hardware and no root
    Demo(demo::Args),
    /// Serve the metrics of a recording
    Replay(replay::Args),
    /// Print each record of a recording as a line of JSON
    Dump(dump::Args),
    /// Show the contended cache lines of a recording, or of the running agent
    Report(report::Args),
    /// Check whether this host can be sampled, and say what to change
    Doctor(doctor::Args),
    /// Make the running agent release the PMU for a while, so that perf can use it
    Pause(pause::Args),
    /// Print a completion script
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
}

/// Runs the `spe-exporter` command on the arguments of this process.
///
/// The status is 0 when done, 1 on failure and 2 on wrong usage.
pub fn main() -> ExitCode {
    let Cli { command, logging } = parse().unwrap_or_else(|error| error.exit());
    logging.init();
    match command.run() {
        Ok(status) => status,
        // Whoever reads our output, such as `head`, has had enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            logging.report(&error);
            ExitCode::FAILURE
        }
    }
}

fn parse() -> Result<Cli, clap::Error> {
    let matches = without_blank_variables(Cli::command()).try_get_matches()?;
    if let Some(flag) = matches.subcommand_matches("report").and_then(report::needs_file) {
        let message = format!("--{flag} needs a FILE: a running agent keeps its own settings\n");
        return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, message));
    }
    Cli::from_arg_matches(&matches)
}

/// Settings files and templates write `NAME=` for what they leave unset.
fn without_blank_variables(command: clap::Command) -> clap::Command {
    let is_blank = |name: &OsStr| env::var(name).is_ok_and(|value| value.trim().is_empty());
    command
        .mut_args(|arg| if arg.get_env().is_some_and(is_blank) { arg.env(None) } else { arg })
        .mut_subcommands(without_blank_variables)
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(args)?,
            Self::Demo(args) => demo::run(args)?,
            Self::Replay(args) => replay::run(args)?,
            Self::Dump(args) => dump::run(args)?,
            Self::Report(args) => return report::run(args),
            Self::Doctor(args) => return doctor::run(args),
            Self::Pause(args) => pause::run(args)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "spe-exporter", &mut script);
                print(script)?;
            }
            Self::Man => man()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// One page, with a section for the flags of each command.
fn man() -> io::Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut page = Vec::new();
    let top = clap_mangen::Man::new(cli.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    for command in cli.get_subcommands() {
        let mut section = Vec::new();
        clap_mangen::Man::new(command.clone()).render_options_section(&mut section)?;
        let (name, about) =
            (command.get_name().to_uppercase(), command.get_about().unwrap_or_default());
        let section = String::from_utf8_lossy(&section).replace(".SH ", ".SS ");
        page.extend(format!(".SH {name}\n{about}.\n{section}").bytes());
    }
    print(page)
}

/// Unlike `print!`, this does not panic when the reader has gone.
fn print(output: impl AsRef<[u8]>) -> io::Result<()> {
    use io::Write;
    let mut stdout = io::stdout().lock();
    stdout.write_all(output.as_ref())?;
    stdout.flush()
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    // An error that was given context came from somewhere other than standard output.
    error.chain().count() == 1
        && error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dotted_flag_has_its_environment_variable() {
        let mut cli = Cli::command();
        cli.build();
        for arg in cli.get_subcommands().flat_map(|command| command.get_arguments()) {
            if let Some(flag) =
                arg.get_long().filter(|flag| flag.contains('.') && !flag.starts_with("no-"))
            {
                let variable = format!("SPE_{}", flag.to_uppercase().replace(['.', '-'], "_"));
                assert_eq!(arg.get_env(), Some(variable.as_ref()), "--{flag}");
            }
        }
    }
}
