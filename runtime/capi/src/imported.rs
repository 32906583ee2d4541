//! Memory that came from another process or a graphics driver, which clients hold by address.

use std::collections::BTreeMap;

use hsa_core::Session;
use hsa_core::memory::Allocation;
use hsa_core::sync::Mutex;

use crate::notes::{ClientNotes, Origin};

#[derive(Default)]
pub struct ImportedMemory(Mutex<BTreeMap<u64, Imported>>);

struct Imported {
    origin: Origin,
    _allocation: Allocation,
    /// The client has been given its address.
    _metadata: Box<[u64]>,
}

impl ImportedMemory {
    pub fn holds(&self, address: u64) -> bool {
        self.0.lock().contains_key(&address)
    }

    pub fn keep(
        &self,
        session: &Session,
        allocation: Allocation,
        origin: Origin,
        metadata: Box<[u64]>,
    ) -> u64 {
        let address = allocation.address();
        session
            .memory()
            .with_note(address, |_, note| ClientNotes::change(note, |it| it.origin = origin));
        let imported = Imported { origin, _allocation: allocation, _metadata: metadata };
        self.0.lock().insert(address, imported);
        address
    }

    /// Returns whether there was such an import.
    pub fn end(&self, session: &Session, address: u64, origin: Origin) -> bool {
        let is_meant = |_: &u64, it: &mut Imported| it.origin == origin;
        let ended = self.0.lock().extract_if(address..=address, is_meant).next();
        let Some(_imported) = ended else { return false };
        session
            .memory()
            .with_note(address, |_, note| ClientNotes::take(note))
            .inspect(ClientNotes::announce_free);
        true
    }
}
