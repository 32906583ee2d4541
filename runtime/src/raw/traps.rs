//! Installs the trap handler on a GPU (X3).

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use kfd_sys::kfd::{SetMemoryPolicy, SetTrapHandler, cache_policy};

use super::builtins::Builtins;
use super::memory::{BufferObject, Usage};
use super::process::{Gpu, Process};
use super::signal::SignalRef;
use crate::Result;

/// Where the handler reports for one queue, if the kernel does not. `trap_handler.S` has the layout.
#[repr(C)]
pub struct TrapReport {
    errors: AtomicU32,
    event_id: AtomicU32,
    mailbox: AtomicU64,
}

const DOORBELLS: usize = 1024;

impl TrapReport {
    /// Clears the report, and has the next one wake the waiters of `signal`.
    pub fn arm(&self, signal: SignalRef<'_>) {
        // Relaxed: the doorbell's fence publishes these before any kernel runs.
        self.errors.store(0, Ordering::Relaxed);
        self.event_id.store(signal.event_id(), Ordering::Relaxed);
        self.mailbox
            .store(signal.abi().event_mailbox_ptr.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    /// The bits of X2.
    pub fn errors(&self) -> u32 {
        self.errors.load(Ordering::Acquire)
    }
}

/// It must outlive every queue on its GPU. The driver keeps the address after that, but no wave
/// runs until the next runtime has installed its own.
pub struct Traps {
    pub builtins: Builtins,
    reports: Option<BufferObject>,
}

impl Traps {
    pub fn install(process: &Arc<Process>, gpu: &Gpu, kernel_reports_errors: bool) -> Result<Self> {
        let gpu_id = gpu.gpu_id();
        // This also sets the alignment mode that compiled code expects.
        process.kfd.ask(SetMemoryPolicy {
            gpu_id,
            default_policy: cache_policy::NONCOHERENT,
            alternate_policy: cache_policy::COHERENT,
            ..SetMemoryPolicy::default()
        })?;
        let builtins = Builtins::load(process, gpu)?;
        let table = || {
            BufferObject::host_for(
                process,
                gpu,
                DOORBELLS * size_of::<TrapReport>(),
                Usage::CONTROL,
            )
        };
        let reports = (!kernel_reports_errors).then(table).transpose()?;
        let tma_addr = reports.as_ref().map_or(0, BufferObject::address);
        let mut request =
            SetTrapHandler { tba_addr: builtins.trap_handler, tma_addr, gpu_id, pad: 0 };
        // SAFETY: both buffers outlive every queue.
        unsafe { process.kfd.call(&mut request) }?;
        Ok(Self { builtins, reports })
    }

    /// The report of the queue whose doorbell is at this address, if the kernel does not report.
    pub fn report(&self, doorbell: u64) -> Option<&TrapReport> {
        let table = self.reports.as_ref()?.address() as *const TrapReport;
        // SAFETY: the table has an entry for each doorbell, all atomics, and lives as long as this.
        Some(unsafe { &*table.add(doorbell as usize / 8 % DOORBELLS) })
    }
}
