//! Lets the command outlive a signal: one meant for its program, or one that comes as it writes files.

use std::ffi::{c_int, c_void};
use std::process::Child;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

/// The last signal that was caught, and the last that a child has not got by itself.
static CAUGHT: AtomicI32 = AtomicI32::new(0);
static TO_PASS_ON: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int, details: &libc::siginfo_t, _: *mut c_void) {
    CAUGHT.store(signal, Relaxed);
    // What the terminal sends, the program gets by itself.
    if details.si_code != libc::SI_KERNEL {
        TO_PASS_ON.store(signal, Relaxed);
    }
}

pub fn catch() {
    handle(&ENDING, note as *const () as usize);
}

/// `handler` is `note` or the default.
fn handle(signals: &[c_int], handler: libc::sighandler_t) {
    for &signal in signals {
        // SAFETY: zeros are a valid action, and the handler only stores numbers.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // Under `nohup`, the program must still inherit that it is ignored.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = handler;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// `child` has not been waited for, so its id is still its own.
pub fn pass_on(child: &Child) {
    if let signal @ 1.. = TO_PASS_ON.swap(0, Relaxed) {
        // SAFETY: it touches no memory.
        unsafe { libc::kill(child.id() as libc::pid_t, signal) };
    }
}

/// A signal that arrives during `work` ends the process after it. Not for use after [`catch`].
pub fn deferred<T>(work: impl FnOnce() -> T) -> T {
    // A write past `ulimit -f` raises the last.
    let signals = [&ENDING[..], &[libc::SIGXFSZ]].concat();
    handle(&signals, note as *const () as usize);
    let result = work();
    handle(&signals, libc::SIG_DFL);
    if let signal @ 1.. = CAUGHT.load(Relaxed) {
        // SAFETY: it touches no memory.
        unsafe { libc::raise(signal) };
    }
    result
}

pub fn is_pending() -> bool {
    CAUGHT.load(Relaxed) != 0
}
