//! Installs a GPU's trap handler, and reads what it reports (X3).

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use hsa_loader::CodeObject;
use kfd_sys::Driver;
use kfd_sys::kfd::SetTrapHandler;
use zerocopy::IntoBytes;

use super::builtins::Builtins;
use crate::driver::{Adapter, Connection};
use crate::error::Result;
use crate::machine::{DOORBELLS, abort};
use crate::memory::{BufferObject, Usage};
use crate::signal::SignalRef;

/// Where the handler reports for one queue, if the kernel does not. `trap_handler.S` has the layout.
#[repr(C)]
struct Report {
    errors: AtomicU32,
    event_id: AtomicU32,
    mailbox: AtomicU64,
}

/// One report for each doorbell, and one for waves whose queue the handler cannot tell (X4).
type Reports = [Report; DOORBELLS as usize + 1];

impl Report {
    fn wake(&self, signal: SignalRef<'_>) {
        // Relaxed: the doorbell's fence publishes these before any kernel runs.
        self.event_id.store(signal.event_id(), Ordering::Relaxed);
        // The handler always stores the id. If the signal has no event, that goes where it came from.
        let mailbox = match signal.abi().event_mailbox_ptr.load(Ordering::Relaxed) {
            0 => self.event_id.as_ptr() as u64,
            mailbox => mailbox,
        };
        self.mailbox.store(mailbox, Ordering::Relaxed);
    }
}

/// It must outlive every queue on its GPU. The driver keeps the address after that, but no wave
/// runs until the next session has installed its own.
pub struct Traps {
    pub builtins: Builtins,
    reports: Option<BufferObject>,
    doorbell_bytes: u64,
}

impl Traps {
    pub fn install(
        connection: &Arc<Connection>,
        gpu: &Adapter,
        kernel_reports_errors: bool,
    ) -> Result<Self> {
        let table =
            || BufferObject::host_for(connection, gpu, size_of::<Reports>(), Usage::CONTROL);
        let reports = (!kernel_reports_errors).then(table).transpose()?;
        let (gpu_id, tma_addr) = (gpu.gpu_id(), reports.as_ref().map_or(0, BufferObject::address));
        let builtins = Builtins::load(connection, gpu, tma_addr)?;
        let tba_addr = match kernel_saves_waves(gpu.render.driver()) {
            true => builtins.trap_handler,
            false => builtins.direct_trap_handler,
        };
        let mut request = SetTrapHandler { tba_addr, tma_addr, gpu_id, pad: 0 };
        // SAFETY: both buffers outlive every queue.
        unsafe { connection.kfd.call(&mut request) }?;
        Ok(Self { builtins, reports, doorbell_bytes: gpu.chip.family.queues.doorbell_bytes() })
    }

    /// Sends the aborts in an object's code to the built-in reporter, on a GPU that would otherwise
    /// hang at them (X3). `image` is only written, since it may be VRAM, which is slow to read.
    pub fn redirect_aborts(&self, object: &CodeObject<'_>, image: &mut [u8]) {
        let Some(reporter) = self.builtins.report_abort else { return };
        let jump = abort::jump(reporter);
        for segment in object.segments().iter().filter(|segment| segment.executable) {
            let code =
                &object.bytes()[segment.file_offset as usize..][..segment.file_size as usize];
            for offset in abort::reports(code) {
                let report = &mut image[segment.offset as usize + offset..];
                report[..size_of_val(&jump)].copy_from_slice(jump.as_bytes());
            }
        }
    }

    /// Clears the report of the queue whose doorbell is at this address, and has the next one wake
    /// the waiters of `signal`.
    pub fn arm(&self, doorbell: u64, signal: SignalRef<'_>) {
        let Some([own, common]) = self.reports(doorbell) else { return };
        own.errors.store(0, Ordering::Relaxed);
        own.wake(signal);
        // The first queue is the runtime's own, which outlives the others (Q12).
        if common.mailbox.load(Ordering::Relaxed) == 0 {
            common.wake(signal);
        }
    }

    /// The bits of X2 that stop the queue whose doorbell is at this address.
    pub fn errors(&self, doorbell: u64) -> u32 {
        let reports = self.reports(doorbell).into_iter().flatten();
        reports.fold(0, |errors, report| errors | report.errors.load(Ordering::Acquire))
    }

    /// A queue's own report and the common one, unless the kernel reports.
    fn reports(&self, doorbell: u64) -> Option<[&Report; 2]> {
        // SAFETY: the table is that large, all atomics, and lives as long as this.
        let [own @ .., common] = unsafe { &*(self.reports.as_ref()?.address() as *const Reports) };
        Some([&own[(doorbell / self.doorbell_bytes % DOORBELLS) as usize], common])
    }
}

/// Whether the kernel saves and restores waves, and so has a trap handler of its own (X7). It does
/// unless it was booted with `amdgpu.cwsr_enable=0`.
pub fn kernel_saves_waves(driver: &dyn Driver) -> bool {
    !driver.read_parameter("cwsr_enable").is_ok_and(|value| value.trim() == "0")
}
