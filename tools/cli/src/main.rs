//! The `hsa` command.

mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Inspects AMD GPUs, tests them, and runs kernels and programs on them.
#[derive(Parser)]
#[command(name = "hsa", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
}

fn dispatch(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Some(Command::Run(args)) => Ok(run::run(&args)),
        None => anyhow::bail!("no command given"),
    }
}

fn main() -> ExitCode {
    dispatch(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("hsa: {error:#}");
        ExitCode::FAILURE
    })
}
