//! The handles by which clients hold physical memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hsa_core::ErrorKind;
use hsa_core::memory::vmem::{Label, Physical};
use hsa_core::sync::Mutex;

use crate::handle::{Handle, Kind};
use crate::status::{Outcome, Refusal, Status};

/// The memory that clients have references to. A mapping keeps its memory without one.
#[derive(Default)]
pub struct PhysicalHandles(Mutex<BTreeMap<Handle, HeldMemory>>);

#[derive(Clone)]
pub struct HeldMemory {
    pub memory: Arc<Physical>,
    /// An `hsa_amd_memory_type_t`, which the driver ignores.
    pub kind: u32,
    pub pool: Handle,
    references: u64,
}

impl HeldMemory {
    pub fn label(&self, handle: Handle) -> Label {
        [handle.0, self.kind.into(), self.pool.0]
    }
}

impl PhysicalHandles {
    pub fn add(&self, memory: Physical, kind: u32, pool: Handle) -> Handle {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let handle = Handle::new(Kind::PhysicalMemory, NEXT.fetch_add(1, Ordering::Relaxed), 0);
        self.retain(Arc::new(memory), [handle.0, kind.into(), pool.0])
    }

    pub fn retain(&self, memory: Arc<Physical>, [handle, kind, pool]: Label) -> Handle {
        let mut all = self.0.lock();
        let first = HeldMemory { memory, kind: kind as u32, pool: Handle(pool), references: 0 };
        all.entry(Handle(handle)).or_insert(first).references += 1;
        Handle(handle)
    }

    pub fn get(&self, handle: Handle) -> Option<HeldMemory> {
        self.0.lock().get(&handle).cloned()
    }

    pub fn release(&self, handle: Handle) -> Outcome {
        let mut all = self.0.lock();
        let held = all.get_mut(&handle).ok_or(Status::INVALID_ALLOCATION)?;
        held.references -= 1;
        let _last = (held.references == 0).then(|| all.remove(&handle));
        drop(all);
        Ok(())
    }
}

/// The header has its own status for an address or a handle that names nothing.
pub fn refusal(error: hsa_core::Error) -> Refusal {
    match error.kind() {
        ErrorKind::NotFound => Status::INVALID_ALLOCATION.because(error),
        _ => error.into(),
    }
}
