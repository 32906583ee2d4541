//! Gives an allocation's driver buffer away, with as little else in it as can be (I2).
//!
//! A dmabuf is a whole buffer, and a live allocation cannot move to another, since a kernel or the
//! CPU may be storing to it. So its live neighbours go with it, and the user is told. The rest of
//! the buffer is cleared, each neighbour is cleared when it is freed, and nothing new is put there.
//!
//! Any thread may call anything here. One export is prepared at a time.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::allocator::Memory;
use super::entry::{Found, Placement, Sharing, Surroundings, TableEntry};
use super::sizes::{LARGEST_PIECE, largest_spare};
use crate::error::{Error, Result};
use crate::report::log;
use crate::sync::{Mutex, rank};

/// What shared memory shows that its maker may not expect. Each is said once.
#[derive(Default)]
struct Warnings {
    neighbours: AtomicBool,
    reuse: AtomicBool,
    attachment: AtomicBool,
}

const OLD_DATA: &str = "can read a freed allocation's data wherever it has not been overwritten";

fn say_once(has_said: &AtomicBool, address: u64, what: &str) {
    let cure = "HSA_DISABLE_FRAGMENT_ALLOCATOR=1 in its owner gives each allocation a new buffer";
    log::say_once(
        has_said,
        format_args!("whoever is given the memory at {address:#x} {what}; {cure}"),
    );
}

pub(super) fn no_allocation(address: u64) -> Error {
    Error::invalid(format!("no allocation holds {address:#x}"))
}

pub struct Exporter {
    pub(super) memory: Arc<Memory>,
    /// Held while a buffer is made ready, which waits for a GPU.
    exporting: Mutex<(), { rank::CLEARING }>,
    warnings: Warnings,
}

impl Exporter {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self { memory, exporting: Mutex::default(), warnings: Warnings::default() }
    }

    /// A descriptor of the buffer that holds `address`, and the address's offset in it.
    pub fn export(&self, address: u64) -> Result<(OwnedFd, u64)> {
        self.export_range(address..address)
    }

    /// As [`Self::export`], for a range that may go on into the rest of the allocation's last page.
    pub fn export_range(&self, range: Range<u64>) -> Result<(OwnedFd, u64)> {
        let address = range.start;
        let found = self.memory.find(address).ok_or_else(|| no_allocation(address))?;
        // A failure must not cost the rest of the block, so sealing comes second.
        let fd = found.object.export()?;
        let _exporting = self.exporting.lock();
        let around = self.seal_keeping(address, range.end).ok_or_else(|| no_allocation(address))?;
        for stale in around.stale {
            (self.memory.clear(found.placement, &found.object, stale))
                .map_err(|error| error.context("cannot clear freed data before an export"))?;
        }
        let is_same = |entry: &mut TableEntry| {
            entry.sharing = Sharing::Shared;
            Arc::ptr_eq(&entry.object, &found.object)
        };
        self.memory
            .with_entry(address, is_same)
            .filter(|&it| it)
            .ok_or_else(|| no_allocation(address))?;
        self.memory
            .arenas
            .table_at(address)
            .iter_mut()
            .for_each(|table| table.note_cleared(address));
        self.set_apart(&found);

        if around.has_neighbours {
            let what = "also reaches the other allocations in its block of 2 MiB";
            say_once(&self.warnings.neighbours, address, what);
        }
        if around.is_reused {
            say_once(&self.warnings.reuse, address, OLD_DATA);
        }
        if found.object.is_part() {
            let what = "also reaches the rest of its owner's block of 2 MiB, freed data included";
            say_once(&self.warnings.attachment, address, what);
        }
        Ok((fd, found.object.offset_of(address)))
    }

    /// Makes an allocation ready to be attached to by its pages. Its last page, or the rest of a
    /// buffer of its own, is cleared from its end, or from `kept` if that is later.
    pub(super) fn prepare_pages(&self, found: &Found, kept: u64) -> Result<()> {
        let (placement, _exporting) = (found.placement, self.exporting.lock());
        let gone = || no_allocation(placement.address);
        let mut table = self.memory.arenas.table_at(placement.address).ok_or_else(gone)?;
        let in_reused_block = table.blocks.is_reused(placement.address);
        let entry = table.get(placement.address).ok_or_else(gone)?;
        let is_stale = (in_reused_block || entry.is_reused) && entry.sharing != Sharing::Shared;
        drop(table);
        if is_stale {
            let mut tail = placement.tail(kept);
            if placement.bytes > LARGEST_PIECE {
                tail.end = found.object.address() + found.object.bytes() as u64;
            }
            self.memory.clear(placement, &found.object, tail)?;
            say_once(&self.warnings.reuse, placement.address, OLD_DATA);
        }
        // Small allocations that are shared by handle stay in blocks, which keeps them cheap.
        if placement.bytes > LARGEST_PIECE {
            self.set_apart(found);
        }
        Ok(())
    }

    /// Gives later allocations like this one new buffers, whichever thread makes them.
    fn set_apart(&self, found: &Found) {
        let Placement { pool, bytes, .. } = found.placement;
        if bytes <= largest_spare(pool.location) && !found.object.is_part() {
            let arenas = self.memory.arenas.all();
            arenas.for_each(|arena| arena.table.lock().blocks.set_apart(pool, bytes));
        }
    }

    /// Puts no later allocation in the buffer that holds `address`.
    pub fn seal(&self, address: u64) -> Option<Surroundings> {
        self.seal_keeping(address, address)
    }

    fn seal_keeping(&self, address: u64, kept: u64) -> Option<Surroundings> {
        let table = &mut *self.memory.arenas.table_at(address)?;
        let entry = table.get(address)?;
        entry.reusable = false;
        let (placement, is_reused) = (entry.placement, entry.is_reused);
        let tail = placement.tail(if entry.sharing == Sharing::Shared {
            placement.tail(0).end
        } else {
            kept
        });
        let end = entry.object.address() + entry.object.bytes() as u64;
        let in_block = table.blocks.seal(placement.address, kept);
        let stale = is_reused.then_some(tail.start..end).into_iter().collect();
        in_block.or(Some(Surroundings { stale, has_neighbours: false, is_reused }))
    }
}
