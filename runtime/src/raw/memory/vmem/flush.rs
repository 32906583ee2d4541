//! Makes a GPU see what `GEM_VA` has changed, which that call does not wait for (I3).
//!
//! No call only flushes. KFD's mapping of any buffer waits for the page tables and then flushes the
//! TLB, so each GPU has a page that is unmapped and mapped again for that alone.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::twice;
use crate::Result;
use crate::raw::memory::{BufferObject, Usage};
use crate::raw::process::{Gpu, Process, Region, page_size};

/// By GPU.
#[derive(Default)]
pub struct Flushes(BTreeMap<usize, Flush>);

struct Flush {
    page: BufferObject,
    is_due: bool,
}

impl Flushes {
    /// Must precede each change. Only a GPU's first allocates, so unmapping never does.
    pub fn schedule(&mut self, process: &Arc<Process>, gpu: &Gpu) -> Result<()> {
        match self.0.entry(gpu.index) {
            Entry::Occupied(known) => known.into_mut().is_due = true,
            Entry::Vacant(place) => {
                // Not a userptr, whose mapping the driver may put off.
                let region = Region::reserve(process, page_size(), 0)?;
                let page = BufferObject::gtt(region, gpu, Usage::CONTROL)?.mapped([gpu])?;
                place.insert(Flush { page, is_due: true });
            }
        }
        Ok(())
    }

    /// Flushes every GPU that is due. One that fails stays due.
    pub fn run(&mut self, process: &Process) -> Result<()> {
        let mut outcome = Ok(());
        for (&index, Flush { page, is_due }) in self.0.iter_mut().filter(|(_, it)| it.is_due) {
            let flushed = twice(|| page.unmap().and_then(|()| page.map([&process.gpus[index]])));
            *is_due = flushed.is_err();
            outcome = outcome.and(flushed);
        }
        outcome.map_err(|error| error.context("cannot flush a GPU's address translations"))
    }
}
