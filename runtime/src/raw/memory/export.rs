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
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::spares::LARGEST_SPARE;
use super::table::Sharing;
use super::{BufferObject, Entry, Found, GRANULE, Location, Memory, Record};
use crate::raw::explain::log;
use crate::raw::sync::lock;
use crate::{Error, Result};

/// Zeroes addresses of a buffer, on the GPU with this index, and waits.
pub type Clear = Box<dyn Fn(usize, &Arc<BufferObject>, Range<u64>) -> Result<()> + Send + Sync>;

/// What a buffer that has just been sealed holds beside one allocation.
#[derive(Default)]
pub struct Surroundings {
    /// What is no allocation's, and may hold a freed one's data.
    pub(super) stale: Vec<Range<u64>>,
    pub(super) has_neighbours: bool,
    /// Whether allocations may have begun with a freed one's data.
    pub(super) is_reused: bool,
}

/// What shared memory shows that its maker may not expect. Each is said once.
#[derive(Default)]
pub(super) struct Warnings {
    neighbours: AtomicBool,
    reuse: AtomicBool,
    attachment: AtomicBool,
}

const OLD_DATA: &str = "can read a freed allocation's data wherever it has not been overwritten";

fn say_once(has_said: &AtomicBool, address: u64, what: &str) {
    if !has_said.swap(true, Relaxed) {
        log::say(format_args!(
            "whoever is given the memory at {address:#x} {what}; \
             HSA_DISABLE_FRAGMENT_ALLOCATOR=1 in its owner gives each allocation a new buffer"
        ));
    }
}

pub(super) fn no_allocation(address: u64) -> Error {
    Error::invalid(format!("no allocation holds {address:#x}"))
}

impl Record {
    /// From its end, or from `kept` if that is later, to the end of its last granule.
    pub(super) fn tail(&self, kept: u64) -> Range<u64> {
        let end = self.address + self.bytes as u64;
        end.max(kept)..end.next_multiple_of(GRANULE as u64)
    }
}

impl Memory {
    /// Must precede the first export. Copies lie above this module, so it is handed the means.
    pub fn clear_with(&self, clear: Clear) {
        _ = self.clear.set(clear);
    }

    fn clear(&self, record: Record, object: &Arc<BufferObject>, range: Range<u64>) -> Result<()> {
        match (record.pool.location, self.clear.get()) {
            _ if range.is_empty() => Ok(()),
            (Location::Gpu(gpu), Some(clear)) => clear(gpu, object, range),
            _ => Err(Error::invalid("no GPU can clear the memory")),
        }
    }

    /// A descriptor of the buffer that holds `address`, and the address's offset in it.
    pub fn export(&self, address: u64) -> Result<(OwnedFd, u64)> {
        self.export_range(address..address)
    }

    /// As [`Self::export`], for a range that may go on into the rest of the allocation's last page.
    pub fn export_range(&self, range: Range<u64>) -> Result<(OwnedFd, u64)> {
        let address = range.start;
        let found = self.find(address).ok_or_else(|| no_allocation(address))?;
        // A failure must not cost the rest of the block, so sealing comes second.
        let fd = found.object.export()?;
        let _exporting = lock(&self.exporting);
        let around = self.seal_keeping(address, range.end).ok_or_else(|| no_allocation(address))?;
        for stale in around.stale {
            (self.clear(found.record, &found.object, stale))
                .map_err(|error| error.context("cannot clear freed data before an export"))?;
        }
        let is_same = |entry: &mut Entry| {
            entry.sharing = Sharing::Shared;
            Arc::ptr_eq(&entry.object, &found.object)
        };
        self.with_entry(address, is_same).filter(|&it| it).ok_or_else(|| no_allocation(address))?;
        let mut state = lock(&self.state);
        state.note_cleared(address);
        if found.record.bytes <= LARGEST_SPARE && !found.object.is_part() {
            state.blocks.set_apart(found.record.pool, found.record.bytes);
        }
        drop(state);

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

    /// Makes an allocation ready to be attached to by its pages. Its last page is cleared from its
    /// end, or from `kept` if that is later.
    pub(super) fn prepare_pages(&self, found: &Found, kept: u64) -> Result<()> {
        let (record, _exporting) = (found.record, lock(&self.exporting));
        let mut state = lock(&self.state);
        let in_reused_block = state.blocks.is_reused(record.address);
        let entry = state.get(record.address).ok_or_else(|| no_allocation(record.address))?;
        let is_stale = (in_reused_block || entry.is_reused) && entry.sharing != Sharing::Shared;
        drop(state);
        if is_stale {
            self.clear(record, &found.object, record.tail(kept))?;
            say_once(&self.warnings.reuse, record.address, OLD_DATA);
        }
        Ok(())
    }

    /// Puts no later allocation in the buffer that holds `address`.
    pub fn seal(&self, address: u64) -> Option<Surroundings> {
        self.seal_keeping(address, address)
    }

    fn seal_keeping(&self, address: u64, kept: u64) -> Option<Surroundings> {
        let state = &mut *lock(&self.state);
        let entry = state.get(address)?;
        entry.reusable = false;
        let (record, is_reused) = (entry.record, entry.is_reused);
        let tail =
            record.tail(if entry.sharing == Sharing::Shared { record.tail(0).end } else { kept });
        let end = entry.object.address() + entry.object.bytes() as u64;
        let in_block = state.blocks.seal(record.address, kept);
        let stale = is_reused.then_some(tail.start..end).into_iter().collect();
        in_block.or(Some(Surroundings { stale, has_neighbours: false, is_reused }))
    }

    /// Takes a freed allocation's data out of a dmabuf.
    #[cold]
    pub(super) fn clear_neighbour(&self, record: Record, object: &Arc<BufferObject>) {
        let (address, end) = (record.address, record.tail(0).end);
        if let Err(error) = self.clear(record, object, address..end) {
            log::say(format_args!("a dmabuf still holds the freed data at {address:#x}: {error}"));
        }
    }
}
