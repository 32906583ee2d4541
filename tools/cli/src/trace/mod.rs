//! `hsa trace`: runs a program, and turns what its processes record into a timeline.
//!
//! The file is written here and not in the program, so a crash of the program cannot harm it.

mod events;
mod summary;
mod timeline;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::mem;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use hsa_core::report::journal::{FOLDER_VARIABLE, Folder, Reader};
use hsa_core::time;

use self::events::Events;
use self::timeline::{Process, TraceWriter};
use crate::destination::Destination;
use crate::emulate::Emulate;
use crate::run::{EXIT_NOT_PREPARED, not_started, redirect};
use crate::signals;

/// A ring has room for what the busiest program records in this time.
const PAUSE: Duration = Duration::from_millis(4);

/// Records a timeline of a program's HSA calls, kernels and copies, for Perfetto.
#[derive(clap::Args)]
#[command(override_usage = "hsa trace [--emulate[=GPUS]] [-o FILE] -- PROGRAM [ARG...]")]
#[command(after_help = "\
Examples:
  hsa trace -- ./saxpy
  hsa trace --emulate=gfx906 -o saxpy.json -- ./saxpy

Open the file at https://ui.perfetto.dev. The top kernels and calls go to standard error.

The exit status is the program's, or 128 plus the signal that ended it, except:
   86  the software GPU objected to something that hardware would get wrong
  125  the runtime could not be set up, or the file could not be written
  126  PROGRAM cannot be executed
  127  PROGRAM was not found")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// Where to write the timeline, in the JSON trace event format.
    #[arg(short, long, value_name = "FILE", default_value = "trace.json")]
    output: PathBuf,

    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> ExitCode {
    trace(args).unwrap_or_else(|error| {
        report(&format!("hsa: {error:#}\n"));
        EXIT_NOT_PREPARED.into()
    })
}

/// Unlike `eprint`, it does not mind if the reader has gone.
fn report(text: &str) {
    _ = io::stderr().write_all(text.as_bytes());
}

fn trace(args: &Args) -> Result<ExitCode> {
    let mut command = Command::new(&args.command[0]);
    redirect(command.args(&args.command[1..]), args.emulate.machine()?, None)?;
    let unwritable = || format!("cannot write {:?}", args.output);
    let destination = Destination::find(&args.output).with_context(unwritable)?;
    // Opening a pipe waits for its reader, so signals must still end the command then.
    let start_file: Box<dyn FnOnce() -> io::Result<File>> = match &destination {
        Destination::Stream(stream) => {
            let file = stream.open().with_context(unwritable)?;
            signals::catch();
            Box::new(|| Ok(file))
        }
        Destination::Plain(file) => {
            signals::catch();
            let staged = file.stage(&[]).with_context(unwritable)?;
            Box::new(|| staged.commit())
        }
    };
    let temporary = tempfile::Builder::new().prefix("hsa-trace-").tempdir();
    let temporary = temporary.context("cannot make a temporary folder; set TMPDIR")?;
    let folder = Folder::new(temporary.path()).context("cannot lock the temporary folder")?;

    let origin = time::now();
    let mut child = match command.env(FOLDER_VARIABLE, temporary.path()).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(not_started(&command, &error)),
    };
    // An earlier trace is kept until now. The new one has its name from the start, so that it
    // survives if the command is killed.
    let mut timeline = TraceWriter::new(Events::new(start_file().map(BufWriter::new), origin));
    let status = follow(&mut child, &folder, &mut timeline)?;
    let (summary, written) = timeline.finish();
    report(&summary.render(crate::terminal::width()));
    written.with_context(unwritable)?;
    if let Some(signal) = status.signal() {
        report(&format!("hsa: the program was ended by signal {signal}\n"));
    }
    report(&format!("hsa: wrote {:?}; open it at https://ui.perfetto.dev\n", args.output));
    Ok((status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8).into())
}

/// Reads the rings of the program and its descendants, until the program ends.
fn follow(
    child: &mut Child,
    folder: &Folder,
    timeline: &mut TraceWriter<impl Write>,
) -> Result<ExitStatus> {
    let mut sources: Vec<(Reader, Process)> = Vec::new();
    let mut has_lost_folder = false;
    loop {
        let status = child.try_wait().context("cannot wait for the program")?;
        let new = folder.take_new().unwrap_or_else(|error| {
            if !mem::replace(&mut has_lost_folder, true) {
                report(&format!("hsa: later processes are not traced, since the temporary folder is lost: {error}\n"));
            }
            Vec::new()
        });
        for reader in new {
            match reader {
                Ok(reader) => sources.push((reader, Process::default())),
                Err(error) => report(&format!("hsa: a process is not traced: {error}\n")),
            }
        }
        let mut records = 0;
        sources.retain_mut(|(reader, process)| {
            let has_ended = reader.has_ended();
            let is_last = status.is_some() || has_ended;
            if is_last && !has_ended {
                report(
                    "hsa: a process outlives the program, and the rest of its work is not traced\n",
                );
            }
            match reader.read(|record| timeline.add(process, record)) {
                Ok(count) => records += count,
                Err(_) => report("hsa: the program has overwritten a part of its trace\n"),
            }
            timeline.pause(process, is_last);
            !is_last
        });
        if let Some(status) = status {
            return Ok(status);
        }
        signals::pass_on(child);
        if records < 1000 {
            std::thread::sleep(PAUSE);
        }
    }
}
