//! The `hsa` command.

mod check;
mod destination;
mod doctor;
mod emulate;
mod files;
mod gpu_code;
mod info;
mod inspect;
mod launch;
mod manuals;
mod names;
mod run;
mod selftest;
mod signals;
mod survey;
mod table;
mod terminal;
mod trace;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use hsa_core::report::say;

/// Inspects AMD GPUs, tests them, and runs kernels and programs on them.
#[derive(Parser)]
#[command(name = "hsa", version)]
struct Cli {
    #[command(subcommand)]
    command: Task,
}

#[derive(Subcommand)]
enum Task {
    Info(info::Args),
    Doctor(doctor::Args),
    Inspect(inspect::Args),
    Selftest(selftest::Args),
    Launch(launch::Args),
    Run(run::Args),
    Check(check::Args),
    Trace(trace::Args),
    #[command(hide = true)]
    WriteManuals(manuals::Args),
}

fn dispatch(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Task::Info(args) => info::run(&args),
        Task::Doctor(args) => doctor::run(&args),
        Task::Inspect(args) => inspect::run(&args),
        Task::Selftest(args) => selftest::run(&args),
        Task::Launch(args) => launch::run(&args),
        Task::Run(args) => Ok(run::run(&args)),
        Task::Check(args) => Ok(check::run(&args)),
        Task::Trace(args) => Ok(trace::run(&args)),
        Task::WriteManuals(args) => manuals::run(&args, &Cli::command()),
    }
}

/// A link named `rocminfo` stands for `hsa info --rocminfo`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments.first().is_some_and(|command| Path::new(command).ends_with("rocminfo")) {
        arguments.splice(..1, ["hsa", "info", "--rocminfo"].map(OsString::from));
    }
    arguments
}

fn main() -> ExitCode {
    let arguments = arguments();
    if let Some(gpus) = emulate::detached_targets(&arguments) {
        let message = format!("the GPUs follow an equals sign, as in --emulate={gpus}");
        Cli::command().error(ErrorKind::NoEquals, message).exit();
    }
    dispatch(Cli::parse_from(arguments)).unwrap_or_else(|error| {
        // Whoever read the output has seen enough.
        if error.downcast_ref::<io::Error>().is_none_or(|it| it.kind() != io::ErrorKind::BrokenPipe)
        {
            say(terminal::shorten(&format!("{error:#}")));
        }
        ExitCode::FAILURE
    })
}
