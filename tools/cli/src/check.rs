//! `hsa check`: runs a program on a software GPU that looks for bugs in its kernels.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use hsa_core::report::say;
use hsa_vgpu::{FindingKind, Machine};
use serde_json::{Value, json};

use crate::destination::Destination;
use crate::emulate::Emulate;
use crate::run::{EXIT_NOT_PREPARED, not_started, redirect};
use crate::signals;

/// The status of an objection too.
pub const EXIT_FINDING: u8 = 86;

/// These end a program in its own way, and leave its status alone.
pub const ENDINGS: [FindingKind; 2] = [FindingKind::Fault, FindingKind::Trap];

/// Finds bugs in a program's kernels: stray accesses, unwritten memory, races, barriers and missing waits.
#[derive(clap::Args)]
#[command(override_usage = "hsa check [--emulate=GPUS] [--json FILE] -- PROGRAM [ARG...]")]
#[command(after_help = "\
Examples:
  hsa check -- ./saxpy
  hsa check --emulate=gfx942 --json findings.json -- ./saxpy

The program runs on the software GPU. Compile its kernels with -g to get source lines.

The exit status is the program's, or 128 plus the signal that ended it, except:
   86  a kernel has a bug, or the software GPU objected
  125  the runtime could not be set up, or the file could not be written
  126  PROGRAM cannot be executed
  127  PROGRAM was not found")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// Also write the findings to this file, as JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> ExitCode {
    check(args).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        EXIT_NOT_PREPARED.into()
    })
}

fn check(args: &Args) -> Result<ExitCode> {
    let machine =
        args.emulate.machine()?.map_or_else(|| Machine::default().with_env_options(), Ok)?;
    let mut command = Command::new(&args.command[0]);
    redirect(command.args(&args.command[1..]), Some(machine.with_options("check")?), None)?;
    let unwritable = || format!("cannot write {:?}", args.json.clone().unwrap_or_default());
    let destination =
        args.json.as_deref().map(Destination::find).transpose().with_context(unwritable)?;
    let temporary = || {
        tempfile::NamedTempFile::with_prefix("hsa-check-")
            .context("cannot make a temporary file; set TMPDIR")
    };
    let mut records = temporary()?;

    // OpenMP would otherwise keep freed blocks, and round their sizes up.
    command.env("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0");
    signals::catch();
    let mut child = match command.env(Machine::FINDINGS_VARIABLE, records.path()).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(not_started(&command, &error)),
    };
    let status = loop {
        if let Some(status) = child.try_wait().context("cannot wait for the program")? {
            break status;
        }
        signals::pass_on(&child);
        std::thread::sleep(Duration::from_millis(5));
    };

    let mut lines = Vec::new();
    records.read_to_end(&mut lines).context("cannot read the findings")?;
    let findings =
        serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<Vec<Value>, _>>();
    let (dispatches, findings): (Vec<_>, Vec<_>) =
        findings.context("cannot read the findings")?.into_iter().partition(Value::is_number);
    let text = format!("{:#}\n", json!({ "findings": findings }));
    match destination {
        Some(Destination::Stream(stream)) => {
            stream.open().and_then(|mut it| it.write_all(text.as_bytes()))
        }
        Some(Destination::Plain(file)) => {
            file.stage(text.as_bytes()).and_then(|it| it.commit()).map(drop)
        }
        None => Ok(()),
    }
    .with_context(unwritable)?;

    let endings = ENDINGS.map(|kind| kind.to_string());
    let bugs = findings.iter().filter(|it| !endings.iter().any(|kind| it["kind"] == *kind)).count();
    if let Some(signal) = status.signal() {
        say(format_args!("the program was ended by signal {signal}"));
    }
    if findings.is_empty() && status.code().is_some() && dispatches.iter().all(|it| it == 0) {
        say("warning: no kernel was seen to run, so nothing was checked");
    }
    say(format_args!("{} finding{}", findings.len(), if findings.len() == 1 { "" } else { "s" }));
    let own = status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8;
    Ok(if bugs > 0 { EXIT_FINDING } else { own }.into())
}
