//! Zeroes freed VRAM for the allocator. That never makes a queue, which may take memory itself.

use std::time::Instant;

use super::blocking::Transfers;
use crate::address::GpuAddress;
use crate::context::Transfer;
use crate::error::Result;
use crate::machine::GpuIndex;
use crate::memory::{Batch, Stale, Zeroer};
use crate::sync::flush_vram_writes;

impl Zeroer for Transfers {
    unsafe fn zero(
        &self,
        gpu: GpuIndex,
        batch: &mut Batch,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let ranges = batch
            .ranges
            .iter()
            .map(|Stale { addresses, .. }| (addresses.start, addresses.end - addresses.start));
        let Some(queue) = self.existing_queue(gpu) else {
            // That queue precedes all of a GPU's work. So its caches hold none of this memory, and
            // without a large BAR nothing has written it.
            for (start, bytes) in ranges.filter(|_| self.gpu(gpu).node.has_large_bar()) {
                // SAFETY: the caller lends the range, and a large BAR maps it for the CPU.
                let range =
                    unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes as usize) };
                range.fill(0);
                flush_vram_writes(range);
            }
            return Ok(true);
        };
        let fills = ranges.map(|(start, bytes)| Transfer::Fill {
            to: GpuAddress(start),
            pattern: [0; 16],
            bytes,
        });
        // SAFETY: the caller keeps the ranges until the fills are done.
        unsafe { queue.advance(fills, &mut batch.ticket, deadline) }
    }
}
