//! Memory that came from another process or a graphics driver, which clients hold by address.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hsa_core::driver::Adapter;
use hsa_core::memory::Allocation;
use hsa_core::sync::lock;

use crate::handle::Handle;
use crate::library::Library;
use crate::notes::{ClientNotes, Origin};
use crate::status::Outcome;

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
    pub fn gpus_among(&self, agents: &[Handle]) -> Outcome<Vec<&Adapter>> {
        Ok(self
            .agents
            .list(agents)?
            .iter()
            .filter_map(|it| it.gpu(&self.session).ok().map(|gpu| &**gpu))
            .collect())
    }

    pub fn keep_import(&self, allocation: Allocation, origin: Origin, metadata: Box<[u64]>) -> u64 {
        let address = allocation.address();
        self.session
            .memory()
            .with_note(address, |_, note| ClientNotes::change(note, |it| it.origin = origin));
        let imported = Imported { origin, _allocation: allocation, _metadata: metadata };
        lock(&self.imports.0).insert(address, imported);
        address
    }

    /// Returns whether there was such an import.
    pub fn end_import(&self, address: u64, origin: Origin) -> bool {
        let is_meant = |_: &u64, it: &mut Imported| it.origin == origin;
        let ended = lock(&self.imports.0).extract_if(address..=address, is_meant).next();
        let Some(_imported) = ended else { return false };
        self.session
            .memory()
            .with_note(address, |_, note| ClientNotes::take(note))
            .inspect(ClientNotes::announce_free);
        true
    }
}
