//! Zeroes freed VRAM for the allocator: with kernels, or with the CPU while the GPU has no queue.

use std::sync::Arc;
use std::time::Instant;

use super::blocking::Transfers;
use crate::address::GpuAddress;
use crate::context::Transfer;
use crate::error::Result;
use crate::machine::GpuIndex;
use crate::memory::{MOST_RANGES, Progress, Stale, Work, Zeroer};
use crate::signal::Signal;
use crate::sync::flush_vram_writes;

/// Leaves room for the jobs that other threads start after a look at the ring.
const ROOM: u64 = MOST_RANGES as u64 * 3 / 2;

/// A signal that falls from 0, by one for each job.
struct Countdown(Signal);

impl Progress for Countdown {
    fn is_past(&self, number: u64) -> bool {
        self.0.get().load() <= -(number as i64)
    }
}

impl Zeroer for Transfers {
    fn is_ready(&self, gpu: GpuIndex) -> bool {
        match self.existing_queue(gpu) {
            Some(queue) => queue.has_reserved_signal() && queue.has_room_for(ROOM),
            None => self.gpu(gpu).node.has_large_bar(),
        }
    }

    fn get_ready(&self, gpu: GpuIndex, deadline: Option<Instant>) -> Result<bool> {
        let queue = self.queue(self.gpu(gpu))?;
        queue.reserve_signal()?;
        queue.wait_until(0, deadline, || queue.has_room_for(ROOM))
    }

    unsafe fn start(&self, gpu: GpuIndex, ranges: &[Stale]) -> Result<Option<Work>> {
        let ranges = ranges.iter().map(|Stale { addresses: it, .. }| (it.start, it.end - it.start));
        let Some(queue) = self.existing_queue(gpu) else {
            // That queue precedes all of the GPU's kernels, so its caches hold none of this memory.
            for (start, bytes) in ranges {
                // SAFETY: the caller lends the range. It has seen that this is ready, which takes a
                // large BAR, and that maps the range for the CPU.
                let range =
                    unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes as usize) };
                range.fill(0);
                flush_vram_writes(range);
            }
            return Ok(None);
        };
        let fills = ranges.map(|(start, bytes)| Transfer::Fill {
            to: GpuAddress(start),
            pattern: [0; 16],
            bytes,
        });
        // SAFETY: the caller keeps the ranges until the fills are done.
        let (signal, end) = unsafe { queue.start_all(fills) }?;
        Ok(Some((Arc::new(Countdown(signal.clone())), end.unsigned_abs())))
    }

    fn wait(
        &self,
        gpu: GpuIndex,
        (source, number): &Work,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let queue = self.queue(self.gpu(gpu))?;
        let event = queue.reserve_signal()?.get().event_id();
        queue.wait_until(event, deadline, || source.is_past(*number))
    }
}
