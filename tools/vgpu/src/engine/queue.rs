//! A hardware queue of either kind.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::RwLockReadGuard;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hsa_vgpu_shader::GlobalWaveSync;
use kfd_sys::kfd::SaveAreaHeader;

use super::Doorbell;
use super::aql::Aql;
use super::sdma::Sdma;
use crate::memory::AddressSpace;
use crate::report::{Stop, log, objection, require};
use crate::system::{Gpu, System};

/// What the kernel tells the hardware about a queue.
pub(crate) struct QueueSetup {
    pub id: u32,
    pub gpu: usize,
    pub doorbell: Doorbell,
    pub ring: Range<u64>,
    pub read_pointer: u64,
    pub write_pointer: u64,
    pub save_area: u64,
}

/// What a queue's waves know about it.
#[derive(Default)]
pub(super) struct QueueStatus {
    pub doorbell: u32,
    wave_sync: GlobalWaveSync,
    has_wave_sync: AtomicBool,
    /// Whether a trap handler of one of its waves has sent any interrupt.
    pub interrupted: AtomicBool,
    /// Whether its waves' last interrupt named an event of the process.
    pub named_an_event: AtomicBool,
    active: AtomicBool,
    destroyed: AtomicBool,
    /// Whether an exception has been passed to the runtime (X2).
    reported: AtomicBool,
}

impl QueueStatus {
    pub fn is_active(&self) -> bool {
        self.active.load(SeqCst)
    }

    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(SeqCst)
    }

    /// The barriers between work-groups, if the kernel has given them to this queue (Q15).
    pub fn wave_sync(&self) -> Option<&GlobalWaveSync> {
        self.has_wave_sync.load(SeqCst).then_some(&self.wave_sync)
    }

    pub fn has_reported(&self) -> bool {
        self.reported.load(SeqCst)
    }
}

/// A queue in its surroundings. It displays as the log names the queue.
pub(super) struct Context<'a> {
    pub system: &'a System,
    pub gpu: &'a Gpu,
    pub setup: &'a QueueSetup,
    pub status: &'a Arc<QueueStatus>,
}

impl<'a> Context<'a> {
    fn new(system: &'a System, setup: &'a QueueSetup, status: &'a Arc<QueueStatus>) -> Self {
        Self { system, gpu: &system.gpus[setup.gpu], setup, status }
    }

    /// Never hold two of these, nor one across a fence.
    ///
    /// Whoever stops the GPU then waits for the address space, so no access follows the report of a fault.
    pub fn space(&self) -> Result<RwLockReadGuard<'_, AddressSpace>, Stop> {
        let space = self.gpu.space.read();
        if self.gpu.is_stopped() { Err(Stop::AlreadyStopped) } else { Ok(space) }
    }

    pub fn ring_bytes(&self) -> u64 {
        self.setup.ring.end - self.setup.ring.start
    }

    /// The address of the byte that is `position` bytes into the queue's endless stream.
    pub fn in_ring(&self, position: u64) -> u64 {
        self.setup.ring.start + position % self.ring_bytes()
    }

    /// Passes exception bits to a runtime that has asked for them (X2), and says whether it has.
    pub fn raise(&self, exceptions: u64) -> Result<bool, Stop> {
        if !self.system.reports_exceptions(self.gpu) {
            return Ok(false);
        }
        log!(self.system, "exception {self} bits={exceptions:#x}");
        let header: SaveAreaHeader = self.space()?.read(self.setup.save_area)?;
        // The kernel writes through the CPU's mapping, which the GPU need not share.
        let mut word = 0u64;
        crate::host::read_user(header.err_payload_addr, &mut word)
            .and_then(|()| crate::host::write_user(header.err_payload_addr, &(word | exceptions)))
            .map_err(|_| {
                let id = self.setup.id;
                objection!("Q10", "exceptions {exceptions:#x} of queue {id} are lost: its save area names no error word")
            })?;
        let is_heard =
            header.err_event_id == 0 || self.system.events.set(header.err_event_id).is_ok();
        require!("Q10", is_heard, "the save area of queue {} names no signal event", self.setup.id);
        self.status.reported.store(true, SeqCst);
        Ok(true)
    }
}

impl fmt::Display for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gpu={} queue={}", self.gpu.index, self.setup.id)
    }
}

enum Engine {
    Aql(Aql),
    Sdma(Sdma),
}

pub(crate) struct Queue {
    setup: QueueSetup,
    status: Arc<QueueStatus>,
    engine: Engine,
}

impl Queue {
    pub fn aql(system: &System, setup: QueueSetup) -> Result<Self, Stop> {
        Self::new(system, setup, |context| Aql::new(context).map(Engine::Aql))
    }

    pub fn sdma(system: &System, setup: QueueSetup) -> Result<Self, Stop> {
        Self::new(system, setup, |context| Sdma::new(context).map(Engine::Sdma))
    }

    fn new(
        system: &System,
        setup: QueueSetup,
        engine: fn(&Context<'_>) -> Result<Engine, Stop>,
    ) -> Result<Self, Stop> {
        let status =
            Arc::new(QueueStatus { doorbell: setup.doorbell.id(), ..QueueStatus::default() });
        let engine = engine(&Context::new(system, &setup, &status))?;
        Ok(Self { setup, status, engine })
    }

    pub fn id(&self) -> u32 {
        self.setup.id
    }

    /// Suspends or resumes the queue and its waves (Q13).
    pub fn update(&mut self, ring: Range<u64>, active: bool) {
        self.setup.ring = ring;
        self.status.active.store(active, SeqCst);
        self.reconnect();
    }

    /// The kernel takes a queue off the GPU to change anything about it (A6).
    pub fn reconnect(&mut self) {
        if let Engine::Aql(aql) = &mut self.engine {
            aql.reconnect();
        }
    }

    pub fn grant_wave_sync(&self, granted: bool) {
        self.status.has_wave_sync.store(granted, SeqCst);
    }

    /// Does a bounded amount of the queue's work, and says whether there was any.
    pub(super) fn step(&mut self, system: &System) -> bool {
        let context = Context::new(system, &self.setup, &self.status);
        if context.gpu.is_stopped() || !self.status.is_active() {
            return false;
        }
        let stepped = match &mut self.engine {
            Engine::Aql(aql) => aql.step(&context),
            Engine::Sdma(sdma) => sdma.step(&context),
        };
        stepped.map_err(|stop| system.stop(context.gpu, stop)).unwrap_or(true)
    }

    /// Takes a trap handler's report if it names this queue (X5), and says whether it did.
    pub(super) fn take_report(
        &self,
        system: &System,
        gpu: &Gpu,
        doorbell: u32,
        exceptions: u64,
    ) -> Result<bool, Stop> {
        if (self.setup.gpu, self.status.doorbell) != (gpu.index, doorbell) {
            return Ok(false);
        }
        Context::new(system, &self.setup, &self.status).raise(exceptions)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.status.active.store(false, SeqCst);
        self.status.destroyed.store(true, SeqCst);
    }
}
