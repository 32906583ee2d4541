//! The one table of allocations. It also owns those that C clients hold by address.

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard, Weak};

use hsa_loader::CodeObject;

use super::blocks::{Blocks, Remains};
use super::history::History;
use super::ipc::Offer;
use super::spares::Spares;
use super::{Allocation, BufferObject, GRANULE, Location, Memory, Pool, Purpose};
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
    /// What lets other processes attach to it.
    pub offer: Option<Arc<Offer>>,
    /// The client's word for where imported memory came from, or 0.
    pub origin: u8,
}

impl Notes {
    /// Returns what they held, if there is anything to drop.
    #[inline]
    pub(super) fn clear(&mut self) -> Option<Box<Self>> {
        let Self { owner, user_data, on_free, code, offer, origin } = self;
        (*owner, *user_data, *origin) = (0, 0, 0);
        let is_bare = on_free.is_empty() && code.ptr_eq(&Weak::new()) && offer.is_none();
        (!is_bare).then(|| Box::new(std::mem::take(self)))
    }
}

/// A client's wish to hear when the allocation that holds `address` is freed.
#[derive(Clone, Copy)]
pub struct FreeNotice {
    pub address: u64,
    pub callback: extern "C" fn(u64, u64),
    pub data: u64,
}

/// Whether other processes or devices reach an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Private,
    /// It lies in the dmabuf of another allocation, and is cleared when it is freed.
    Neighbour,
    /// Others may go on using it after it is freed, so its place is neither cleared nor used again.
    Shared,
}

/// What the table knows of a live allocation.
pub struct Entry {
    pub record: Record,
    pub object: Arc<BufferObject>,
    pub notes: Notes,
    /// Whether its buffer, which it has to itself, may serve a later allocation.
    pub(super) reusable: bool,
    /// Whether that buffer has served an earlier one, and has not been cleared for an export.
    pub(super) is_reused: bool,
    pub(super) sharing: Sharing,
    /// Whether the table owns it, and no [`Allocation`].
    pub(super) adopted: bool,
}

impl Entry {
    #[inline]
    pub(super) fn new(record: Record, object: Arc<BufferObject>) -> Self {
        let (notes, sharing) = (Notes::default(), Sharing::Private);
        Self { record, object, notes, reusable: false, is_reused: false, sharing, adopted: false }
    }
}

/// What the allocator's lock guards.
#[derive(Default)]
pub(super) struct State {
    pub blocks: Blocks,
    /// The allocations that are not pieces of blocks.
    pub wholes: BTreeMap<u64, Entry>,
    pub spares: Spares,
    pub history: History,
}

impl State {
    pub fn add_whole(&mut self, entry: Entry) -> &mut Entry {
        self.wholes.entry(entry.record.address).insert_entry(entry).into_mut()
    }

    /// The allocation that holds `address`.
    #[inline(always)]
    pub fn get(&mut self, address: u64) -> Option<&mut Entry> {
        let entry = match self.blocks.get(address) {
            Some(piece) => piece,
            None => last_before(&mut self.wholes, address)?,
        };
        entry.record.covers(address, 1).then_some(entry)
    }

    /// Spares the next export of the buffer that holds `address` the clearing.
    pub fn note_cleared(&mut self, address: u64) {
        self.blocks.note_cleared(address);
        if let Some(entry) = self.get(address) {
            entry.is_reused = false;
        }
    }

    #[inline(always)]
    fn remove_piece(
        &mut self,
        address: u64,
        agree: impl FnOnce(&Entry) -> bool,
    ) -> Option<Remains> {
        // There are no pieces while allocations are debugged, so the history stays short.
        let note = |entry: &Entry| self.history.add(entry.record, true, false);
        self.blocks.remove(address, |entry| agree(entry).then_some(entry).map(note).is_some())
    }

    /// The allocation that a client was given this address for.
    fn adopted(&mut self, address: u64) -> Option<&mut Entry> {
        self.get(address).filter(|entry| entry.adopted && entry.record.address == address)
    }
}

#[inline(never)]
fn last_before(wholes: &mut BTreeMap<u64, Entry>, address: u64) -> Option<&mut Entry> {
    Some(wholes.range_mut(..=address).next_back()?.1)
}

/// A live allocation's place and buffer.
pub struct Found {
    pub record: Record,
    pub object: Arc<BufferObject>,
}

/// The table, locked.
pub struct Table<'a>(MutexGuard<'a, State>);

impl Table<'_> {
    /// The allocation that holds `address`.
    #[inline(always)]
    pub fn entry(&mut self, address: u64) -> Option<&mut Entry> {
        self.0.get(address)
    }
}

impl Memory {
    #[inline(always)]
    pub fn table(&self) -> Table<'_> {
        Table(lock(&self.state))
    }

    /// Calls `visit` with the allocation that holds `address`. The table is locked meanwhile.
    #[inline(always)]
    pub fn with_entry<T>(&self, address: u64, visit: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.table().entry(address).map(visit)
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Found> {
        self.with_entry(address, |it| Found { record: it.record, object: it.object.clone() })
    }

    /// Takes back the allocation that [`Self::allocate_for_client`] gave this address for.
    fn take(self: &Arc<Self>, address: u64) -> Option<(Allocation, Notes)> {
        let mut state = lock(&self.state);
        let entry = state.adopted(address)?;
        entry.adopted = false;
        let (object, record) = (entry.object.clone(), entry.record);
        let allocation = Allocation { memory: self.clone(), object, record };
        Some((allocation, std::mem::take(&mut entry.notes)))
    }

    /// Frees a client's allocation, after telling those who asked. Returns whether there was one.
    #[inline(always)]
    pub fn free(self: &Arc<Self>, address: u64) -> bool {
        tracing::trace!("freeing {address:#x}");
        let mut state = lock(&self.state);
        let is_plain = |entry: &Entry| {
            entry.adopted && entry.notes.on_free.is_empty() && entry.sharing != Sharing::Neighbour
        };
        let Some(remains) = state.remove_piece(address, is_plain) else {
            return self.free_other(state, address);
        };
        drop(state);
        // Most pieces leave nothing, and dropping nothing still costs two calls.
        if let (None, None) = remains {
            std::mem::forget(remains);
        }
        true
    }

    #[inline(never)]
    fn free_other(self: &Arc<Self>, mut state: MutexGuard<'_, State>, address: u64) -> bool {
        let Some(entry) = state.adopted(address) else { return false };
        if entry.notes.on_free.is_empty() {
            self.remove(state, address);
            return true;
        }
        drop(state);
        let Some((_allocation, notes)) = self.take(address) else { return false };
        notes.on_free.iter().for_each(|notice| (notice.callback)(notice.address, notice.data));
        true
    }

    /// Enters a buffer that the caller made, or a part of it, in the table. It is never reused.
    pub fn enter(self: &Arc<Self>, object: Arc<BufferObject>, record: Record) -> Allocation {
        lock(&self.state).add_whole(Entry::new(record, object.clone()));
        Allocation { memory: self.clone(), object, record }
    }

    /// Takes an allocation out of the table. Buffers go back to the driver after the lock is gone.
    pub(super) fn remove(&self, mut state: MutexGuard<'_, State>, address: u64) {
        let mut neighbour = None;
        let note = |entry: &Entry| {
            let is_neighbour = entry.sharing == Sharing::Neighbour;
            neighbour = is_neighbour.then(|| (entry.record, entry.object.clone()));
            true
        };
        if let Some(_remains) = state.remove_piece(address, note) {
            drop(state);
            // Its block is sealed, so nothing takes its place meanwhile.
            return neighbour.iter().for_each(|(record, it)| self.clear_neighbour(*record, it));
        }
        let Some(entry) = state.wholes.remove(&address) else { return };
        let pool = entry.record.pool;
        state.history.add(entry.record, false, self.retire_addresses);
        let _displaced = (entry.reusable && !self.is_open_to_peers(&entry))
            .then(|| state.spares.keep(Purpose::Allocation(pool), entry.object.clone()));
        drop(state);
    }

    /// Reusing such a buffer would give a peer an allocation that nobody allowed it.
    fn is_open_to_peers(&self, entry: &Entry) -> bool {
        let mut gpus = self.process.gpus.iter();
        gpus.any(|gpu| {
            entry.record.pool.location != Location::Gpu(gpu.index) && entry.object.is_mapped_on(gpu)
        })
    }
}

impl Allocation {
    /// Lets a report of a fault name the kernels in it.
    pub fn note_code(&self, object: &Arc<CodeObject<'static>>) {
        let (target, bytes) = (object.target(), self.bytes());
        tracing::debug!(%target, bytes, "loaded a code object at {:#x}", self.address());
        self.memory.with_entry(self.address(), |it| it.notes.code = Arc::downgrade(object));
    }
}
