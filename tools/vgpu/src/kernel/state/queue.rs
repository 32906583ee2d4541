//! The driver's side of a queue.

use std::ops::Range;

use crate::host::Errno;
use crate::range_map::overlap;

pub(crate) struct QueueRecord {
    pub gpu: usize,
    pub doorbell: u32,
    pub ring: Range<u64>,
    /// The read and write pointers, and the end-of-pipe buffer.
    pub others: [Range<u64>; 3],
    pub save_area: Range<u64>,
    pub is_aql: bool,
    pub has_gws: bool,
    /// The error after which the kernel has freed its parts, though the GPU may run it still (Q11).
    pub failed_to_end: Option<Errno>,
}

impl QueueRecord {
    pub fn uses(&self, range: &Range<u64>) -> bool {
        self.others.iter().chain([&self.ring, &self.save_area]).any(|part| overlap(part, range))
    }
}
