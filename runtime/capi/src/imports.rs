//! Memory that came from another process or a graphics driver, which clients hold by address.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hsa::raw::memory::Allocation;
use hsa::raw::process::Gpu;
use hsa::raw::sync::lock;

use crate::handle::Handle;
use crate::library::Library;
use crate::status::Outcome;

/// Values of `hsa_amd_pointer_type_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Graphics = 3,
    Process = 4,
}

#[derive(Default)]
pub struct Imports(Mutex<BTreeMap<u64, Imported>>);

struct Imported {
    origin: Origin,
    _allocation: Allocation,
    /// The client has been given its address.
    _metadata: Box<[u64]>,
}

impl Imports {
    pub fn holds(&self, address: u64) -> bool {
        lock(&self.0).contains_key(&address)
    }
}

impl Library {
    /// The GPUs in a list of agents.
    pub fn gpus_among(&self, agents: &[Handle]) -> Outcome<Vec<&Gpu>> {
        Ok(self.agents.list(agents)?.iter().filter_map(|it| it.gpu(&self.core).ok()).collect())
    }

    pub fn keep_import(&self, allocation: Allocation, origin: Origin, metadata: Box<[u64]>) -> u64 {
        let address = allocation.address();
        self.core.memory().with_entry(address, |entry| entry.notes.origin = origin as u8);
        let imported = Imported { origin, _allocation: allocation, _metadata: metadata };
        lock(&self.imports.0).insert(address, imported);
        address
    }

    /// Returns whether there was such an import.
    pub fn end_import(&self, address: u64, origin: Origin) -> bool {
        let is_meant = |_: &u64, it: &mut Imported| it.origin == origin;
        let ended = lock(&self.imports.0).extract_if(address..=address, is_meant).next();
        let Some(_imported) = ended else { return false };
        let notes = self.core.memory().with_entry(address, |it| std::mem::take(&mut it.notes));
        for notice in notes.iter().flat_map(|notes| &notes.on_free) {
            (notice.callback)(notice.address, notice.data);
        }
        true
    }
}
