//! Keeps the auditor out of programs that Valgrind runs. With one, memcheck misses `malloc`, and
//! glibc aborts when Valgrind has it free its memory at the end.

use std::env;
use std::path::Path;

/// If this process is Valgrind's launcher, takes the auditor from what it hands on.
///
/// # Safety
///
/// The process has only one thread.
pub unsafe fn spare() {
    let program = env::args_os().next().unwrap_or_default();
    // Debian's is `valgrind.bin`, behind a script.
    if Path::new(&program).file_stem().is_some_and(|name| name == "valgrind") {
        // SAFETY: no other thread can read the environment.
        unsafe { env::set_var("LD_AUDIT", "") };
    }
}
