//! Everything that lives from a start to its shutdown.

use std::ops::Range;
use std::sync::Arc;

use kfd_sys::Linux;

use crate::context::{Context, Hooks, QueueNotifier};
use crate::driver::{Connection, ParentOnly};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::machine::GpuIndex;
use crate::machine::config::Config;
use crate::memory::vmem::VirtualMemory;
use crate::memory::{Change, DeferredFrees, Exporter, Importer, Ipc, Location, Locks, Memory};
use crate::report::Failure;
use crate::signal::{Notify, SignalPool, Watcher};
use crate::sync::{ProcessLock, rank};
use crate::transfer::Transfers;

/// All that lives from a start of the runtime to its shutdown. Any thread may call anything here.
///
/// A [`Connection`] serves one session after another, and never two at once. The queues that were
/// made from a session must be dropped before it.
pub struct Session {
    gpus: Vec<Gpu>,
    /// It keeps everything else alive, so a forked child tears down nothing of its parent's.
    transfers: ParentOnly<Arc<Transfers>>,
    context: Arc<Context>,
}

impl Session {
    /// Starts on the running kernel's driver. The process connects to that once, and a forked child
    /// once more.
    pub fn system(config: Config, hooks: Hooks) -> Result<Self> {
        // The driver keeps the page of events as long as the GPUs (E1), so the signals stay too.
        static KEPT: ProcessLock<Option<Arc<SignalPool>>, { rank::CONNECTION }> =
            ProcessLock::new();
        let signals = match &mut *KEPT.lock() {
            Some(signals) => signals.clone(),
            absent => {
                let connection = Arc::new(Connection::open(Arc::new(Linux), &config)?);
                absent.insert(SignalPool::new(connection)).clone()
            }
        };
        Ok(Self::with_signals(signals, config, hooks))
    }

    /// Starts on a connection that has a GPU, and has served no session.
    pub fn start(connection: impl Into<Arc<Connection>>, config: Config, hooks: Hooks) -> Self {
        Self::with_signals(SignalPool::new(connection.into()), config, hooks)
    }

    fn with_signals(signals: Arc<SignalPool>, config: Config, hooks: Hooks) -> Self {
        let context = Context::new(signals, config, hooks);
        let transfers = Arc::new(Transfers::new(context.clone()));
        // The transfers keep the allocator, which must not keep them.
        context.memory.zero_with(Arc::downgrade(&transfers) as _);
        let gpu = |(number, &index)| Gpu::new(transfers.clone(), index, number);
        Self {
            gpus: context.visible.gpus.iter().enumerate().map(gpu).collect(),
            transfers: ParentOnly::new(context.connection.kfd.fork_mark(), transfers),
            context,
        }
    }

    /// The GPUs that the user is shown, by their numbers. There may be none.
    #[inline]
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// The GPU that a place or a failure names, unless it is hidden.
    pub fn gpu(&self, index: GpuIndex) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.index == index)
    }

    /// Whether the GPUs retry faulting accesses (P5).
    pub fn xnack(&self) -> bool {
        self.context.visible.xnack
    }

    /// How a signal that the host may wait for tells of a change.
    pub fn notify(&self) -> Notify {
        self.context.notify()
    }

    /// The event thread. What it is given to run must not wait for a GPU.
    pub fn event_thread(&self) -> Result<&Watcher> {
        self.context.event_thread()
    }

    /// Has each queue that the runtime makes for itself announced, before its next use.
    pub fn announce_own_queues(&self, notifier: QueueNotifier) {
        *self.context.on_own_queue.lock() = Some(notifier);
    }

    /// Says that work which nobody waits for in the runtime will never finish, if the session is
    /// still there when it is called.
    pub fn reporter(&self) -> impl Fn(GpuIndex, &Failure) + Send + use<> {
        let context = Arc::downgrade(&self.context);
        move |gpu, failure| context.upgrade().iter().for_each(|it| it.report(gpu, failure))
    }

    /// Moves managed pages, if the session is still there when it is called.
    pub fn prefetcher(&self) -> impl Fn(Range<u64>, Location) -> Result<()> + Send + use<> {
        let context = Arc::downgrade(&self.context);
        move |pages, to| {
            // SAFETY: moving the pages gives no GPU more access to them.
            context
                .upgrade()
                .map_or(Ok(()), |it| unsafe { it.locks.manage(pages, &[Change::Prefetch(to)]) })
        }
    }

    #[inline]
    pub fn transfers(&self) -> &Arc<Transfers> {
        &self.transfers
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.context.config
    }

    #[inline]
    pub fn connection(&self) -> &Arc<Connection> {
        &self.context.connection
    }

    #[inline]
    pub fn signals(&self) -> &Arc<SignalPool> {
        &self.context.signals
    }

    #[inline]
    pub fn memory(&self) -> &Arc<Memory> {
        &self.context.memory
    }

    #[inline]
    pub fn locks(&self) -> &Locks {
        &self.context.locks
    }

    #[inline]
    pub fn virtual_memory(&self) -> &VirtualMemory {
        &self.context.virtual_memory
    }

    #[inline]
    pub fn exporter(&self) -> &Exporter {
        &self.context.exporter
    }

    #[inline]
    pub fn importer(&self) -> &Importer {
        &self.context.importer
    }

    #[inline]
    pub fn ipc(&self) -> &Ipc {
        &self.context.ipc
    }

    #[inline]
    pub fn deferred(&self) -> &DeferredFrees {
        &self.context.deferred
    }
}
