//! Which threads are in a tool's code, so that `OnUnload` does not run beside one of its wrappers.
//!
//! A call counts itself and then looks whether the wrappers are closed. The thread that stops the
//! tools closes them and then looks at the count. All of that is sequentially consistent, so at least
//! one of them sees the other. Nothing here runs unless a tool has been given the table.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

static IN_WRAPPERS: AtomicUsize = AtomicUsize::new(0);
static ARE_CLOSED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread is in a tool's constructor, `OnLoad` or `OnUnload`. A tool's own
    /// `hsa_init` and `hsa_shut_down` do not count, or it would keep itself loaded.
    static IS_IN_A_TOOL: Cell<bool> = const { Cell::new(false) };
    /// This thread's share of [`IN_WRAPPERS`].
    static OWN_CALLS: Cell<usize> = const { Cell::new(0) };
}

pub fn is_in_a_tool() -> bool {
    IS_IN_A_TOOL.get()
}

pub fn as_a_tool<T>(action: impl FnOnce() -> T) -> T {
    IS_IN_A_TOOL.set(true);
    let result = action();
    IS_IN_A_TOOL.set(false);
    result
}

/// A call that is in a tool's wrapper until this is dropped.
pub struct InWrapper(());

impl InWrapper {
    /// Nothing once the wrappers are closed, except for the calls that `OnUnload` itself makes.
    pub(super) fn enter() -> Option<Self> {
        IN_WRAPPERS.fetch_add(1, SeqCst);
        OWN_CALLS.set(OWN_CALLS.get() + 1);
        Some(Self(())).filter(|_| !ARE_CLOSED.load(SeqCst) || is_in_a_tool())
    }
}

impl Drop for InWrapper {
    fn drop(&mut self) {
        OWN_CALLS.set(OWN_CALLS.get() - 1);
        IN_WRAPPERS.fetch_sub(1, SeqCst);
    }
}

/// The table must hold no wrapper of an earlier start.
pub fn open_wrappers() {
    static PROCESS: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    let last = PROCESS.swap(process, SeqCst);
    if last != 0 && last != process {
        // A forked child lacks the other threads that were counted.
        IN_WRAPPERS.store(OWN_CALLS.get(), SeqCst);
    }
    ARE_CLOSED.store(false, SeqCst);
}

/// Lets no further call into a wrapper. Returns whether no other thread is in one.
pub fn close_wrappers() -> bool {
    ARE_CLOSED.store(true, SeqCst);
    IN_WRAPPERS.load(SeqCst) <= OWN_CALLS.get()
}

/// Leaves this thread out of the count while it waits for the one that stops the tools.
pub fn uncounted(wait: impl FnOnce()) {
    IN_WRAPPERS.fetch_sub(OWN_CALLS.get(), SeqCst);
    wait();
    IN_WRAPPERS.fetch_add(OWN_CALLS.get(), SeqCst);
}
