//! The loaded objects of all executables, by handle and by address.

use std::collections::BTreeMap;
use std::sync::Arc;

use hsa_core::sync::Mutex;

use super::loaded::LoadedObject;
use crate::handle::{Kind, Registry};
use crate::status::{Outcome, Status};

pub struct LoadedObjects {
    pub by_handle: Registry<LoadedObject>,
    by_address: Mutex<BTreeMap<u64, Arc<LoadedObject>>>,
}

impl LoadedObjects {
    pub(super) fn new() -> Self {
        let by_handle = Registry::new(Kind::LoadedObject, Status::INVALID_CODE_OBJECT);
        Self { by_handle, by_address: Mutex::default() }
    }

    pub(super) fn insert(&self, loaded: &Arc<LoadedObject>) {
        self.by_handle.insert(loaded.handle, loaded.clone());
        self.by_address.lock().insert(loaded.address(), loaded.clone());
    }

    pub(super) fn remove(&self, loaded: &LoadedObject) -> Outcome {
        self.by_address.lock().remove(&loaded.address());
        self.by_handle.remove(loaded.handle).map(drop)
    }

    /// The one whose image holds an address.
    pub(super) fn at(&self, address: u64) -> Option<Arc<LoadedObject>> {
        let by_address = self.by_address.lock();
        let (start, loaded) = by_address.range(..=address).next_back()?;
        (address - start < loaded.code.symbols.image_size()).then(|| loaded.clone())
    }
}
