//! What the queues of one GPU share. Any thread may call anything here.
//!
//! It is the inside of a [`crate::Gpu`]. Each part is built when it is first needed.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::memory_policy;
use super::scratch_cache::ScratchCache;
use super::scratch_reserve::ScratchReserve;
use super::session_context::Context;
use super::traps::Traps;
use crate::driver::{Adapter, Clock, Region};
use crate::error::{Error, Result};
use crate::machine::{DOORBELLS, GpuIndex};
use crate::memory::BufferObject;
use crate::sync::{Lazy, rank};

/// ROCr's default, which AMD's libraries are tuned for.
const RECALLABLE_SCRATCH_PER_XCC: u64 = 3 << 30;

pub struct GpuContext {
    pub clock: Clock,
    pub scratch_reserve: Arc<ScratchReserve>,
    scratch_cache: Lazy<Arc<ScratchCache>, { rank::FIRST_USE }>,
    /// If its queues give scratch back when asked, the most that one keeps. Relaxed: it orders nothing.
    recallable_scratch_limit: Option<AtomicU64>,
    doorbells: Lazy<BufferObject, { rank::FIRST_USE }>,
    traps: Lazy<Traps, { rank::FIRST_USE }>,
    hdp_registers: Lazy<BufferObject, { rank::FIRST_USE }>,
    index: GpuIndex,
    pub context: Arc<Context>,
}

impl Deref for GpuContext {
    type Target = Adapter;

    #[inline]
    fn deref(&self) -> &Adapter {
        &self.context.connection.gpus[self.index]
    }
}

impl GpuContext {
    pub fn new(context: Arc<Context>, index: GpuIndex) -> Arc<Self> {
        let (config, gpu) = (&context.config, &context.connection.gpus[index]);
        let can_recall = config.recalls_scratch
            && (gpu.chip.family.scratch.recallable_from_firmware)
                .is_some_and(|first| gpu.node.firmware_versions()[0] >= first);
        let default_limit = RECALLABLE_SCRATCH_PER_XCC * u64::from(gpu.counts.xccs);
        let limit = config.recallable_scratch_limit.unwrap_or(default_limit);
        Arc::new(Self {
            recallable_scratch_limit: can_recall.then(|| limit.into()),
            scratch_cache: Lazy::default(),
            clock: Clock::default(),
            scratch_reserve: Arc::default(),
            doorbells: Lazy::default(),
            traps: Lazy::default(),
            hdp_registers: Lazy::default(),
            index,
            context,
        })
    }

    #[inline]
    pub fn adapter(&self) -> &Adapter {
        self
    }

    /// Whether the kernel reports its queues' errors (X2), or they arrive in a queue's signal (X1).
    pub fn kernel_reports_errors(&self) -> bool {
        self.context.kernel_reports_errors && self.reports_exceptions()
    }

    /// Whether a kernel that aborts is noticed as it was compiled. Otherwise its wave would halt and
    /// its queue hang, so its code needs [`Traps::redirect_aborts`] (X3).
    pub fn notices_aborts(&self) -> bool {
        self.chip.family.enables_traps || self.context.kernel_reports_errors
    }

    /// The built-in code. The first call prepares the GPU for queues, and installs the trap handler.
    pub fn traps(&self) -> Result<&Traps> {
        self.traps.get_or_build(|| {
            let Context { connection, config, kernel_reports_errors, .. } = &*self.context;
            // The kernel passes on what waves report even where the firmware reports nothing (X5).
            let relayed = *kernel_reports_errors && self.chip.family.kernel_relays_traps;
            memory_policy::set(connection, self, config.precise_matrices)?;
            Traps::install(connection, self, relayed)
        })
    }

    /// Only the event thread calls this.
    pub fn scratch_cache(&self) -> Result<&Arc<ScratchCache>> {
        self.scratch_cache.get_or_build(|| ScratchCache::start(&self.context, self))
    }

    /// The most scratch that a queue keeps, if its firmware gives that back when asked (S8).
    pub fn recallable_scratch_limit(&self) -> Option<u64> {
        self.recallable_scratch_limit.as_ref().map(|limit| limit.load(Relaxed))
    }

    /// Changes that limit, and takes back what queues keep above it.
    pub fn set_recallable_scratch_limit(&self, bytes: u64) -> Result<()> {
        let refusal = || Error::invalid(format!("the scratch of {} cannot be recalled", **self));
        if self.recallable_scratch_limit.as_ref().ok_or_else(refusal)?.swap(bytes, Relaxed) > bytes
        {
            self.scratch_cache.get().inspect(|cache| cache.free_above(bytes as usize));
        }
        Ok(())
    }

    /// The address of the registers that flush the CPU's writes to VRAM, if the GPU has them (D8).
    /// Their absence looks like a shortage of memory, so it is not remembered.
    pub fn hdp_registers(&self) -> Option<u64> {
        let map = || BufferObject::hdp_registers(&self.context.connection, self);
        let page = self.hdp_registers.get_or_build(map).ok()?;
        // A kernel that has written to a peer's VRAM flushes it through the peer's page.
        self.open_to_peers(page);
        Some(page.address())
    }

    /// Should precede the work whose ticks are to be translated.
    pub fn start_clock(&self) -> Result<()> {
        self.clock.start(&self.context.connection, self)
    }

    /// The address of the doorbell that `CREATE_QUEUE` put at `offset`.
    pub fn doorbell(&self, offset: u64) -> Result<u64> {
        let bytes = DOORBELLS * self.chip.family.queues.doorbell_bytes();
        let doorbells = self.doorbells.get_or_build(|| {
            let region = Region::reserve(&self.context.connection, bytes as usize, 0)?;
            let start = offset & !(region.length() as u64 - 1);
            BufferObject::doorbells(region, self, start)
        })?;
        Ok(doorbells.address() + offset % bytes)
    }

    /// Lets the other visible GPUs ring its doorbells, once it has a queue (D6).
    pub fn share_doorbells(&self) {
        self.doorbells.get().iter().for_each(|doorbells| self.open_to_peers(doorbells));
    }

    /// Maps registers on each visible GPU that has peer access to this one (M13), and lacks them.
    fn open_to_peers(&self, registers: &BufferObject) {
        let reaches = |peer: &&Adapter| peer.reaches_registers(self).unwrap_or(false);
        self.context.visible_gpus().filter(reaches).for_each(|peer| _ = registers.map([peer]));
    }
}
