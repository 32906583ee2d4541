//! The `hsa` command.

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
enum Command {}

fn dispatch(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Some(command) => match command {},
        None => anyhow::bail!("no command given"),
    }
}

fn main() -> ExitCode {
    dispatch(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("hsa: {error:#}");
        ExitCode::FAILURE
    })
}
