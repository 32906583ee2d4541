//! Ends the runtime's calls into tools: packet handlers, markers and the notifier of its own queues.
//!
//! A shutdown comes too late for that. Tools stop before it, and the library outlasts them if
//! another thread's `hsa_init` is under way.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use hsa_core::machine::GpuIndex;
use hsa_core::sync::lock;

use crate::agent::gpu_handle;
use crate::boundary::client;
use crate::ffi::Address;
use crate::handle::Handle;
use crate::library::{self, Library};
use crate::status::{Outcome, Status};

pub type Notifier = extern "C-unwind" fn(Address, Handle, Address);

thread_local! {
    /// How many calls of the notifier this thread is in.
    static NOTIFYING: Cell<usize> = const { Cell::new(0) };
}

/// A tool's notifier, and its data. Each call of it holds a reference.
#[derive(Default)]
pub struct QueueNotifier(Mutex<Option<Arc<(Notifier, Address)>>>);

pub fn set_notifier(hsa: &Library, notifier: Notifier, data: Address) -> Outcome {
    let mut registered = lock(&hsa.queue_notifier.0);
    if registered.is_some() {
        return Err(Status::ERROR.because("another notifier is registered").routine());
    }
    *registered = Some(Arc::new((notifier, data)));
    // The call that needs a queue may hold any lock, and the notifier may call anything.
    let put_off = |queue, gpu| client::before_returning(move || notify(queue, gpu));
    hsa.session.announce_own_queues(Arc::new(put_off));
    Ok(())
}

fn notify(queue: Address, gpu: GpuIndex) {
    let Ok(hsa) = library::running() else { return };
    let registered = lock(&hsa.queue_notifier.0).clone();
    // The runtime may have been started anew in the meantime.
    let exists = hsa.copies.is_own_queue(queue);
    if let Some(&(notifier, data)) = registered.as_deref().filter(|_| exists) {
        NOTIFYING.set(NOTIFYING.get() + 1);
        client::call(|| notifier(queue, gpu_handle(gpu), data));
        NOTIFYING.set(NOTIFYING.get() - 1);
    }
}

/// Lets no further callback begin. Gives a test of whether no other thread is in one.
pub(super) fn forget() -> impl Fn() -> bool {
    let hsa = library::running().ok();
    let notifier = hsa.as_ref().and_then(|hsa| lock(&hsa.queue_notifier.0).take());
    let are_done = move || {
        let queues = hsa.iter().flat_map(|hsa| hsa.queues.intercepted());
        let busy_queues = queues.filter(|it| !it.forget_handlers()).count();
        let calls = notifier.as_ref().map_or(0, |it| Arc::strong_count(it) - 1);
        // Pairs with the release of the notifier's references.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        busy_queues == 0 && calls <= NOTIFYING.get()
    };
    are_done();
    are_done
}
