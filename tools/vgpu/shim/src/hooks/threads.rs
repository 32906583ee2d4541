//! Threads that the software GPU starts.

use std::ffi::{c_int, c_void};
use std::{io, ptr};

use libc::{pthread_attr_t, pthread_t};

use crate::{bypass, instance};

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

hooks! {
    fn [pthread_create](
        thread: *mut pthread_t, options: *const pthread_attr_t, routine: Routine, data: *mut c_void
    ) -> c_int = {
        let wrapped = ptr::fn_addr_eq(routine, run_bypassed as Routine);
        let own = instance::exists() && bypass::is_active() && !wrapped;
        own.then(|| spawn(thread, options, Start { routine, data }))
    };
}

struct Start {
    routine: Routine,
    data: *mut c_void,
}

/// Starts a thread that bypasses the hooks for life.
///
/// # Safety
///
/// As for `pthread_create`.
unsafe fn spawn(
    thread: *mut pthread_t,
    options: *const pthread_attr_t,
    start: Start,
) -> io::Result<c_int> {
    let start = Box::into_raw(Box::new(start));
    // SAFETY: the caller's `thread` and `options` are valid for `pthread_create`.
    // `start` goes to the new thread, if there is one.
    unsafe {
        let error = libc::pthread_create(thread, options, run_bypassed, start.cast());
        if error != 0 {
            drop(Box::from_raw(start));
        }
        Ok(error)
    }
}

extern "C" fn run_bypassed(start: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` handed over this box.
    let Start { routine, data } = *unsafe { Box::from_raw(start.cast::<Start>()) };
    bypass::enter(|| Some(routine(data))).unwrap_or(ptr::null_mut())
}
