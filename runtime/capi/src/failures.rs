//! Tells the client that a GPU or a queue has stopped. If nobody takes the news, the process is
//! aborted, as in ROCr: HIP, OpenCL and libgomp would otherwise wait for ever.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, ThreadId};

use hsa::raw::events::FaultListener;
use hsa::raw::explain::log::say;
use hsa::raw::failure::{Cause, Failure};
use hsa::raw::queue::FailureHandler;
use hsa::raw::sync::lock;
use kfd_sys::kfd::{MemoryException, exception, memory_error, reset_cause};

use crate::agent::gpu_handle;
use crate::ffi::Address;
use crate::handle::Handle;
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

pub type SystemHandler = extern "C" fn(&Event, Address) -> Status;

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
                let answers = handlers.iter().map(|(handler, data)| handler(&event, *data));
                if answers.filter(|&answer| answer == Status::SUCCESS).count() == 0 {
                    abort(error);
                }
            });
        })
    }
}

pub type ErrorCallback = extern "C" fn(Status, Address, Address);

/// Calls a queue's error callback, but never after `hsa_queue_destroy` has returned.
pub struct Reporter {
    /// The queue as its creator knows it.
    address: AtomicU64,
    /// Locked while the callback runs.
    callback: Mutex<Option<(ErrorCallback, Address)>>,
    has_callback: bool,
    calling_thread: OnceLock<ThreadId>,
}

impl Reporter {
    pub fn new(callback: Option<(ErrorCallback, Address)>) -> Arc<Self> {
        Arc::new(Self {
            address: AtomicU64::new(0),
            callback: Mutex::new(callback),
            has_callback: callback.is_some(),
            calling_thread: OnceLock::new(),
        })
    }

    pub fn set_address(&self, queue: Address) {
        // Relaxed: a queue fails only after its client has been given the address.
        self.address.store(queue, Relaxed);
    }

    pub fn handler(self: &Arc<Self>) -> FailureHandler {
        let this = self.clone();
        Box::new(move |failure| match queue_status(failure) {
            Some(status) if this.has_callback => this.report(status, failure),
            Some(_) => abort(&failure.error),
            None => {}
        })
    }

    fn report(self: Arc<Self>, status: Status, failure: &Failure) {
        say(&failure.error);
        call_client(move || {
            self.calling_thread.get_or_init(|| thread::current().id());
            let mut callback = lock(&self.callback);
            if let Some((callback, data)) = callback.take() {
                callback(status, self.address.load(Relaxed), data);
            }
        });
    }

    /// Waits for a callback that is running, and lets none begin.
    pub fn cancel(&self) {
        // The callback itself may destroy its queue.
        if self.calling_thread.get().is_none_or(|&id| id != thread::current().id()) {
            *lock(&self.callback) = None;
        }
    }
}

/// Runs a client's failure callback on a thread of its own. The event thread must stay free for
/// other queues, and the handlers' thread may be waiting for the work that failed.
fn call_client(callback: impl FnOnce() + Send + 'static) {
    let callback = Arc::new(Mutex::new(Some(callback)));
    let run = move || lock(&callback).take().map_or((), |callback| callback());
    if kfd_sys::thread::named("hsa-failure").spawn(run.clone()).is_err() {
        run();
    }
}

fn abort(report: impl std::fmt::Display) -> ! {
    say(report);
    std::process::abort()
}

/// Work of the runtime's own that will never finish is reported as a hang.
fn event(gpu: usize, cause: Cause) -> Event {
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
