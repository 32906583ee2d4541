//! What a queue shares with its waves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hsa_vgpu_shader::{ComputeUnit, GlobalWaveSync};

use super::reclaim::Reclaim;
use crate::sync::Mutex;

#[derive(Default)]
pub(super) struct QueueStatus {
    pub doorbell: u32,
    /// Where its later dispatches may run (Q14).
    pub units: Mutex<Arc<[ComputeUnit]>>,
    pub reclaim: Mutex<Reclaim>,
    wave_sync: GlobalWaveSync,
    has_wave_sync: AtomicBool,
    /// Whether a trap handler of one of its waves has sent any interrupt.
    pub interrupted: AtomicBool,
    /// Whether its waves' last interrupt named an event of the process.
    pub named_an_event: AtomicBool,
    active: AtomicBool,
    destroyed: AtomicBool,
}

impl QueueStatus {
    pub fn new(doorbell: u32) -> Self {
        Self { doorbell, ..Self::default() }
    }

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

    pub fn set_active(&self, active: bool) {
        self.active.store(active, SeqCst);
    }

    pub fn grant_wave_sync(&self, granted: bool) {
        self.has_wave_sync.store(granted, SeqCst);
    }

    pub fn destroy(&self) {
        self.set_active(false);
        self.destroyed.store(true, SeqCst);
    }
}
