//! The `hsa` command.

mod doctor;
mod emulate;
mod files;
mod info;
mod inspect;
mod launch;
mod run;
mod selftest;
mod survey;
mod table;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Inspects AMD GPUs, tests them, and runs kernels and programs on them.
#[derive(Parser)]
#[command(name = "hsa", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Info(info::Args),
    Doctor(doctor::Args),
    Inspect(inspect::Args),
    Selftest(selftest::Args),
    Launch(launch::Args),
    Run(run::Args),
}

fn dispatch(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Command::Info(args) => info::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Selftest(args) => selftest::run(&args),
        Command::Launch(args) => launch::run(&args),
        Command::Run(args) => Ok(run::run(&args)),
    }
}

fn main() -> ExitCode {
    dispatch(Cli::parse()).unwrap_or_else(|error| {
        // Whoever read the output has seen enough.
        if error.downcast_ref::<io::Error>().is_none_or(|it| it.kind() != io::ErrorKind::BrokenPipe)
        {
            eprintln!("hsa: {error:#}");
        }
        ExitCode::FAILURE
    })
}
