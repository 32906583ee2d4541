//! Tells the client that a GPU has stopped. If nobody takes the news, the process is
//! aborted, as in ROCr: HIP, OpenCL and libgomp would otherwise wait for ever.

use std::sync::Arc;

use hsa_core::context::FaultListener;
use hsa_core::machine::GpuIndex;
use hsa_core::report::{Cause, say};
use hsa_core::sync::Mutex;
use kfd_sys::kfd::{MemoryException, memory_error, reset_cause};

use crate::agent::gpu_handle;
use crate::boundary::client;
use crate::ffi::Address;
use crate::handle::Handle;
use crate::status::Status;

/// `hsa_amd_event_t`.
#[repr(C)]
pub struct SystemEvent {
    kind: u32,
    agent: Handle,
    /// A fault's address, or a reset's type and cause.
    details: u64,
    fault_reasons: u32,
}

pub type SystemHandler = extern "C-unwind" fn(&SystemEvent, Address) -> Status;

#[derive(Default)]
pub struct SystemHandlers(Mutex<Vec<(SystemHandler, Address)>>);

impl SystemHandlers {
    pub fn add(&self, handler: SystemHandler, data: Address) {
        self.0.lock().push((handler, data));
    }

    pub fn announce_shutdown(&self) {
        let event = SystemEvent { kind: 3, agent: Handle::NULL, details: 0, fault_reasons: 0 };
        let handlers = self.0.lock().clone();
        handlers.into_iter().for_each(|(handler, data)| _ = client::call(|| handler(&event, data)));
    }

    pub fn listener(self: &Arc<Self>) -> FaultListener {
        let this = self.clone();
        Arc::new(move |gpu, failure| {
            let handlers = this.0.lock().clone();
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

/// Runs a client's failure callback on a thread of its own. The event thread must stay free for
/// other queues, and the handlers' thread may be waiting for the work that failed.
pub fn call_client(callback: impl FnOnce() + Send + 'static) {
    let callback = Arc::new(Mutex::<_>::new(Some(callback)));
    let run = move || {
        let callback = callback.lock().take();
        callback.into_iter().for_each(|callback| callback());
        client::finish_on_own_thread();
    };
    if kfd_sys::thread::named("hsa-failure").spawn(run.clone()).is_err() {
        run();
    }
}

pub fn abort(report: impl std::fmt::Display) -> ! {
    say(report);
    std::process::abort()
}

/// Work of the runtime's own that will never finish is reported as a hang.
fn event(gpu: GpuIndex, cause: Cause) -> SystemEvent {
    const HANG: u32 = 1;
    const ECC: u32 = 2;
    let agent = gpu_handle(gpu);
    let exception = |cause| SystemEvent {
        kind: 1,
        agent,
        details: zerocopy::transmute!([1, cause]),
        fault_reasons: 0,
    };
    match cause {
        Cause::MemoryFault(fault) => {
            SystemEvent { kind: 0, agent, details: fault.va, fault_reasons: fault_reasons(fault) }
        }
        Cause::Reset(reset) if reset.reset_cause == reset_cause::ECC => exception(ECC),
        Cause::Reset(_) | Cause::Exception(_) | Cause::NoScratch | Cause::Abandoned => {
            exception(HANG)
        }
    }
}

/// `hsa_amd_memory_fault_reason_t`.
pub fn fault_reasons(fault: MemoryException) -> u32 {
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
