//! Ends the command if the GPU's work takes too long.
//!
//! A constructor or a destructor can hang as well as the kernel, and nothing hands out their fences.
//! So the process exits, and the driver then stops its queues.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{process, thread};

use hsa_core::report::say;

use super::outputs::Outputs;

/// As timeout(1) has it.
const EXIT_TIMED_OUT: i32 = 124;

pub fn within<T>(limit: Option<Duration>, outputs: &Outputs<'_>, work: impl FnOnce() -> T) -> T {
    let Some(limit) = limit else { return work() };
    thread::scope(|scope| {
        // Dropping the sender, as the work ends, wakes the thread.
        let (_working, watch) = mpsc::channel::<()>();
        scope.spawn(move || {
            if watch.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                say(format_args!("the kernel did not end within {limit:?}, so no file is written"));
                outputs.abandon();
                process::exit(EXIT_TIMED_OUT);
            }
        });
        work()
    })
}
