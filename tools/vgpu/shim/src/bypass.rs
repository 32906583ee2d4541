//! Keeps the software GPU's own calls to libc out of the hooks, where they would recurse or
//! wait for a lock that their thread holds.

use std::cell::Cell;

thread_local! {
    // No destructor, so it also serves while a thread or the process is ending.
    static ACTIVE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is working for the software GPU.
pub fn is_active() -> bool {
    ACTIVE.get()
}

/// Runs `work` with the hooks switched off, or returns `None` if they are off already.
pub fn enter<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    if ACTIVE.replace(true) {
        return None;
    }
    let result = work();
    ACTIVE.set(false);
    result
}
