//! Gives an allocation's driver buffer away, with as little else in it as can be (I2).
//!
//! A dmabuf is a whole buffer, and a live allocation cannot move to another, since a kernel or the
//! CPU may be storing to it. So its live neighbours go with it, and the user is told. The rest of
//! the buffer is zeroed, each neighbour is zeroed when it is freed, and nothing new is put there.
//!
//! Any thread may call anything here.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::allocator::Memory;
use super::entry::{Found, Placement, TableEntry};
use super::pool::Location;
use super::sizes::largest_spare;
use super::zeroing::Batch;
use crate::error::{Error, Result};
use crate::report::log;

pub(super) fn no_allocation(address: u64) -> Error {
    Error::invalid(format!("no allocation holds {address:#x}"))
}

pub struct Exporter {
    pub(super) memory: Arc<Memory>,
    has_told_of_neighbours: AtomicBool,
}

impl Exporter {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self { memory, has_told_of_neighbours: AtomicBool::new(false) }
    }

    /// A descriptor of the buffer that holds `address`, and the address's offset in it.
    pub fn export(&self, address: u64) -> Result<(OwnedFd, u64)> {
        let gone = || no_allocation(address);
        let found = self.memory.find(address).ok_or_else(gone)?;
        // A failure must not cost the rest of the block, so sealing comes second.
        let fd = found.object.export()?;
        let has_neighbours =
            self.memory.arenas.table_at(address).ok_or_else(gone)?.blocks.seal(address);
        self.show(&found)?;
        self.set_apart(&found);
        if has_neighbours || found.object.is_part() {
            log::say_once(
                &self.has_told_of_neighbours,
                format_args!(
                    "whoever is given the memory at {address:#x} also reaches the other allocations in \
                     its block of 2 MiB; HSA_DISABLE_FRAGMENT_ALLOCATOR=1 in its owner gives each \
                     allocation a new buffer"
                ),
            );
        }
        Ok((fd, found.object.offset_of(address)))
    }

    /// Makes an allocation's buffer fit for others to hold: from now on it has no freed data.
    pub(super) fn show(&self, Found { placement, object }: &Found) -> Result<()> {
        let (memory, address) = (&self.memory, placement.address);
        if let Location::Gpu(gpu) = placement.pool.location {
            let holds_it =
                |batch: &Batch| batch.ranges.iter().any(|it| Arc::ptr_eq(&it.object, object));
            let next = |is_ready| memory.arenas.table_at(address)?.blocks.show(address, is_ready);
            (memory.zeroing.zero((&memory.arenas, gpu), None, holds_it, next))
                .map_err(|error| error.context("cannot zero freed data before sharing"))?;
        }
        let share =
            |entry: &mut TableEntry| Arc::ptr_eq(&entry.object, object).then(|| entry.share());
        memory.with_entry(address, share).flatten().ok_or_else(|| no_allocation(address))
    }

    /// Gives later allocations like this one new buffers, whichever thread makes them.
    fn set_apart(&self, found: &Found) {
        let Placement { pool, bytes, .. } = found.placement;
        if bytes <= largest_spare(pool.location) && !found.object.is_part() {
            let arenas = self.memory.arenas.all();
            arenas.for_each(|arena| arena.table.lock().blocks.set_apart(pool, bytes));
        }
    }
}
