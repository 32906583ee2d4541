//! Tells a queue's users of its error. With no callback to take it, the process is aborted.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ThreadId};

use hsa_core::queue::FailureHandler;
use hsa_core::report::{Cause, Failure, say};
use hsa_core::sync::Mutex;
use kfd_sys::kfd::exception;

use crate::boundary::client;
use crate::callback_wait;
use crate::failures::{abort, call_client};
use crate::ffi::Address;
use crate::status::Status;

pub type ErrorCallback = extern "C-unwind" fn(Status, Address, Address);

/// Calls a queue's error callbacks once, but never after `hsa_queue_destroy` has returned.
#[derive(Default)]
pub struct ErrorCallbacks {
    /// The queue as its creator knows it.
    address: AtomicU64,
    state: Mutex<Reporting>,
}

#[derive(Default)]
struct Reporting {
    /// The different ones that the queue's users gave. Cooperative and counted queues have several.
    callbacks: Vec<Callback>,
    stage: Stage,
}

struct Callback {
    function: ErrorCallback,
    data: Address,
    /// The queue as this user knows it, if users have addresses of their own.
    own_address: Option<Address>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    NoError,
    Due,
    Running(ThreadId),
    Over,
}

impl ErrorCallbacks {
    pub fn add_user(&self, callback: Option<(ErrorCallback, Address)>) {
        let callbacks = &mut self.state.lock().callbacks;
        let is_new = |&(new, data): &(ErrorCallback, Address)| {
            !callbacks.iter().any(|old| std::ptr::fn_addr_eq(old.function, new) && old.data == data)
        };
        let new = callback.filter(is_new);
        callbacks.extend(new.map(|(function, data)| Callback {
            function,
            data,
            own_address: None,
        }));
    }

    pub fn add_user_at(&self, address: Address, callback: Option<(ErrorCallback, Address)>) {
        let new = callback.map(|(function, data)| Callback {
            function,
            data,
            own_address: Some(address),
        });
        self.state.lock().callbacks.extend(new);
    }

    /// As [`Self::close`], for one user.
    pub fn remove_user_at(&self, address: Address) {
        self.settle(|state| state.callbacks.retain(|it| it.own_address != Some(address)));
    }

    /// Users share an address, so we cannot tell whose data is gone, unless all gave the same.
    pub fn remove_user(&self) {
        let callbacks = &mut self.state.lock().callbacks;
        if callbacks.len() > 1 {
            callbacks.clear();
        }
    }

    pub fn set_address(&self, queue: Address) {
        // Relaxed: a queue fails only after its client has been given the address.
        self.address.store(queue, Relaxed);
    }

    pub fn handler(self: &Arc<Self>) -> FailureHandler {
        let this = self.clone();
        Box::new(move |failure| {
            if let Some(status) = queue_status(failure) {
                this.report(status, &failure.error);
            }
        })
    }

    pub fn has_reported(&self) -> bool {
        self.state.lock().stage != Stage::NoError
    }

    pub fn report(self: Arc<Self>, status: Status, reason: impl std::fmt::Display) {
        let mut state = self.state.lock();
        if state.stage != Stage::NoError {
            drop(state);
            return say(reason);
        }
        if state.callbacks.is_empty() {
            abort(reason)
        }
        state.stage = Stage::Due;
        drop(state);
        say(reason);
        call_client(move || {
            self.state.lock().stage = Stage::Running(thread::current().id());
            // One at a time, since a callback may release another user's address.
            while let Some(Callback { function, data, own_address }) = self.next_callback() {
                let queue = own_address.unwrap_or_else(|| self.address.load(Relaxed));
                client::call(|| function(status, queue, data));
            }
            self.state.lock().stage = Stage::Over;
        });
    }

    fn next_callback(&self) -> Option<Callback> {
        let callbacks = &mut self.state.lock().callbacks;
        (!callbacks.is_empty()).then(|| callbacks.remove(0))
    }

    /// Waits for the callbacks if an error has come, and then lets none begin.
    pub fn close(&self) {
        self.settle(|state| {
            state.callbacks.clear();
            if state.stage == Stage::NoError {
                state.stage = Stage::Over;
            }
        });
    }

    /// Makes a change once no callback is due or runs on another thread, or the wait is given up.
    fn settle(&self, change: impl Fn(&mut Reporting)) {
        let try_to_change = || {
            let mut state = self.state.lock();
            let is_settled = match state.stage {
                Stage::Due => false,
                // The callback itself may destroy its queue.
                Stage::Running(thread) => thread == thread::current().id(),
                Stage::NoError | Stage::Over => true,
            };
            if is_settled {
                change(&mut state);
            }
            is_settled
        };
        if !callback_wait::wait_for("a queue's error callback", try_to_change) {
            change(&mut self.state.lock());
        }
    }
}

/// What a queue's callback is told. A failure of the whole GPU goes to the system handlers instead.
fn queue_status(failure: &Failure) -> Option<Status> {
    use exception::*;
    let code = match failure.cause {
        Cause::MemoryFault(_) | Cause::Reset(_) | Cause::Abandoned => return None,
        Cause::NoScratch => return Some(Status::OUT_OF_RESOURCES),
        Cause::Exception(code) => code,
    };
    Some(match code {
        WAVE_ABORT | WAVE_TRAP | WAVE_MATH_ERROR => Status::EXCEPTION,
        WAVE_ILLEGAL_INSTRUCTION => Status::ILLEGAL_INSTRUCTION,
        WAVE_MEMORY_VIOLATION => Status::MEMORY_FAULT,
        WAVE_APERTURE_VIOLATION => Status::MEMORY_APERTURE_VIOLATION,
        PACKET_DISPATCH_DIM_INVALID => Status::INCOMPATIBLE_ARGUMENTS,
        PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID => Status::INVALID_ALLOCATION,
        PACKET_DISPATCH_CODE_INVALID => Status::INVALID_CODE_OBJECT,
        PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID => Status::INVALID_ARGUMENT,
        PACKET_DISPATCH_REGISTER_INVALID => Status::INVALID_ISA,
        PACKET_UNSUPPORTED | PACKET_VENDOR_UNSUPPORTED => Status::INVALID_PACKET_FORMAT,
        _ => Status::ERROR,
    })
}
