//! From the address of a kernel's descriptor to its name. Any thread may call anything here.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hsa_core::sync::Mutex;

use crate::code::LoadedObject;

/// The offset and the symbol's index of each of an object's kernels, sorted.
type Index = Arc<[(u64, u32)]>;

/// By the handle of the loaded object.
#[derive(Default)]
pub(super) struct KernelNames(Mutex<HashMap<u64, (Weak<LoadedObject>, Index)>>);

impl KernelNames {
    /// An object is indexed when it is loaded, so that no launch pays for its size.
    pub fn index(&self, loaded: &Arc<LoadedObject>) -> Index {
        if let Some((_, index)) = self.0.lock().get(&loaded.handle.0) {
            return index.clone();
        }
        let symbols = &loaded.code.symbols;
        let kernels = symbols.data_indices().iter().filter(|&&it| symbols.descriptor(it).is_some());
        let mut index: Vec<_> =
            kernels.filter_map(|&it| Some((symbols.data_offset(it)?, it))).collect();
        index.sort_unstable();
        let (index, mut indices) = (Index::from(index), self.0.lock());
        // Unloaded objects go when the table would otherwise grow, which keeps the cost linear.
        if indices.len() == indices.capacity() {
            indices.retain(|_, (loaded, _)| loaded.strong_count() > 0);
            let room = indices.len();
            indices.reserve(room);
        }
        indices.insert(loaded.handle.0, (Arc::downgrade(loaded), index.clone()));
        index
    }

    pub fn find<'a>(&self, loaded: &'a Arc<LoadedObject>, descriptor: u64) -> Option<&'a str> {
        let (index, offset) = (self.index(loaded), descriptor - loaded.address());
        let first = index.partition_point(|&(other, _)| other < offset);
        let &(_, symbol) = index.get(first).filter(|&&(found, _)| found == offset)?;
        let name = loaded.code.symbols.symbol_at(symbol)?.name;
        Some(name.strip_suffix(".kd").unwrap_or(name))
    }
}
