//! The allocator.
//!
//! Any thread may call anything here. A table's lock is never held across a driver call.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use hsa_loader::ImageSymbols;
use kfd_sys::Notice;

use super::arenas::{Arena, Arenas, LockedTable, Lookup};
use super::entry::{ClientNote, Found, Placement, TableEntry};
use super::object::BufferObject;
use super::pool::{Location, Pool, Usage};
use super::reclaimable::{Reclaimable, Reclaimables, again_if_short};
use super::sizes::{self, GRANULE, LARGEST_PIECE};
use super::spares::Purpose;
use super::zeroing::Zeroing;
use crate::driver::{Adapter, Connection, ForkMark, Region, page_size};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::GpuIndex;

/// How allocations are laid out. The stricter it is, the more stray accesses fault.
pub struct Policy {
    /// Whether small allocations share driver buffers.
    pub suballocate: bool,
    /// Whether a freed address is never used again.
    pub retire_addresses: bool,
    /// Addresses that stay unmapped on each side of a driver buffer.
    pub guard_bytes: usize,
    /// Whether freed VRAM is [stale](super::stale) until it is zeroed.
    pub zero_freed_vram: bool,
}

/// What became of an address that was to be freed.
pub enum Freed {
    Done,
    Unknown,
    /// It has this note of the client's, and is freed when the allocation is dropped.
    Noted(Box<(Box<dyn Any + Send>, Allocation)>),
}

/// The allocator of one session.
pub struct Memory {
    pub(super) connection: Arc<Connection>,
    mark: ForkMark,
    suballocate: bool,
    retire_addresses: bool,
    guard_bytes: usize,
    pub(super) zero_freed_vram: bool,
    /// The GPUs that reach host memory.
    pub(super) host_users: Vec<GpuIndex>,
    pub(super) zeroing: Zeroing,
    reclaimables: Reclaimables,
    pub(super) arenas: Arenas,
}

/// Memory from a pool, with unspecified contents. Its owner keeps it while a GPU uses it.
pub struct Allocation {
    memory: Arc<Memory>,
    object: Arc<BufferObject>,
    placement: Placement,
    is_reused: bool,
}

impl Memory {
    pub(crate) fn new(
        connection: Arc<Connection>,
        policy: Policy,
        host_users: Vec<GpuIndex>,
    ) -> Arc<Self> {
        let Policy { suballocate, retire_addresses, guard_bytes, zero_freed_vram } = policy;
        Arc::new(Self {
            mark: connection.kfd.fork_mark(),
            zeroing: Zeroing::default(),
            connection,
            suballocate,
            retire_addresses,
            guard_bytes,
            zero_freed_vram,
            host_users,
            reclaimables: Reclaimables::default(),
            arenas: Arenas::default(),
        })
    }

    pub(super) fn host_users(&self) -> impl Iterator<Item = &Adapter> {
        self.host_users.iter().map(|&index| &self.connection.gpus[index])
    }

    /// Allocates at least one byte, aligned to [`GRANULE`].
    pub fn allocate(self: &Arc<Self>, pool: Pool, bytes: usize) -> Result<Allocation> {
        self.allocate_aligned(pool, bytes, GRANULE)
    }

    /// `alignment` is a power of two.
    pub fn allocate_aligned(
        self: &Arc<Self>,
        pool: Pool,
        bytes: usize,
        alignment: usize,
    ) -> Result<Allocation> {
        let allocation = self.add(pool, bytes, alignment, |entry| self.owner_of(entry))?;
        tracing::trace!(bytes, ?pool, "allocated {:#x}", allocation.address());
        Ok(allocation)
    }

    fn owner_of(self: &Arc<Self>, entry: &TableEntry) -> Allocation {
        let TableEntry { placement, is_reused, .. } = *entry;
        Allocation { memory: self.clone(), object: entry.object.clone(), placement, is_reused }
    }

    /// As [`Self::allocate`], for memory that the table keeps until [`Self::free`] or the session's
    /// end. Host memory is zeroed.
    #[inline(always)]
    pub fn allocate_by_address(&self, pool: Pool, bytes: usize) -> Result<u64> {
        let (address, is_reused) = self.add(pool, bytes, GRANULE, |entry| {
            entry.held_by_address = true;
            (entry.placement.address, entry.is_reused)
        })?;
        tracing::trace!(bytes, ?pool, "allocated {address:#x}");
        // SAFETY: nobody else has been given its address.
        unsafe { clear_if_host(Placement { address, bytes, pool }, is_reused) };
        Ok(address)
    }

    /// Enters a new allocation in a table, and calls `visit` with it under the lock.
    #[inline(always)]
    fn add<T>(
        &self,
        pool: Pool,
        bytes: usize,
        alignment: usize,
        visit: impl Fn(&mut TableEntry) -> T,
    ) -> Result<T> {
        self.mark.check_owner()?;
        let is_ordinary = self.suballocate && !pool.usage.contiguous && alignment <= GRANULE;
        let (arena, mut table) = self.arenas.lock_own();
        if is_ordinary
            && bytes <= LARGEST_PIECE
            && let Some(entry) = table.blocks.cut(pool, bytes)
        {
            return Ok(visit(entry));
        }
        let is_ordinary = is_ordinary && !table.blocks.is_set_apart(pool, bytes);
        drop(table);
        let added = match is_ordinary && bytes <= LARGEST_PIECE {
            true => self.add_in_another_block(arena, pool, bytes, visit),
            false => self.add_whole(arena, pool, bytes, alignment, is_ordinary, visit),
        };
        added.map_err(|error| self.explain(error, pool, bytes))
    }

    #[inline(never)]
    fn add_in_another_block<T>(
        &self,
        arena: &Arena,
        pool: Pool,
        bytes: usize,
        visit: impl Fn(&mut TableEntry) -> T,
    ) -> Result<T> {
        let cut = |arena: &Arena| {
            let blocks = &mut arena.table.lock().blocks;
            let grown = blocks.next_block_bytes(pool, bytes);
            (blocks.cut(pool, bytes).map(&visit))
                .or_else(|| blocks.cut_from(pool, grown, bytes).map(&visit))
        };
        if let Some(added) = self.cut_after_zeroing(arena, (pool, bytes), false, &visit) {
            return Ok(added);
        }
        // Threads that find no room at the same time share one block. With one each, they could
        // use up the memory while nearly all of it is free.
        let adding = arena.adding_block.lock();
        if let Some(added) = cut(arena) {
            return Ok(added);
        }
        let block_bytes = arena.table.lock().blocks.next_block_bytes(pool, bytes);
        let added = match self.new_object(pool, block_bytes, block_bytes) {
            Ok(block) => {
                self.arenas.list(&block, arena);
                let blocks = &mut arena.table.lock().blocks;
                blocks.add(pool, block_bytes, block, self.zeroes_for(pool).is_some());
                blocks.cut_from(pool, block_bytes, bytes).map(&visit)
            }
            Err(error) if error.kind() == ErrorKind::OutOfMemory => None,
            Err(error) => return Err(error),
        };
        drop(adding);
        let from_stale = |arena| self.cut_after_zeroing(arena, (pool, bytes), true, &visit);
        let added = added.or_else(|| self.arenas.used().find_map(cut));
        let added = added.or_else(|| self.arenas.used().find_map(from_stale));
        // There may still be room for less than a block.
        added.map_or_else(|| self.add_whole(arena, pool, bytes, GRANULE, false, visit), Ok)
    }

    /// Gives an allocation a buffer of its own.
    #[inline(never)]
    fn add_whole<T>(
        &self,
        arena: &Arena,
        pool: Pool,
        bytes: usize,
        alignment: usize,
        is_ordinary: bool,
        visit: impl Fn(&mut TableEntry) -> T,
    ) -> Result<T> {
        let least = bytes.max(1);
        let best = match self.suballocate && !pool.usage.contiguous {
            true => sizes::whole_bytes(pool.location, least),
            false => least,
        };
        let reusable = is_ordinary && bytes <= sizes::largest_spare(pool.location);
        let enter = |mut table: LockedTable<'_>, object: Arc<BufferObject>, is_reused| {
            let placement = Placement { address: object.address(), bytes, pool };
            let entry = TableEntry { reusable, is_reused, ..TableEntry::new(placement, object) };
            visit(table.add_whole(entry))
        };
        if reusable && let Some(spare) = self.take_spare(arena, pool, best) {
            return Ok(enter(arena.table.lock(), spare, true));
        }
        let create = |bytes| self.new_object(pool, bytes, alignment);
        let create = || match create(best) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && best != least => create(least),
            created => created,
        };
        let releases = self.arenas.releases();
        let object = again_if_short(
            || self.reclaiming(pool.location, create),
            || {
                self.await_zeroes(pool);
                self.arenas.releases() != releases
            },
        )?;
        self.arenas.list(&object, arena);
        self.notify(Notice::Allocated { address: object.address(), bytes: bytes as u64 });
        Ok(enter(arena.table.lock(), Arc::new(object), false))
    }

    pub(super) fn new_object(
        &self,
        pool: Pool,
        bytes: usize,
        alignment: usize,
    ) -> Result<BufferObject> {
        let reserve = |alignment| {
            let (zone, guard) = (pool.usage.zone(), self.guard_bytes);
            let mut region = Region::reserve_in(zone, &self.connection, bytes, alignment, guard)?;
            if self.retire_addresses {
                region.retire_when_dropped();
            }
            Ok(region)
        };
        match pool.location {
            Location::Host => {
                BufferObject::host(reserve(alignment)?, pool.usage, true)?.mapped(self.host_users())
            }
            Location::Gpu(index) => {
                let gpu = &self.connection.gpus[index];
                let fragment = sizes::fragment_alignment(bytes, gpu.chip.family.largest_fragment);
                let reserve = || reserve(alignment.max(fragment));
                let create =
                    || BufferObject::local(reserve, gpu, pool.usage, gpu.node.has_large_bar());
                // A program that shares nothing pays nothing.
                let may_be_shared = self.connection.shares_memory.load(Relaxed);
                if may_be_shared { BufferObject::exportable(create) } else { create() }?
                    .mapped([gpu])
            }
        }
    }

    #[cold]
    pub(super) fn explain(&self, error: Error, pool: Pool, bytes: usize) -> Error {
        match pool.location {
            Location::Host => {
                error.context(format_args!("cannot allocate {bytes} bytes of host memory"))
            }
            Location::Gpu(index) => {
                let gpu = &self.connection.gpus[index];
                let total = gpu.total_memory(&self.connection) >> 20;
                error.context(format_args!(
                    "cannot allocate {bytes} bytes on {gpu}, which has {total} MiB"
                ))
            }
        }
    }

    #[inline(always)]
    pub(crate) fn lookup(&self) -> Lookup<'_> {
        self.arenas.lookup()
    }

    /// Whether a new allocation may lie where an earlier one did.
    pub(crate) fn has_freed_any(&self) -> bool {
        self.arenas.used().any(|arena| arena.table.lock().has_freed_any())
    }

    /// The live allocations near an address, and then the freed ones, each with whether it is freed.
    pub(crate) fn around(&self, address: u64) -> Vec<(Placement, bool)> {
        let of_each = self.arenas.used().flat_map(|arena| arena.table.lock().around(address));
        let mut all: Vec<_> = of_each.collect();
        all.sort_by_key(|&(_, is_freed)| is_freed);
        all
    }

    /// Frees an allocation that [`Self::allocate_by_address`] made, unless it has a client's note.
    ///
    /// # Safety
    ///
    /// If such an allocation starts at `address`, it is the caller's, and nothing uses it any more.
    #[inline(always)]
    pub unsafe fn free(self: &Arc<Self>, address: u64) -> Freed {
        tracing::trace!("freeing {address:#x}");
        let Some(mut table) = self.arenas.table_at(address) else { return Freed::Unknown };
        let is_plain = |entry: &TableEntry| entry.held_by_address && entry.notes.client.is_none();
        let Some(remains) = table.remove_piece(address, is_plain) else {
            return self.free_other(table, address);
        };
        drop(table);
        // Most pieces leave nothing, and dropping nothing still costs two calls.
        match remains {
            (None, None, None) => std::mem::forget(remains),
            _ => self.dispose_of(remains),
        }
        Freed::Done
    }

    #[inline(never)]
    fn free_other(self: &Arc<Self>, mut table: LockedTable<'_>, address: u64) -> Freed {
        let Some(entry) = table.held_by_address(address) else { return Freed::Unknown };
        let Some(note) = entry.notes.client.take() else {
            self.remove(table, address);
            return Freed::Done;
        };
        entry.held_by_address = false;
        Freed::Noted(Box::new((note, self.owner_of(entry))))
    }

    /// Calls `visit` with the allocation that holds `address`. The table is locked meanwhile.
    #[inline(always)]
    pub(crate) fn with_entry<T>(
        &self,
        address: u64,
        visit: impl FnOnce(&mut TableEntry) -> T,
    ) -> Option<T> {
        self.arenas.table_at(address)?.get(address).map(visit)
    }

    /// Calls `visit` with the place and the note of the allocation that holds `address`. The table
    /// is locked meanwhile.
    #[inline(always)]
    pub fn with_note<T>(
        &self,
        address: u64,
        visit: impl FnOnce(Placement, &mut ClientNote) -> T,
    ) -> Option<T> {
        self.with_entry(address, |entry| visit(entry.placement, &mut entry.notes.client))
    }

    /// The allocation that holds `address`.
    pub fn find(&self, address: u64) -> Option<Found> {
        self.with_entry(address, |it| Found { placement: it.placement, object: it.object.clone() })
    }

    /// Enters a buffer that the caller made, or a part of it, in the table. It is never reused.
    pub(super) fn enter(
        self: &Arc<Self>,
        object: Arc<BufferObject>,
        placement: Placement,
    ) -> Allocation {
        let (arena, mut table) = self.arenas.lock_own();
        self.arenas.list(&object, arena);
        self.owner_of(table.add_whole(TableEntry::new(placement, object)))
    }

    /// Takes an allocation out of the table. Buffers go back to the driver after the lock is gone.
    fn remove(&self, mut table: LockedTable<'_>, address: u64) {
        if let Some(remains) = table.remove_piece(address, |_| true) {
            drop(table);
            return self.dispose_of(remains);
        }
        let Some(entry) = table.wholes.remove(&address) else { return };
        let pool = entry.placement.pool;
        table.history.add(entry.placement, false, self.retire_addresses);
        let _displaced = (entry.reusable && !self.is_seen_by_others(&entry))
            .then(|| table.spares.keep(Purpose::Allocation(pool), entry.object.clone()));
        drop(table);
        self.notify(Notice::Freed { address });
    }

    /// Tells a checker of kernels, which relies on addresses that are never used again.
    pub(crate) fn notify(&self, notice: Notice<'_>) {
        if self.retire_addresses {
            self.connection.kfd.driver().notify(notice);
        }
    }

    /// Reusing such a buffer would show a later allocation to a forked child, or to a peer that
    /// nobody allowed it.
    fn is_seen_by_others(&self, entry: &TableEntry) -> bool {
        match entry.placement.pool.location {
            Location::Host => entry.object.is_read_by_child(),
            Location::Gpu(owner) => (self.connection.gpus.iter())
                .any(|gpu| gpu.index != owner && entry.object.is_mapped_on(gpu)),
        }
    }

    /// A buffer that [`Self::keep_spare`] was given, with its old contents, or else a new one.
    pub(crate) fn spare_or(
        &self,
        purpose: Purpose,
        bytes: usize,
        create: impl Fn() -> Result<BufferObject>,
    ) -> Result<BufferObject> {
        let spare = self.arenas.first().table.lock().spares.take(purpose, bytes);
        spare
            .and_then(Arc::into_inner)
            .map_or_else(|| self.reclaiming(purpose.location(), create), Ok)
    }

    /// Takes a buffer that no GPU uses any more.
    pub(crate) fn keep_spare(&self, purpose: Purpose, object: BufferObject) {
        if !self.retire_addresses {
            let _displaced =
                self.arenas.first().table.lock().spares.keep(purpose, Arc::new(object));
        }
    }

    /// Runs `allocate`, and again without the spare blocks and buffers if memory ran out.
    pub(crate) fn without_spares<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let releases = self.arenas.releases();
        again_if_short(allocate, || {
            self.zeroing.collect(&self.arenas);
            self.arenas.release_spares() != releases
        })
    }

    /// As [`Self::without_spares`], and once more without what other modules keep at `location`.
    pub(crate) fn reclaiming<T>(
        &self,
        location: Location,
        allocate: impl Fn() -> Result<T>,
    ) -> Result<T> {
        again_if_short(|| self.without_spares(&allocate), || self.reclaimables.reclaim(location))
    }

    pub fn add_reclaimable(&self, holder: Weak<dyn Reclaimable>) {
        self.reclaimables.add(holder);
    }

    /// What to add to the driver's figure of free memory, if that is asked for next. The driver
    /// rounds it to whole blocks, so spare buffers of other sizes are released instead.
    pub(crate) fn spare_bytes(&self, location: Location) -> u64 {
        self.zeroing.collect(&self.arenas);
        self.arenas.release_all_but_blocks(location) + self.reclaimables.idle_bytes(location)
    }

    /// VRAM with a buffer that has held nothing else, and never will.
    pub fn allocate_shareable(
        self: &Arc<Self>,
        gpu: &Adapter,
        usage: Usage,
        bytes: usize,
        alignment: usize,
    ) -> Result<Allocation> {
        let pool = Pool { location: Location::Gpu(gpu.index), usage };
        let bytes = bytes.max(1);
        let object = (self.reclaiming(pool.location, || self.new_object(pool, bytes, alignment)))
            .map_err(|error| self.explain(error, pool, bytes))?;
        let placement = Placement { address: object.address(), bytes, pool };
        Ok(self.enter(Arc::new(object), placement))
    }

    /// Gives the place of the allocation that holds `address` to no later one, since a GPU that has
    /// failed may still be using it.
    pub(crate) fn never_reuse(&self, address: u64) {
        self.with_entry(address, TableEntry::share);
    }

    /// Whether an import can leave out the pages around a piece of a block.
    pub(super) fn maps_pieces_alone(&self) -> bool {
        self.connection.interface.has_virtual_memory() && page_size() == GRANULE
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.connection
    }
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.placement.address
    }

    pub(crate) fn bytes(&self) -> usize {
        self.placement.bytes
    }

    pub fn pool(&self) -> Pool {
        self.placement.pool
    }

    /// Zeroes new host memory, unless it is fresh from the kernel.
    pub(crate) fn clear_if_host(&mut self) {
        // SAFETY: this owns the memory.
        unsafe { clear_if_host(self.placement, self.is_reused) };
    }

    /// The driver buffer that holds it, and perhaps others.
    pub fn object(&self) -> &Arc<BufferObject> {
        &self.object
    }

    /// Lets a report of a fault name the kernels in it.
    pub(crate) fn note_code(&self, symbols: &Arc<ImageSymbols>) {
        self.memory.with_entry(self.address(), |it| it.notes.code = Arc::downgrade(symbols));
    }
}

/// # Safety
///
/// The allocation is new, and the caller's alone.
#[inline]
unsafe fn clear_if_host(Placement { address, bytes, pool }: Placement, is_reused: bool) {
    if pool.location == Location::Host && is_reused {
        // SAFETY: nobody but the caller knows of the allocation, and host memory is mapped for the CPU.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.memory.connection.kfd.is_inherited() {
            tracing::trace!("freeing {:#x}", self.address());
            if let Some(table) = self.memory.arenas.table_at(self.address()) {
                self.memory.remove(table, self.address());
            }
        }
    }
}
