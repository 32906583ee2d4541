//! Memory for users: pools, the suballocator and the one table of allocations.
//!
//! Any thread may call anything here. The lock is never held across a driver call.

mod free_ranges;
mod heap;
mod history;
mod locks;
mod object;
mod pin;
mod table;

pub use heap::{BLOCK, GRANULE};
pub use locks::Lock;
pub use object::{BufferObject, Coherence, Usage};
pub use pin::Pinned;
pub use table::{Entry, FreeNotice, Notes, Record};

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use self::heap::{Heap, LARGEST_PIECE};
use self::history::History;
use self::locks::Locks;
use super::Config;
use super::process::{Gpu, Process, Region};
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

/// The allocator of one runtime.
pub struct Memory {
    process: Arc<Process>,
    suballocate: bool,
    retire_addresses: bool,
    guard_bytes: usize,
    /// The GPUs that reach host memory.
    host_users: Vec<usize>,
    state: Mutex<State>,
    locks: Mutex<Locks>,
}

#[derive(Default)]
struct State {
    heaps: BTreeMap<Pool, Heap>,
    table: BTreeMap<u64, Entry>,
    history: History,
}

/// Memory from a pool, with unspecified contents. Its owner keeps it while a GPU uses it.
pub struct Allocation {
    memory: Arc<Memory>,
    object: Arc<BufferObject>,
    record: Record,
    adopted: bool,
}

impl Memory {
    pub fn new(process: Arc<Process>, config: &Config, host_users: Vec<usize>) -> Arc<Self> {
        let (retire_addresses, guard_bytes) = (config.debug_allocations, config.guard_bytes);
        let suballocate = config.suballocate && !config.debug_allocations;
        let (state, locks) = Default::default();
        Arc::new(Self {
            process,
            suballocate,
            retire_addresses,
            guard_bytes,
            host_users,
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
        self.process.kfd.check_owner()?;
        let size = bytes.max(1);
        let is_piece = self.suballocate
            && !pool.usage.contiguous
            && size <= LARGEST_PIECE
            && alignment <= GRANULE;
        let placed = match is_piece.then(|| self.take_piece(pool, size)) {
            Some(Ok(piece)) => Ok((piece, true)),
            // There may still be room for less than a block.
            Some(Err(error)) if error.kind() != ErrorKind::OutOfMemory => Err(error),
            _ => self.reclaiming(|| self.new_object(pool, size, alignment)).map(|object| {
                let address = object.address();
                ((Arc::new(object), address), false)
            }),
        };
        let ((object, address), is_piece) =
            placed.map_err(|error| self.explain(error, pool, bytes))?;
        let record = Record { address, bytes, pool };
        tracing::trace!(bytes, ?pool, "allocated {address:#x}");
        let notes = Notes::default();
        let entry = Entry { record, object: object.clone(), notes, is_piece, adopted: false };
        lock(&self.state).table.insert(address, entry);
        Ok(Allocation { memory: self.clone(), object, record, adopted: false })
    }

    fn take_piece(&self, pool: Pool, bytes: usize) -> Result<(Arc<BufferObject>, u64)> {
        if let Some(piece) = lock(&self.state).heaps.entry(pool).or_default().take(bytes) {
            return Ok(piece);
        }
        let block = Arc::new(self.new_object(pool, BLOCK, BLOCK)?);
        lock(&self.state).heaps.entry(pool).or_default().add(block.clone(), bytes);
        let address = block.address();
        Ok((block, address))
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

    /// Runs `allocate`, and again without the spare blocks if memory ran out.
    pub fn reclaiming<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        allocate().or_else(|error| {
            let retry = error.kind() == ErrorKind::OutOfMemory && self.release_spare_blocks();
            if retry { allocate() } else { Err(error) }
        })
    }

    fn release_spare_blocks(&self) -> bool {
        let spare: Vec<_> = lock(&self.state).heaps.values_mut().flat_map(Heap::trim).collect();
        !spare.is_empty()
    }

    /// The bytes that spare blocks hold at a location. They count as free.
    pub fn spare_bytes(&self, location: Location) -> u64 {
        let state = lock(&self.state);
        let heaps = state.heaps.iter().filter(|(pool, _)| pool.location == location);
        heaps.map(|(_, heap)| (heap.spare_blocks() * BLOCK) as u64).sum()
    }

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
        let Record { address, bytes, pool } = self.record;
        if pool.location == Location::Host && bytes <= LARGEST_PIECE {
            // SAFETY: this owns the memory, and it is mapped for the CPU.
            unsafe { (address as *mut u8).write_bytes(0, bytes) };
        }
    }

    /// The driver buffer that holds it, and perhaps others.
    pub fn object(&self) -> &BufferObject {
        &self.object
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.adopted || self.memory.process.kfd.is_inherited() {
            return;
        }
        let Record { address, bytes, pool } = self.record;
        tracing::trace!(bytes, "freeing {address:#x}");
        let mut state = lock(&self.memory.state);
        let is_piece = state.table.remove(&address).is_some_and(|entry| entry.is_piece);
        state.history.add(self.record, is_piece, self.memory.retire_addresses);
        let heap = state.heaps.get_mut(&pool).filter(|_| is_piece);
        // `self.object` keeps a released block until the lock is gone.
        heap.and_then(|heap| heap.give(address, bytes.max(1)));
    }
}
