//! Asynchronous reclaim of scratch, as the firmware of gfx942 and gfx950 does it (S8).
//!
//! The command processor works from a copy of the queue's scratch fields. It renews that when the queue
//! comes onto the GPU or has been given scratch, and tells of its last use only when the queue leaves.

use std::sync::atomic::Ordering::SeqCst;

use kfd_sys::amd;

use super::scratch_fields::Fields;
use crate::device::gpu::Gpu;
use crate::report::{Stop, require};

/// Bits of `caps`.
const FIRMWARE_CAN: u32 = 1 << 0;
const RUNTIME_CAN: u32 = 1 << 1;

/// `amd_queue_v2_t` adds a pair of indices for each of 128 XCCs.
const XCC_BYTES: u64 = 16;
const V2_BYTES: u64 = size_of::<amd::Queue>() as u64 + 128 * XCC_BYTES;

#[derive(Default)]
pub(super) struct Reclaim {
    copy: Fields,
    /// The index of the last dispatch that may use the scratch.
    last_allowed: u64,
    last_used: Option<u64>,
}

fn is_offered(gpu: &Gpu, queue: u64) -> Result<bool, Stop> {
    let caps = |queue: &amd::Queue| queue.caps.load(SeqCst);
    Ok(gpu.space_if_running()?.shared(queue, false, caps)? & RUNTIME_CAN != 0)
}

/// Objects to an offer that this firmware, or the queue's struct, cannot keep.
pub(super) fn check_offer(gpu: &Gpu, queue: u64) -> Result<(), Stop> {
    if is_offered(gpu, queue)? {
        require!(
            "S8",
            gpu.chip.reclaims_scratch(),
            "this GPU's firmware has no asynchronous scratch reclaim"
        );
        require!(
            "S8",
            gpu.space_if_running()?.is_mapped(&(queue..queue + V2_BYTES), |found| found.writable),
            "the queue offers asynchronous scratch reclaim, and its struct lacks the {V2_BYTES} bytes"
        );
    }
    Ok(())
}

impl Reclaim {
    /// The queue at this address has come onto the GPU, or has been given scratch.
    pub fn renew(&mut self, gpu: &Gpu, queue: u64) -> Result<(), Stop> {
        if gpu.chip.reclaims_scratch() {
            gpu.space_if_running()?.shared(queue, true, |queue: &amd::Queue| {
                queue.caps.fetch_or(FIRMWARE_CAN, SeqCst);
                self.copy = Fields::read(queue);
                self.last_allowed = queue.scratch_last_used_index.load(SeqCst);
            })?;
        }
        Ok(())
    }

    /// The queue leaves the GPU. Only one XCC tells of the last use, so a runtime must ask them all.
    pub fn tell_last_use(&self, gpu: &Gpu, queue: u64) -> Result<(), Stop> {
        let Some(index) = self.last_used else { return Ok(()) };
        let xcc = (index + 1) % u64::from(gpu.chip.xccs);
        let address = queue + size_of::<amd::Queue>() as u64 + xcc * XCC_BYTES;
        Ok(gpu.space_if_running()?.store(address, index)?)
    }

    /// The scratch that the dispatch with this index finds. It counts as used if it has `wave_bytes`.
    pub fn fields_for(
        &mut self,
        gpu: &Gpu,
        queue: u64,
        index: u64,
        wave_bytes: u64,
    ) -> Result<Fields, Stop> {
        if !(gpu.chip.reclaims_scratch() && is_offered(gpu, queue)?) {
            return Ok(gpu.space_if_running()?.shared(queue, false, Fields::read)?);
        }
        if index > self.last_allowed || self.copy.wave_bytes() < wave_bytes {
            return Ok(Fields::default());
        }
        self.last_used = Some(index);
        Ok(self.copy)
    }
}
