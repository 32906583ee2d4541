//! Lets the command outlive the signals that are meant for its program.

use std::ffi::{c_int, c_void};
use std::process::Child;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

static PENDING: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int, details: &libc::siginfo_t, _: *mut c_void) {
    // What the terminal sends, the program gets by itself.
    if details.si_code != libc::SI_KERNEL {
        PENDING.store(signal, Relaxed);
    }
}

pub fn catch() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: zeros are a valid action, and the handler only stores a number.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // Under `nohup`, the program must still inherit that it is ignored.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = note as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// `child` has not been waited for, so its id is still its own.
pub fn pass_on(child: &Child) {
    if let signal @ 1.. = PENDING.swap(0, Relaxed) {
        // SAFETY: it touches no memory.
        unsafe { libc::kill(child.id() as libc::pid_t, signal) };
    }
}
