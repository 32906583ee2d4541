//! Tells a tool of the queues that the runtime makes for itself.

use std::cell::Cell;

use hsa_core::machine::GpuIndex;
use hsa_core::sync::Mutex;

use crate::agent::gpu_handle;
use crate::boundary::client;
use crate::ffi::Address;
use crate::handle::Handle;
use crate::status::{Outcome, Status};

pub type Notifier = extern "C-unwind" fn(Address, Handle, Address);

thread_local! {
    /// How many calls of the notifier this thread is in.
    static OWN_CALLS: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct QueueNotifier(Mutex<State>);

#[derive(Default)]
struct State {
    registered: Option<(Notifier, Address)>,
    running_calls: usize,
}

impl QueueNotifier {
    pub fn set(&self, notifier: Notifier, data: Address) -> Outcome {
        let registered = &mut self.0.lock().registered;
        if registered.is_some() {
            return Err(Status::ERROR.because("another notifier is registered").routine());
        }
        *registered = Some((notifier, data));
        Ok(())
    }

    pub fn notify(&self, queue: Address, gpu: GpuIndex) {
        let mut state = self.0.lock();
        let Some((notifier, data)) = state.registered else { return };
        state.running_calls += 1;
        drop(state);
        OWN_CALLS.set(OWN_CALLS.get() + 1);
        client::call(|| notifier(queue, gpu_handle(gpu), data));
        OWN_CALLS.set(OWN_CALLS.get() - 1);
        self.0.lock().running_calls -= 1;
    }

    /// Lets no further call begin. Returns whether no other thread is in one.
    pub fn forget(&self) -> bool {
        let mut state = self.0.lock();
        state.registered = None;
        state.running_calls <= OWN_CALLS.get()
    }
}
