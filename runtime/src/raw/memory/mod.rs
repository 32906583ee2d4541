//! Memory for users: pools, the suballocator and the one table of allocations.
//!
//! Any thread may call anything here. The table's lock is never held across a driver call.

mod blocks;
mod dmabuf;
mod export;
mod handle;
mod heap;
mod history;
pub mod ipc;
mod locks;
mod numa;
mod object;
mod pin;
mod spares;
pub mod svm;
mod table;
pub mod vmem;

pub use dmabuf::{Dmabuf, Import};
pub use heap::{BLOCK, GRANULE};
pub use locks::Lock;
pub use object::{BufferObject, Coherence, Usage};
pub use pin::Pinned;
pub use spares::Purpose;
pub use table::{Entry, Found, FreeNotice, Notes, Record};

use std::sync::{Arc, Mutex, OnceLock};

use self::export::{Clear, Warnings};
use self::heap::LARGEST_PIECE;
use self::locks::Locks;
use self::spares::LARGEST_SPARE;
use self::table::State;
use self::vmem::Flushes;
use super::process::{ForkMark, Gpu, Process, Region};
use super::sync::lock;
use crate::{Error, ErrorKind, Result};

/// Whose memory it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    /// System memory, which the CPU and every GPU reach.
    Host,
    /// The VRAM of the GPU with this index. The CPU reaches it only through a large BAR.
    Gpu(usize),
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub location: Location,
    pub usage: Usage,
}

/// How allocations are laid out. The stricter it is, the more stray accesses fault.
pub struct Policy {
    /// Whether small allocations share driver buffers.
    pub suballocate: bool,
    /// Whether a freed address is never used again.
    pub retire_addresses: bool,
    /// Addresses that stay unmapped on each side of a driver buffer.
    pub guard_bytes: usize,
}

/// The allocator of one runtime.
pub struct Memory {
    process: Arc<Process>,
    mark: ForkMark,
    suballocate: bool,
    retire_addresses: bool,
    guard_bytes: usize,
    /// The GPUs that reach host memory.
    host_users: Vec<usize>,
    clear: OnceLock<Clear>,
    /// Held while a buffer is made ready for export, which waits for a GPU.
    exporting: Mutex<()>,
    warnings: Warnings,
    /// For the attachments that are parts of buffers.
    flushes: Arc<Mutex<Flushes>>,
    state: Mutex<State>,
    locks: Mutex<Locks>,
}

/// Memory from a pool, with unspecified contents. Its owner keeps it while a GPU uses it.
pub struct Allocation {
    memory: Arc<Memory>,
    object: Arc<BufferObject>,
    record: Record,
}

impl Memory {
    pub fn new(process: Arc<Process>, policy: Policy, host_users: Vec<usize>) -> Arc<Self> {
        let Policy { suballocate, retire_addresses, guard_bytes } = policy;
        let (state, locks) = Default::default();
        Arc::new(Self {
            mark: process.kfd.fork_mark(),
            process,
            suballocate,
            retire_addresses,
            guard_bytes,
            host_users,
            clear: OnceLock::new(),
            exporting: Mutex::default(),
            warnings: Warnings::default(),
            flushes: Arc::default(),
            state,
            locks,
        })
    }

    fn host_users(&self) -> impl Iterator<Item = &Gpu> {
        self.host_users.iter().map(|&index| &self.process.gpus[index])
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
        let (record, object) =
            self.place(pool, bytes, alignment, |entry| (entry.record, entry.object.clone()))?;
        tracing::trace!(bytes, ?pool, "allocated {:#x}", record.address);
        Ok(Allocation { memory: self.clone(), object, record })
    }

    /// As [`Self::allocate`], for memory that the table keeps until [`Self::free`] or the runtime's
    /// end. Host memory is zeroed.
    #[inline(always)]
    pub fn allocate_for_client(&self, pool: Pool, bytes: usize, owner: u64) -> Result<u64> {
        let address = self.place(pool, bytes, GRANULE, |entry| {
            (entry.adopted, entry.notes.owner) = (true, owner);
            entry.record.address
        })?;
        tracing::trace!(bytes, ?pool, "allocated {address:#x}");
        // SAFETY: nobody else has been given its address.
        unsafe { clear_if_host(Record { address, bytes, pool }) };
        Ok(address)
    }

    /// Enters a new allocation in the table, and calls `visit` with it under the lock.
    #[inline(always)]
    fn place<T>(
        &self,
        pool: Pool,
        bytes: usize,
        alignment: usize,
        visit: impl Fn(&mut Entry) -> T,
    ) -> Result<T> {
        self.mark.check_owner()?;
        let is_ordinary = self.suballocate && !pool.usage.contiguous && alignment <= GRANULE;
        if is_ordinary
            && bytes <= LARGEST_PIECE
            && let Some(entry) = lock(&self.state).blocks.cut(pool, bytes)
        {
            return Ok(visit(entry));
        }
        self.place_in_more_memory(pool, bytes, alignment, is_ordinary, visit)
            .map_err(|error| self.explain(error, pool, bytes))
    }

    #[inline(never)]
    fn place_in_more_memory<T>(
        &self,
        pool: Pool,
        bytes: usize,
        alignment: usize,
        is_ordinary: bool,
        visit: impl Fn(&mut Entry) -> T,
    ) -> Result<T> {
        let is_ordinary = is_ordinary && !lock(&self.state).blocks.is_set_apart(pool, bytes);
        if is_ordinary && bytes <= LARGEST_PIECE {
            match self.new_object(pool, BLOCK, BLOCK) {
                Ok(block) => {
                    if let Some(entry) = lock(&self.state).blocks.add(pool, block).cut(pool, bytes)
                    {
                        return Ok(visit(entry));
                    }
                }
                // There may still be room for less than a block.
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {}
                Err(error) => return Err(error),
            }
        }
        // Host memory of this size is zero because it is new.
        let reusable = is_ordinary && pool.location != Location::Host && bytes <= LARGEST_SPARE;
        let enter = |state: &mut State, object: Arc<BufferObject>, is_reused| {
            let record = Record { address: object.address(), bytes, pool };
            visit(state.add_whole(Entry { reusable, is_reused, ..Entry::new(record, object) }))
        };
        if reusable {
            let mut state = lock(&self.state);
            if let Some(spare) = state.spares.take(Purpose::Allocation(pool), bytes) {
                return Ok(enter(&mut state, spare, true));
            }
        }
        let object = self.reclaiming(|| self.new_object(pool, bytes.max(1), alignment))?;
        Ok(enter(&mut lock(&self.state), Arc::new(object), false))
    }

    fn new_object(&self, pool: Pool, bytes: usize, alignment: usize) -> Result<BufferObject> {
        let reserve = || {
            let (zone, guard) = (pool.usage.zone(), self.guard_bytes);
            let mut region = Region::reserve_in(zone, &self.process, bytes, alignment, guard)?;
            if self.retire_addresses {
                region.retire_when_dropped();
            }
            Ok(region)
        };
        match pool.location {
            Location::Host => {
                BufferObject::host(reserve()?, pool.usage, true)?.mapped(self.host_users())
            }
            Location::Gpu(index) => {
                let gpu = &self.process.gpus[index];
                BufferObject::local(reserve, gpu, pool.usage, gpu.node.has_large_bar())?
                    .mapped([gpu])
            }
        }
    }

    #[cold]
    fn explain(&self, error: Error, pool: Pool, bytes: usize) -> Error {
        match pool.location {
            Location::Host => {
                error.context(format_args!("cannot allocate {bytes} bytes of host memory"))
            }
            Location::Gpu(index) => {
                let gpu = &self.process.gpus[index];
                let total = gpu.total_memory(&self.process) >> 20;
                error.context(format_args!(
                    "cannot allocate {bytes} bytes on {gpu}, which has {total} MiB"
                ))
            }
        }
    }
}

impl Allocation {
    pub fn address(&self) -> u64 {
        self.record.address
    }

    pub fn bytes(&self) -> usize {
        self.record.bytes
    }

    pub fn pool(&self) -> Pool {
        self.record.pool
    }

    /// Zeroes new host memory, unless it is fresh from the kernel.
    pub fn clear_if_host(&mut self) {
        // SAFETY: this owns the memory.
        unsafe { clear_if_host(self.record) };
    }

    /// The driver buffer that holds it, and perhaps others.
    pub fn object(&self) -> &BufferObject {
        &self.object
    }
}

/// # Safety
///
/// The allocation is new, and the caller's alone.
#[inline]
unsafe fn clear_if_host(Record { address, bytes, pool }: Record) {
    if pool.location == Location::Host && bytes <= LARGEST_PIECE {
        // SAFETY: the caller's promise, and it is mapped for the CPU.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.memory.process.kfd.is_inherited() {
            tracing::trace!("freeing {:#x}", self.address());
            self.memory.remove(lock(&self.memory.state), self.address());
        }
    }
}
