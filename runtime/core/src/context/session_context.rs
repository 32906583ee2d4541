//! What all the GPUs and queues of one session share. Any thread may call anything here.
//!
//! It is the inside of a [`crate::Session`]. Queues keep it alive, and so it owns none of them. The
//! parts that cost driver calls are built when the first queue needs them.

use std::sync::Arc;

use super::fault_details::FaultDetails;
use super::faults::{FaultListener, Faults};
use super::inactive_signals::InactiveSignals;
use crate::driver::{Adapter, Connection, Enabled, TableInUse, VisibleGpus};
use crate::error::Result;
use crate::machine::GpuIndex;
use crate::machine::config::Config;
use crate::memory::vmem::VirtualMemory;
use crate::memory::{DeferredFrees, Exporter, Importer, Ipc, Locks, Memory, Policy, Svm};
use crate::report::Failure;
use crate::signal::{Notify, SignalPool, Watcher};
use crate::sync::{Lazy, Mutex, rank};

/// Told the address and the GPU of each AQL queue that the runtime makes for itself.
pub type QueueNotifier = Arc<dyn Fn(u64, GpuIndex) + Send + Sync>;

/// What the owner of a session wants to hear of, and to show.
#[derive(Default)]
pub struct Hooks {
    pub on_failure: Option<FaultListener>,
    /// The address of the list in which debuggers find the loaded code objects, or 0 (L6).
    pub debugger_list: u64,
    /// Whether it lets a program export any allocation, and not only one that was made for that.
    pub exports_any_vram: bool,
}

pub struct Context {
    pub config: Config,
    pub connection: Arc<Connection>,
    pub visible: VisibleGpus,
    pub signals: Arc<SignalPool>,
    pub memory: Arc<Memory>,
    pub locks: Locks,
    pub virtual_memory: Arc<VirtualMemory>,
    pub exporter: Exporter,
    pub importer: Importer,
    pub ipc: Ipc,
    pub deferred: DeferredFrees,
    pub fault_details: Arc<FaultDetails>,
    pub inactive_signals: InactiveSignals,
    /// Whether the kernel reports the queue errors of any GPU (P4).
    pub kernel_reports_errors: bool,
    pub on_own_queue: Mutex<Option<QueueNotifier>>,
    hooks: Hooks,
    event_thread: Lazy<Watcher, { rank::FIRST_USE }>,
    enabled: Lazy<Enabled, { rank::FIRST_USE }>,
    /// Last, since dropping the rest may need a render node.
    _table: Option<TableInUse>,
}

impl Context {
    pub fn new(signals: Arc<SignalPool>, mut config: Config, hooks: Hooks) -> Arc<Self> {
        let connection = signals.connection().clone();
        let visible = VisibleGpus::new(&connection, &mut config);
        tracing::debug!(visible = ?visible.gpus, xnack = visible.xnack, "starting with {config:?}");
        config.debug_allocations |= connection.kfd.driver().wants_notices();
        let policy = Policy {
            suballocate: config.suballocate && !config.debug_allocations,
            retire_addresses: config.debug_allocations,
            guard_bytes: config.guard_bytes,
            zero_freed_vram: hooks.exports_any_vram,
        };
        let memory = Memory::new(connection.clone(), policy, visible.gpus.clone());
        let virtual_memory = Arc::new(VirtualMemory::new(connection.clone()));
        let svm = Svm::new(connection.clone(), config.use_svm);
        let shown = connection.gpus.iter().map(|gpu| visible.target(gpu));
        let mut kernel_reports_errors = connection.interface.can_report_exceptions()
            && connection.gpus.iter().any(Adapter::reports_exceptions);
        let enabled = Lazy::default();
        // Another library's first queue would make it too late to ask, and may have done so (P4).
        if kernel_reports_errors && connection.gpus.iter().any(|gpu| gpu.libdrm.is_some()) {
            let enable = || Enabled::new(&connection, hooks.debugger_list, config.identifies_waves);
            let refusal = enabled.get_or_build(enable).err().and_then(|it| it.raw_os_error());
            kernel_reports_errors = refusal != Some(libc::EEXIST);
        }
        Arc::new(Self {
            fault_details: FaultDetails::new(
                memory.clone(),
                Arc::downgrade(&virtual_memory),
                shown,
            ),
            locks: Locks::new(memory.clone(), svm, visible.xnack),
            exporter: Exporter::new(memory.clone()),
            importer: Importer::new(memory.clone()),
            ipc: Ipc::default(),
            deferred: DeferredFrees::default(),
            inactive_signals: InactiveSignals::default(),
            kernel_reports_errors,
            on_own_queue: Mutex::new(None),
            event_thread: Lazy::default(),
            enabled,
            _table: connection.begin_session(),
            config,
            connection,
            visible,
            signals,
            memory,
            virtual_memory,
            hooks,
        })
    }

    /// How a signal that the host may wait for tells of a change.
    pub fn notify(&self) -> Notify {
        if self.config.use_interrupts { Notify::Interrupt } else { Notify::Never }
    }

    /// The thread that serves faults, scratch requests and wakers. Its watches must not wait for
    /// the GPU, which may be waiting for them (S1).
    pub fn event_thread(&self) -> Result<&Watcher> {
        self.event_thread.get_or_build(|| {
            let listener = self.hooks.on_failure.clone();
            let faults = Faults::new(self.signals.clone(), self.fault_details.clone(), listener);
            Watcher::start("hsa-events", &self.signals, faults)
        })
    }

    /// Ends the event thread. A queue that cannot be stopped keeps the context, whose listener
    /// would otherwise hear of a later session's faults.
    pub fn stop_event_thread(&self) {
        self.event_thread.get().iter().for_each(|event_thread| event_thread.stop());
    }

    /// Must precede every queue. An error that nobody listens for is a silent hang (P4, E8).
    pub fn listen_for_errors(&self) -> Result<()> {
        if self.kernel_reports_errors {
            let (list, identifies_waves) = (self.hooks.debugger_list, self.config.identifies_waves);
            self.enabled.get_or_build(|| Enabled::new(&self.connection, list, identifies_waves))?;
        }
        self.event_thread().map(drop)
    }

    /// Tells the listener that work which nobody waits for in the runtime will never finish.
    pub fn report(&self, gpu: GpuIndex, failure: &Failure) {
        if let Some(listener) = &self.hooks.on_failure {
            listener(gpu, failure);
        }
    }

    pub fn visible_gpus(&self) -> impl Iterator<Item = &Adapter> + Clone {
        self.visible.gpus.iter().map(|&index| &self.connection.gpus[index])
    }
}
