//! Makes valid and invalid calls on whichever driver answers at `/dev/kfd`, and prints what comes of
//! them. It judges nothing: `test_audit.py` compares the real driver's transcript with the imitation's.
//!
//! A line has four columns, separated by tabs: the case, a label that is unique in it, the call, and
//! the outcome. Outcomes leave out what differs from run to run, such as descriptors and clocks.

mod buffers;
mod cases;
mod describe;
mod process;
mod queues;
mod random;

use std::io::{self, Read};
use std::panic::{self, AssertUnwindSafe};

use clap::Parser;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, alarm};

use cases::Case;

const SECONDS_PER_CASE: u32 = 120;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Run only the cases whose names start with one of these
    prefixes: Vec<String>,
    /// How many random sequences there are, with seeds from 0
    #[arg(long, default_value_t = 4)]
    seeds: u64,
    /// The steps of each
    #[arg(long, default_value_t = 300)]
    steps: u32,
    /// Print the C names of all that kfd-sys declares, and call no driver
    #[arg(long)]
    declared: bool,
}

fn main() -> io::Result<()> {
    let Arguments { prefixes, seeds, steps, declared } = Arguments::parse();
    if declared {
        kfd_sys::header_facts().for_each(|fact| println!("{}", fact.expression));
        return Ok(());
    }
    let sequences = (0..seeds)
        .map(|seed| Case::new(format!("random.{seed}"), move || random::run(seed, steps)));
    let is_wanted = |case: &Case| {
        prefixes.is_empty() || prefixes.iter().any(|prefix| case.name.starts_with(prefix))
    };
    for case in cases::all().into_iter().chain(sequences).filter(is_wanted) {
        let lines = run_in_child(&case)?;
        print!("{}", lines.lines().map(|it| format!("{}\t{it}\n", case.name)).collect::<String>());
    }
    Ok(())
}

/// The driver's state lasts as long as a process, and an objection ends one. Its message, like a
/// panic's, takes the place of the outcome that was still to be printed.
fn run_in_child(case: &Case) -> io::Result<String> {
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: this process has one thread, since it never opens the driver.
    let ForkResult::Parent { child } = unsafe { unistd::fork() }? else {
        unistd::dup2_stdout(&writer)?;
        unistd::dup2_stderr(&writer)?;
        alarm::set(SECONDS_PER_CASE);
        panic::set_hook(Box::new(|cause| {
            println!("panic\t\t{}", cause.to_string().replace('\n', " "))
        }));
        std::process::exit(panic::catch_unwind(AssertUnwindSafe(&case.run)).is_err().into());
    };
    drop(writer);
    let mut lines = String::new();
    reader.read_to_string(&mut lines)?;
    if !lines.is_empty() && !lines.ends_with('\n') {
        lines.push_str("no return\n");
    }
    let ending = match waitpid(child, None)? {
        WaitStatus::Exited(_, status) => format!("status {status}"),
        WaitStatus::Signaled(_, signal, _) => signal.to_string(),
        other => format!("{other:?}"),
    };
    Ok(format!("{lines}end\t\t{ending}\n"))
}
