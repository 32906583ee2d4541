//! Makes a GPU see what `GEM_VA` has changed, which that call does not wait for (I3).
//!
//! No call only flushes. KFD's mapping of any buffer waits for the page tables and then flushes the
//! TLB, so each GPU has a page that is unmapped and mapped again for that alone.
//!
//! That mapping also brings back page tables that were evicted. While they are away `GEM_VA` succeeds
//! and writes nothing, and the end of the eviction does not make up for it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::physical::Physical;
use super::retry::twice;
use crate::driver::{Adapter, Connection, Region, page_size};
use crate::error::Result;
use crate::machine::GpuIndex;
use crate::memory::object::BufferObject;
use crate::memory::pool::Usage;

#[derive(Default)]
pub struct Flushes {
    by_gpu: BTreeMap<GpuIndex, Flush>,
    /// Memory that has been unmapped, and that a GPU may reach until it is flushed.
    held: Vec<Arc<Physical>>,
}

struct Flush {
    page: BufferObject,
    is_due: bool,
    /// The GPU's count of evictions from before the page was last mapped.
    evictions: Option<u64>,
}

impl Flush {
    fn run(&mut self, gpu: &Adapter) -> Result<()> {
        let flushed = twice(|| self.page.unmap().and_then(|()| self.page.map([gpu])));
        self.is_due = flushed.is_err();
        flushed.map_err(|error| error.context("cannot flush a GPU's address translations"))
    }
}

impl Flushes {
    /// Must precede each change. Only a GPU's first allocates, so unmapping never does.
    pub fn schedule(&mut self, connection: &Arc<Connection>, gpu: &Adapter) -> Result<()> {
        match self.by_gpu.entry(gpu.index) {
            Entry::Occupied(known) => known.into_mut().is_due = true,
            Entry::Vacant(place) => {
                let evictions = gpu.evictions();
                // Not a userptr, whose mapping the driver may put off.
                let region = Region::reserve(connection, page_size(), 0)?;
                let page = BufferObject::gtt(region, gpu, Usage::CONTROL)?.mapped([gpu])?;
                place.insert(Flush { page, is_due: true, evictions });
            }
        }
        Ok(())
    }

    /// Whether the page tables have been in place since the last flush, so that `GEM_VA` has written
    /// them. If they may not have been, this brings them back. Where the driver gives no count, that
    /// is done once, unless it `has_been` already.
    pub fn confirm_page_tables(&mut self, gpu: &Adapter, has_been: bool) -> Result<bool> {
        let (Some(flush), now) = (self.by_gpu.get_mut(&gpu.index), gpu.evictions()) else {
            return Ok(false);
        };
        if now.map_or(has_been, |_| now == flush.evictions) {
            return Ok(true);
        }
        flush.run(gpu)?;
        (flush.evictions, flush.is_due) = (now, true);
        Ok(false)
    }

    /// Flushes every GPU that is due. One that fails stays due.
    pub fn run(&mut self, connection: &Connection) -> Result<()> {
        let due = self.by_gpu.iter_mut().filter(|(_, it)| it.is_due);
        due.map(|(&index, flush)| flush.run(&connection.gpus[index])).fold(Ok(()), Result::and)?;
        self.held.clear();
        Ok(())
    }

    /// Keeps unmapped memory until a flush succeeds, and tries one now.
    pub fn release(&mut self, memory: Arc<Physical>) {
        let connection = memory.connection.clone();
        self.held.push(memory);
        _ = self.run(&connection);
    }
}

impl Drop for Flushes {
    fn drop(&mut self) {
        if let Some(memory) = self.held.pop() {
            self.release(memory);
        }
    }
}
