//! The scratch fields of an `amd_queue_t`.

use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::amd;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fields {
    pub tmpring_size: u32,
    pub descriptor: [u32; 4],
    pub backing_location: u64,
    wave64_lane_bytes: u32,
}

impl Fields {
    pub fn read(queue: &amd::Queue) -> Self {
        Self {
            tmpring_size: queue.compute_tmpring_size.load(Relaxed),
            descriptor: queue.scratch_resource_descriptor.each_ref().map(|word| word.load(Relaxed)),
            backing_location: queue.scratch_backing_memory_location.load(Relaxed),
            wave64_lane_bytes: queue.scratch_wave64_lane_byte_size.load(Relaxed),
        }
    }

    /// What the lane size promises a wave.
    pub fn wave_bytes(&self) -> u64 {
        u64::from(self.wave64_lane_bytes) * 64
    }
}
