//! One GPU: its address space, caches, clock and the few registers that a driver sets.

use std::sync::RwLockReadGuard;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use hsa_vgpu_shader::TrapHandler;

use super::clock::Clock;
use super::memory::{AddressSpace, InstructionCache};
use super::seam::PageTable;
use crate::machine::card::Card;
use crate::machine::chip::Chip;
use crate::report::Stop;
use crate::sync::{Mutex, RwLock};

/// A driver holds it with the type of its own page table, which it must change. The engines hold the
/// same value with that type erased.
pub struct Gpu<T: ?Sized = dyn PageTable> {
    pub index: usize,
    pub id: u32,
    pub chip: Chip,
    pub card: Card,
    pub code: InstructionCache,
    pub(super) trap_handler: Mutex<Option<TrapHandler>>,
    /// Where a legacy chip counts scratch from (S6).
    pub scratch_base: AtomicU64,
    /// After a fault or a reset, nothing more of this process runs here.
    stopped: AtomicBool,
    pub clock: Clock,
    /// Waves hold it shared for a turn, so taking it exclusively waits for them.
    pub space: RwLock<AddressSpace<T>>,
}

impl<T> Gpu<T> {
    pub fn new(index: usize, card: Card, page_table: T) -> Self {
        Self {
            index,
            id: card.id,
            chip: card.chip,
            card,
            code: InstructionCache::default(),
            trap_handler: Mutex::default(),
            scratch_base: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            clock: Clock::start(index),
            space: RwLock::new(AddressSpace::new(index, page_table)),
        }
    }
}

impl<T: PageTable + ?Sized> Gpu<T> {
    /// The address space, unless the GPU has stopped. Never hold two of these, nor one across a fence.
    ///
    /// Whoever stops the GPU then waits for the address space, so no access follows the report of a fault.
    pub fn space_if_running(&self) -> Result<RwLockReadGuard<'_, AddressSpace<T>>, Stop> {
        let space = self.space.read();
        if self.is_stopped() { Err(Stop::AlreadyStopped) } else { Ok(space) }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    pub fn timestamp(&self) -> u64 {
        self.clock.ticks(self.chip.counter_khz)
    }

    /// Returns once every turn that had begun has ended.
    pub fn wait_for_waves(&self) {
        drop(self.space.write());
    }

    /// A system-scope release, acquire, or both.
    pub fn fence(&self, release: bool, acquire: bool) {
        if (release || acquire) && !self.space.read().l2.is_empty() {
            let l2 = &mut self.space.write().l2;
            if release {
                l2.release();
            }
            if acquire {
                l2.acquire();
            }
        }
    }

    /// It serves the dispatches that start from now on.
    pub fn set_trap_handler(&self, handler: Option<TrapHandler>) {
        *self.trap_handler.lock() = handler;
    }

    /// Stops the GPU, and says whether it was running.
    pub(super) fn halt(&self) -> bool {
        let was_running = !self.stopped.swap(true, Ordering::AcqRel);
        self.wait_for_waves();
        was_running
    }
}
