//! `hsa run`: becomes a program, with a chosen HSA runtime and perhaps the software GPU under it.

mod libraries;
mod links;
mod program;
mod runtime;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, io};

use anyhow::Result;
use hsa_core::report::say;
use hsa_vgpu::Machine;

use crate::emulate::Emulate;

// The statuses of `env` and `timeout`, which leave the lower ones to the program.
pub const EXIT_NOT_PREPARED: u8 = 125;
const EXIT_NOT_EXECUTABLE: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

/// Tells the library of `tools/redirect` which runtime programs get.
const CHOSEN_RUNTIME_VARIABLE: &str = "HSA_RUN_RUNTIME";

/// Runs a HIP, OpenMP, OpenCL or HSA program on this runtime, without rebuilding it.
#[derive(clap::Args)]
#[command(override_usage = "hsa run [--emulate[=GPUS]] [--runtime PATH] -- PROGRAM [ARG...]")]
#[command(after_help = "\
Examples:
  hsa run -- ./saxpy
  hsa run --emulate=gfx906,gfx1030 -- rocminfo
  hsa run --emulate --runtime /opt/rocm/lib/libhsa-runtime64.so.1 -- ./saxpy

The exit status is the program's, except:
   86  the software GPU objected to something that hardware would get wrong
  125  the runtime or the emulated machine could not be set up, or PROGRAM would escape them
  126  PROGRAM cannot be executed
  127  PROGRAM was not found")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// The libhsa-runtime64.so.1 to use instead of this project's.
    #[arg(long, value_name = "PATH")]
    runtime: Option<PathBuf>,

    /// The program and its arguments.
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Returns only if the program could not be started. Otherwise it has replaced this process, so
/// its signals and exit status need no forwarding.
pub fn run(args: &Args) -> ExitCode {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let machine = args.emulate.machine();
    if let Err(error) = machine.and_then(|it| redirect(&mut command, it, args.runtime.as_deref())) {
        say(format_args!("{error:#}"));
        return EXIT_NOT_PREPARED.into();
    }
    let error = command.exec();
    not_started(&command, &error)
}

/// Says why a program could not be started, and gives the status for that.
pub fn not_started(command: &Command, error: &io::Error) -> ExitCode {
    say(format_args!("cannot run {:?}: {error}", command.get_program()));
    match error.kind() {
        io::ErrorKind::NotFound => EXIT_NOT_FOUND.into(),
        _ => EXIT_NOT_EXECUTABLE.into(),
    }
}

/// The preload answers to the runtime's SONAME, whatever a client's RPATH says. The auditor turns
/// every other request for a runtime to it. Where there is none, the library path serves those that
/// open it by its unversioned name.
pub fn redirect(
    command: &mut Command,
    machine: Option<Machine>,
    runtime: Option<&Path>,
) -> Result<()> {
    let mut preload = Vec::new();
    if let Some(machine) = machine {
        if machine.is_checked() {
            let mut options = env::var_os(Machine::OPTIONS_VARIABLE).unwrap_or_default();
            options.push(",check");
            command.env(Machine::OPTIONS_VARIABLE, options);
            command.env("HSA_DEBUG_ALLOCATIONS", "1");
        }
        command.env(Machine::GPUS_VARIABLE, machine.to_string());
        preload.push(links::listable(&libraries::SHIM.find()?)?);
    }
    let runtime = match runtime {
        Some(path) => runtime::RuntimeLibrary::open(path)?,
        None => runtime::RuntimeLibrary::open(&libraries::RUNTIME.find()?)?,
    };
    let runtime_path = links::listable(runtime.path())?;
    if loader_audits_well() {
        let auditor = links::listable(&libraries::REDIRECT.find()?)?;
        command.env(CHOSEN_RUNTIME_VARIABLE, &runtime_path);
        // An outer `hsa run` has named an auditor, which heeds the variable too.
        let is_audited = [CHOSEN_RUNTIME_VARIABLE, "LD_AUDIT"].map(|it| env::var_os(it).is_some());
        if is_audited != [true, true] {
            prepend(command, "LD_AUDIT", std::slice::from_ref(&auditor));
        }
        preload.push(auditor);
    }
    preload.push(runtime_path);
    prepend(command, "LD_PRELOAD", &preload);
    prepend(command, "LD_LIBRARY_PATH", &[links::listable(&runtime.search_folder()?)?]);
    program::check(command.get_program().as_ref())
}

/// musl has no auditors. With one, glibc before 2.34 slows every call between libraries.
fn loader_audits_well() -> bool {
    cfg_select! {
        target_env = "gnu" => {
            // SAFETY: it returns a constant C string.
            let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
            version.to_string_lossy().split('.').flat_map(str::parse::<u32>).ge([2, 34])
        }
        _ => false,
    }
}

fn prepend(command: &mut Command, variable: &str, paths: &[PathBuf]) {
    // An empty entry would stand for the working directory.
    let existing = env::var_os(variable).filter(|value| !value.is_empty());
    let entries = paths.iter().map(PathBuf::as_path).map(Path::as_os_str);
    let entries: Vec<&OsStr> = entries.chain(existing.as_deref()).collect();
    command.env(variable, entries.join(OsStr::new(":")));
}
