//! The one table of allocations. It also owns those that C clients hold by address.

use std::sync::{Arc, Weak};

use hsa_loader::CodeObject;

use super::{Allocation, BufferObject, GRANULE, Memory, Pool};
use crate::raw::sync::lock;

/// Where a live allocation is.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub address: u64,
    pub bytes: usize,
    pub pool: Pool,
}

impl Record {
    /// Whether a range lies in it, or in the rest of its last granule, which nothing else has.
    pub fn covers(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset.saturating_add(bytes) <= self.bytes.next_multiple_of(GRANULE) as u64
    }
}

/// What a client has attached to an allocation.
#[derive(Default)]
pub struct Notes {
    /// The client's name for the allocation's owner, or 0.
    pub owner: u64,
    pub user_data: u64,
    pub on_free: Vec<FreeNotice>,
    /// The code object whose image it holds.
    pub code: Weak<CodeObject<'static>>,
}

/// A client's wish to hear when the allocation that holds `address` is freed.
#[derive(Clone, Copy)]
pub struct FreeNotice {
    pub address: u64,
    pub callback: extern "C" fn(u64, u64),
    pub data: u64,
}

/// What the table knows of a live allocation.
pub struct Entry {
    pub record: Record,
    pub object: Arc<BufferObject>,
    pub notes: Notes,
    pub(super) is_piece: bool,
    /// Whether the table owns it, and no [`Allocation`].
    pub(super) adopted: bool,
}

/// A live allocation's place and buffer.
pub struct Found {
    pub record: Record,
    pub object: Arc<BufferObject>,
}

impl Memory {
    /// Calls `visit` with the allocation that holds `address`. The table is locked meanwhile.
    pub fn with_entry<T>(&self, address: u64, visit: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let mut state = lock(&self.state);
        let (_, entry) = state.table.range_mut(..=address).next_back()?;
        entry.record.covers(address, 1).then(|| visit(entry))
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Found> {
        self.with_entry(address, |it| Found { record: it.record, object: it.object.clone() })
    }

    /// Takes back the allocation that [`Allocation::into_address`] gave this address for.
    pub fn take(self: &Arc<Self>, address: u64) -> Option<(Allocation, Notes)> {
        let mut state = lock(&self.state);
        let entry = state.table.get_mut(&address).filter(|entry| entry.adopted)?;
        entry.adopted = false;
        let (object, record) = (entry.object.clone(), entry.record);
        let allocation = Allocation { memory: self.clone(), object, record, adopted: false };
        Some((allocation, std::mem::take(&mut entry.notes)))
    }
}

impl Allocation {
    /// Lets a report of a fault name the kernels in it.
    pub fn note_code(&self, object: &Arc<CodeObject<'static>>) {
        let (target, bytes) = (object.target(), self.bytes());
        tracing::debug!(%target, bytes, "loaded a code object at {:#x}", self.address());
        self.memory.with_entry(self.address(), |it| it.notes.code = Arc::downgrade(object));
    }

    /// Leaves it to the table, which keeps it until [`Memory::take`] or the runtime's end.
    pub fn into_address(mut self, owner: u64) -> u64 {
        self.adopted = true;
        self.memory.with_entry(self.address(), |it| (it.adopted, it.notes.owner) = (true, owner));
        self.address()
    }
}
