//! `hsa selftest`: runs kernels on each GPU, and checks them against the host.

mod checks;
mod report;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hsa::{Device, Runtime};
use hsa_core::driver::read_topology;

use self::checks::{CHECKS, Check};
use self::report::{GpuReport, Outcome, Report, System};
use crate::emulate::Emulate;
use crate::terminal;

/// A check takes milliseconds on a card. After this long the GPU is taken to hang.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Runs kernels on each GPU, and checks their results against the host's.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hsa selftest
  hsa selftest --emulate=gfx906,gfx1100 --json

The exit status is 0 if every check passes, and 1 otherwise.")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// Print JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let driver = args.emulate.driver()?;
    let runtime = args.emulate.start(Runtime::builder().driver(driver.clone()))?;
    let topology = read_topology(&*driver)?;
    // Lines appear as they are known, so that a machine that locks up has shown how far it got.
    let show =
        |line: &dyn Display| if args.json { Ok(()) } else { writeln!(io::stdout(), "{line}") };

    let system = System::describe(&runtime, args.emulate.gpus.is_some());
    show(&system)?;
    let mut report = Report { system, gpus: Vec::new(), passed: 0, failed: 0 };
    for device in runtime.devices() {
        let node = topology.node(device.node()).context("a GPU has left the driver's topology")?;
        let mut section = GpuReport::describe(&device, node);
        show(&format_args!("\n{section}"))?;
        let mut hung = false;
        for check in CHECKS {
            let error = if hung {
                Some("not run, since the GPU hangs".to_owned())
            } else {
                attempt(check, &device, &mut hung)
            };
            let outcome = Outcome { name: check.name, passed: error.is_none(), error };
            show(&outcome)?;
            *if outcome.passed { &mut report.passed } else { &mut report.failed } += 1;
            section.checks.push(outcome);
        }
        report.gpus.push(section);
    }
    show(&format_args!("\n{} passed, {} failed", report.passed, report.failed))?;
    if args.json {
        terminal::print(&terminal::json(&report)?)?;
    }
    Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs a check on a thread of its own, which is left behind if it hangs. Returns why it failed.
fn attempt(check: &'static Check, device: &Device, hung: &mut bool) -> Option<String> {
    let (sender, receiver) = mpsc::channel();
    let device = device.clone();
    let worker = thread::spawn(move || sender.send((check.run)(&device)));
    let result = receiver.recv_timeout(TIME_LIMIT);
    *hung = matches!(result, Err(RecvTimeoutError::Timeout));
    if *hung {
        return Some(format!("no answer in {} seconds", TIME_LIMIT.as_secs()));
    }
    // A panic has printed its own message, and shows below as a missing result.
    _ = worker.join();
    match result {
        Ok(result) => result.err().map(|error| format!("{error:#}")),
        Err(_) => Some("the check panicked".to_owned()),
    }
}
