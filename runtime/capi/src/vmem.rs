//! The handles by which clients hold physical memory, and who may be given access to it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use hsa_core::ErrorKind;
use hsa_core::memory::vmem::{Accessor, Label, Permission, Physical};
use hsa_core::sync::lock;

use crate::handle::{Handle, Kind};
use crate::library::Library;
use crate::status::{Outcome, Refusal, Status};

/// The memory that clients have references to. A mapping keeps its memory without one.
#[derive(Default)]
pub struct PhysicalHandles(Mutex<BTreeMap<Handle, Held>>);

#[derive(Clone)]
pub struct Held {
    pub memory: Arc<Physical>,
    /// An `hsa_amd_memory_type_t`, which the driver ignores.
    pub kind: u32,
    pub pool: Handle,
    references: u64,
}

impl Held {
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
        let mut all = lock(&self.0);
        let first = Held { memory, kind: kind as u32, pool: Handle(pool), references: 0 };
        all.entry(Handle(handle)).or_insert(first).references += 1;
        Handle(handle)
    }

    pub fn get(&self, handle: Handle) -> Option<Held> {
        lock(&self.0).get(&handle).cloned()
    }

    pub fn release(&self, handle: Handle) -> Outcome {
        let mut all = lock(&self.0);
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

impl Library {
    pub fn user(&self, agent: Handle) -> Outcome<Accessor> {
        Ok(self.agents.get(agent)?.gpu_index().map_or(Accessor::Cpu, Accessor::Gpu))
    }

    pub fn set_access(&self, range: (u64, usize), grants: &[(Accessor, Permission)]) -> Outcome {
        self.session.virtual_memory().set_access(range, grants).map_err(refusal)
    }

    /// What `hsa_amd_agents_allow_access` means for an address that is no allocation's.
    pub fn allow_virtual(&self, address: u64, agents: &[Handle]) -> Outcome {
        let range = self.session.virtual_memory().mapped_from(address);
        let grants = agents.iter().map(|&agent| Ok((self.user(agent)?, Permission::ReadWrite)));
        self.set_access(
            range.ok_or(Status::INVALID_ALLOCATION)?,
            &grants.collect::<Outcome<Vec<_>>>()?,
        )
    }
}
