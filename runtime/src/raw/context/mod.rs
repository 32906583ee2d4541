//! What all the queues of one runtime share. The parts that cost driver calls are built when the
//! first queue needs them.

mod scratch_reserve;

pub use scratch_reserve::{Loan, ScratchReserve};

use std::sync::{Arc, Mutex};

use super::Config;
use super::clock::Clock;
use super::events::{FaultListener, Faults, Scene, Watcher};
use super::failure::Failure;
use super::memory::ipc::Ipc;
use super::memory::vmem::VirtualMemory;
use super::memory::{BufferObject, Memory, Policy};
use super::process::{Enabled, Gpu, Process, Region};
use super::runaway::{Guarded, Runaway};
use super::signal::SignalPool;
use super::sync::Lazy;
use super::target::DOORBELLS;
use super::traps::Traps;
use super::visible::View;
use crate::Result;

/// Told the address and the GPU of each AQL queue that the runtime makes for itself.
type QueueNotifier = Arc<dyn Fn(u64, usize) + Send + Sync>;

pub struct Context {
    pub config: Config,
    pub process: Arc<Process>,
    pub view: View,
    pub signals: Arc<SignalPool>,
    pub memory: Arc<Memory>,
    pub virtual_memory: Guarded<Arc<VirtualMemory>>,
    pub ipc: Ipc,
    pub scene: Arc<Scene>,
    pub runaway: Runaway,
    /// Whether the kernel reports the queue errors of any GPU (P4).
    pub kernel_reports_errors: bool,
    pub on_own_queue: Mutex<Option<QueueNotifier>>,
    listener: Option<FaultListener>,
    monitor: Lazy<Watcher>,
    gpus: Vec<PerGpu>,
    enabled: Lazy<Enabled>,
}

#[derive(Default)]
struct PerGpu {
    doorbells: Lazy<BufferObject>,
    traps: Lazy<Traps>,
    hdp_registers: Lazy<BufferObject>,
    clock: Clock,
    scratch_reserve: Arc<ScratchReserve>,
}

impl Context {
    pub fn new(
        signals: Arc<SignalPool>,
        mut config: Config,
        listener: Option<FaultListener>,
    ) -> Arc<Self> {
        let process = signals.process().clone();
        let view = View::new(&process, &mut config);
        let kernel_reports_errors = process.can_report_exceptions();
        let policy = Policy {
            suballocate: config.suballocate && !config.debug_allocations,
            retire_addresses: config.debug_allocations,
            guard_bytes: config.guard_bytes,
        };
        let memory = Memory::new(process.clone(), policy, view.gpus.clone());
        tracing::debug!(visible = ?view.gpus, xnack = view.xnack, "starting with {config:?}");
        let runaway = Runaway::default();
        let virtual_memory = Arc::new(VirtualMemory::new(process.clone()));
        let shown = process.gpus.iter().map(|gpu| view.target(gpu));
        Arc::new(Self {
            scene: Scene::new(memory.clone(), Arc::downgrade(&virtual_memory), shown),
            memory,
            virtual_memory: runaway.guard(virtual_memory),
            ipc: Ipc::default(),
            gpus: process.gpus.iter().map(|_| PerGpu::default()).collect(),
            on_own_queue: Mutex::new(None),
            runaway,
            monitor: Lazy::default(),
            enabled: Lazy::default(),
            config,
            process,
            view,
            signals,
            kernel_reports_errors,
            listener,
        })
    }

    /// The thread that serves faults, scratch requests and wakers. Its watches must not wait for
    /// the GPU, which may be waiting for them (S1).
    pub fn monitor(&self) -> Result<&Watcher> {
        self.monitor.get_or_build(|| {
            let faults =
                Faults::new(self.signals.clone(), self.scene.clone(), self.listener.clone())?;
            Watcher::start("hsa-events", &self.signals, faults)
        })
    }

    /// Ends the event thread. A runaway queue keeps the context, whose listener would otherwise
    /// hear of a later runtime's faults.
    pub fn stop_monitor(&self) {
        self.monitor.get().iter().for_each(|monitor| monitor.stop());
    }

    /// Must precede every queue. An error that nobody listens for is a silent hang (P4, E8).
    pub fn listen_for_errors(&self) -> Result<()> {
        if self.kernel_reports_errors {
            let Config { r_debug, identifies_waves, .. } = self.config;
            self.enabled.get_or_build(|| Enabled::new(&self.process, r_debug, identifies_waves))?;
        }
        self.monitor().map(drop)
    }

    /// Whether the kernel reports a GPU's queue errors (X2), or they arrive in the queue's signal (X1).
    pub fn kernel_reports_errors_of(&self, gpu: &Gpu) -> bool {
        self.kernel_reports_errors && gpu.reports_exceptions()
    }

    /// Whether a kernel that aborts is noticed as it was compiled. Otherwise its wave would halt and
    /// its queue hang, so its code needs [`Traps::redirect_aborts`] (X3).
    pub fn notices_aborts_on(&self, gpu: &Gpu) -> bool {
        gpu.chip.family.enables_traps || self.kernel_reports_errors
    }

    /// A GPU's built-in code, with the trap handler installed.
    pub fn traps(&self, gpu: &Gpu) -> Result<&Traps> {
        // The kernel passes on what waves report even where the firmware reports nothing (X5).
        let relayed = self.kernel_reports_errors && gpu.chip.family.kernel_relays_traps;
        let install = || Traps::install(&self.process, gpu, relayed, self.config.precise_matrices);
        self.gpus[gpu.index].traps.get_or_build(install)
    }

    pub fn scratch_reserve(&self, gpu: &Gpu) -> &Arc<ScratchReserve> {
        &self.gpus[gpu.index].scratch_reserve
    }

    /// Tells the listener that work which nobody waits for in the runtime will never finish.
    pub fn report(&self, gpu: usize, failure: &Failure) {
        if let Some(listener) = &self.listener {
            listener(gpu, failure);
        }
    }

    /// The address of the registers that flush the CPU's writes to VRAM, if the GPU has them (D8).
    /// Their absence looks like a shortage of memory, so it is not remembered.
    pub fn hdp_registers(&self, gpu: &Gpu) -> Option<u64> {
        let map = || BufferObject::hdp_registers(&self.process, gpu);
        let page = self.gpus[gpu.index].hdp_registers.get_or_build(map).ok()?;
        // A kernel that has written to a peer's VRAM flushes it through the peer's page.
        self.offer(page);
        Some(page.address())
    }

    /// Should precede the work whose ticks [`Self::system_time`] is given.
    pub fn start_clock(&self, gpu: &Gpu) -> Result<()> {
        self.gpus[gpu.index].clock.start(&self.process, gpu)
    }

    /// Translates a GPU's ticks into the time of [`super::clock::now`].
    pub fn system_time<const N: usize>(&self, gpu: &Gpu, ticks: [u64; N]) -> Result<[u64; N]> {
        self.gpus[gpu.index].clock.translate(&self.process, gpu, ticks)
    }

    /// Lets the other visible GPUs ring this GPU's doorbells, once it has a queue (D6).
    pub fn share_doorbells(&self, gpu: &Gpu) {
        if let Some(doorbells) = self.gpus[gpu.index].doorbells.get() {
            self.offer(doorbells);
        }
    }

    /// Maps a GPU's registers on each visible GPU that has peer access to it (M13), and lacks them.
    fn offer(&self, registers: &BufferObject) {
        for &peer in &self.view.gpus {
            _ = registers.map([&self.process.gpus[peer]]);
        }
    }

    /// The address of the doorbell that `CREATE_QUEUE` put at `offset`.
    pub fn doorbell(&self, gpu: &Gpu, offset: u64) -> Result<u64> {
        let bytes = DOORBELLS * gpu.chip.family.queues.doorbell_bytes();
        let doorbells = self.gpus[gpu.index].doorbells.get_or_build(|| {
            let region = Region::reserve(&self.process, bytes as usize, 0)?;
            let start = offset & !(region.length() as u64 - 1);
            BufferObject::doorbells(region, gpu, start)
        })?;
        Ok(doorbells.address() + offset % bytes)
    }
}
