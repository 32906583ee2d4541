//! Ends the runtime's calls into tools: packet handlers, markers and the notifier of its own queues.
//!
//! A shutdown comes too late for that. Tools stop before it, and the library outlasts them if
//! another thread's `hsa_init` is under way.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hsa::raw::explain::log::say;
use hsa::raw::sync::lock;

use crate::agent::gpu_handle;
use crate::ffi::Address;
use crate::handle::Handle;
use crate::library::{self, Library};
use crate::status::{Outcome, Status};

pub type Notifier = extern "C" fn(Address, Handle, Address);

/// The wait has a limit, since a callback may itself be waiting for its tool to stop.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(1);

thread_local! {
    /// How many calls of the notifier this thread is in.
    static NOTIFYING: Cell<usize> = const { Cell::new(0) };
}

pub fn set_notifier(hsa: &Library, notifier: Notifier, data: Address) -> Outcome {
    let mut registered = lock(&hsa.core.context().on_own_queue);
    if registered.is_some() {
        return Err(Status::ERROR.because("another notifier is registered").routine());
    }
    *registered = Some(Arc::new(move |queue, gpu| {
        NOTIFYING.set(NOTIFYING.get() + 1);
        notifier(queue, gpu_handle(gpu), data);
        NOTIFYING.set(NOTIFYING.get() - 1);
    }));
    Ok(())
}

/// Lets no further callback begin.
pub(super) fn forget() {
    forget_within(Duration::ZERO);
}

/// As [`forget`], and waits for those that other threads are in.
pub(super) fn forget_and_wait() {
    if !forget_within(PATIENCE) {
        say(format_args!("tools are stopped while a callback has run for over {PATIENCE:?}"));
    }
}

/// Returns whether no other thread is in one.
fn forget_within(patience: Duration) -> bool {
    let Ok(hsa) = library::running() else { return true };
    let (start, notifier) = (Instant::now(), lock(&hsa.core.context().on_own_queue).take());
    loop {
        let busy_queues = hsa.queues.intercepted().filter(|it| !it.forget_handlers()).count();
        // Each call holds a reference.
        let calls = notifier.as_ref().map_or(0, |it| Arc::strong_count(it) - 1);
        let are_done = busy_queues == 0 && calls <= NOTIFYING.get();
        if are_done || start.elapsed() >= patience {
            // Pairs with the release of the notifier's references.
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            return are_done;
        }
        std::thread::sleep(PAUSE);
    }
}
