//! Tells the client that a GPU or a queue has stopped. If nobody takes the news, the process is
//! aborted, as in ROCr: HIP, OpenCL and libgomp would otherwise wait for ever.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use hsa_core::context::FaultListener;
use hsa_core::machine::GpuIndex;
use hsa_core::queue::FailureHandler;
use hsa_core::report::{Cause, Failure, say};
use hsa_core::sync::lock;
use kfd_sys::kfd::{MemoryException, exception, memory_error, reset_cause};

use crate::agent::gpu_handle;
use crate::boundary::client;
use crate::ffi::Address;
use crate::handle::Handle;
use crate::patience;
use crate::status::Status;

/// `hsa_amd_event_t`.
#[repr(C)]
pub struct Event {
    kind: u32,
    agent: Handle,
    /// A fault's address, or a reset's type and cause.
    details: u64,
    fault_reasons: u32,
}

pub type SystemHandler = extern "C-unwind" fn(&Event, Address) -> Status;

#[derive(Default)]
pub struct SystemHandlers(Mutex<Vec<(SystemHandler, Address)>>);

impl SystemHandlers {
    pub fn add(&self, handler: SystemHandler, data: Address) {
        lock(&self.0).push((handler, data));
    }

    pub fn listener(self: &Arc<Self>) -> FaultListener {
        let this = self.clone();
        Arc::new(move |gpu, failure| {
            let handlers = lock(&this.0).clone();
            if handlers.is_empty() {
                abort(&failure.error)
            }
            let (event, error) = (event(gpu, failure.cause), failure.error.clone());
            if !matches!(failure.cause, Cause::MemoryFault(_) | Cause::Reset(_)) {
                // The event has no room for this cause.
                say(&error);
            }
            call_client(move || {
                let answers = handlers.iter().map(|(it, data)| client::call(|| it(&event, *data)));
                if answers.filter(|&answer| answer == Some(Status::SUCCESS)).count() == 0 {
                    client::finish_on_own_thread();
                    abort(error);
                }
            });
        })
    }
}

pub type ErrorCallback = extern "C-unwind" fn(Status, Address, Address);

/// Calls a queue's error callbacks once, but never after `hsa_queue_destroy` has returned.
#[derive(Default)]
pub struct Reporter {
    /// The queue as its creator knows it.
    address: AtomicU64,
    state: Mutex<Reporting>,
}

#[derive(Default)]
struct Reporting {
    /// The different ones that the queue's users gave. Only a cooperative queue has several users.
    callbacks: Vec<(ErrorCallback, Address)>,
    stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    NoError,
    Due,
    Running(ThreadId),
    Over,
}

impl Reporter {
    pub fn add_user(&self, callback: Option<(ErrorCallback, Address)>) {
        let callbacks = &mut lock(&self.state).callbacks;
        let is_new = |(new, data): &(ErrorCallback, Address)| {
            !callbacks.iter().any(|old| std::ptr::fn_addr_eq(old.0, *new) && old.1 == *data)
        };
        let new = callback.filter(is_new);
        callbacks.extend(new);
    }

    /// Users share an address, so we cannot tell whose data is gone, unless all gave the same.
    pub fn remove_user(&self) {
        let callbacks = &mut lock(&self.state).callbacks;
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
        lock(&self.state).stage != Stage::NoError
    }

    pub fn report(self: Arc<Self>, status: Status, reason: impl std::fmt::Display) {
        let mut state = lock(&self.state);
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
            let mut state = lock(&self.state);
            let callbacks = std::mem::take(&mut state.callbacks);
            state.stage = Stage::Running(thread::current().id());
            drop(state);
            for (callback, data) in callbacks {
                client::call(|| callback(status, self.address.load(Relaxed), data));
            }
            lock(&self.state).stage = Stage::Over;
        });
    }

    /// Waits for the callbacks if an error has come, and then lets none begin.
    pub fn close(&self) {
        let try_to_close = || {
            let mut state = lock(&self.state);
            match state.stage {
                Stage::Due => return false,
                // The callback itself may destroy its queue.
                Stage::Running(thread) => return thread == thread::current().id(),
                Stage::NoError | Stage::Over => state.stage = Stage::Over,
            }
            true
        };
        if !patience::wait_for("a queue's error callback", try_to_close) {
            lock(&self.state).callbacks.clear();
        }
    }
}

/// Runs a client's failure callback on a thread of its own. The event thread must stay free for
/// other queues, and the handlers' thread may be waiting for the work that failed.
fn call_client(callback: impl FnOnce() + Send + 'static) {
    let callback = Arc::new(Mutex::new(Some(callback)));
    let run = move || {
        let callback = lock(&callback).take();
        callback.into_iter().for_each(|callback| callback());
        client::finish_on_own_thread();
    };
    if kfd_sys::thread::named("hsa-failure").spawn(run.clone()).is_err() {
        run();
    }
}

fn abort(report: impl std::fmt::Display) -> ! {
    say(report);
    std::process::abort()
}

/// Work of the runtime's own that will never finish is reported as a hang.
fn event(gpu: GpuIndex, cause: Cause) -> Event {
    const HANG: u32 = 1;
    const ECC: u32 = 2;
    let agent = gpu_handle(gpu);
    let exception = |cause| Event {
        kind: 1,
        agent,
        details: zerocopy::transmute!([1, cause]),
        fault_reasons: 0,
    };
    match cause {
        Cause::MemoryFault(fault) => {
            Event { kind: 0, agent, details: fault.va, fault_reasons: fault_reasons(fault) }
        }
        Cause::Reset(reset) if reset.reset_cause == reset_cause::ECC => exception(ECC),
        Cause::Reset(_) | Cause::Exception(_) | Cause::NoScratch | Cause::Abandoned => {
            exception(HANG)
        }
    }
}

/// `hsa_amd_memory_fault_reason_t`.
fn fault_reasons(fault: MemoryException) -> u32 {
    let reasons = [
        (0, fault.not_present != 0),
        (1, fault.read_only != 0),
        (2, fault.no_execute != 0),
        (4, fault.error_type == memory_error::POISON_CONSUMED),
        (5, fault.imprecise != 0),
        (6, fault.error_type == memory_error::SRAM_ECC),
        (31, fault.error_type == memory_error::GPU_HANG),
    ];
    reasons.into_iter().map(|(bit, applies)| u32::from(applies) << bit).sum()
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
