//! The attributes of queues.

use std::sync::atomic::Ordering::Relaxed;

use hsa_core::queue::ClientSdmaQueue;

use crate::agent::gpu_handle;
use crate::failures::fault_reasons;
use crate::ffi::{Answer, answer};
use crate::queue::ClientQueue;
use crate::status::Outcome;

/// `hsa_amd_queue_engine_t`.
pub const COMPUTE_ENGINE: u8 = 0;
pub const SDMA_ENGINE: u8 = 1;

pub fn get(queue: &ClientQueue, attribute: u32, value: &Answer) -> Outcome {
    if let ClientQueue::Sdma(sdma) = queue {
        return of_sdma(sdma, attribute, value);
    }
    let hardware = queue.hardware()?;
    let (queue, fault) = (&hardware.queue, || hardware.queue.memory_fault());
    answer!(attribute, value, {
        0 AGENT => gpu_handle(queue.gpu().index),
        1 DOORBELL_ID => queue.ring().doorbell().address(),
        2 USE_COUNT => hardware.counted_users().unwrap_or(u32::MAX),
        3 HW_ID => queue.ring().abi().id.load(Relaxed) as u32,
        // No supported chip has a ring of metadata beside its packets.
        4..=7 PREFETCH_METADATA_PKT_VERSION => u8::MAX,
        8 PREFETCH_METADATA_RING_BUFFER | 9 PROPERTIES => 0_u64,
        10 VM_FAULT_STATUS => fault().is_some(),
        11 VM_FAULT_ADDRESS => fault().map_or(0, |it| it.va),
        12 VM_FAULT_REASON => fault().map_or(0, fault_reasons),
        13 ENGINE_TYPE => u32::from(COMPUTE_ENGINE),
    })
}

fn of_sdma(queue: &ClientSdmaQueue, attribute: u32, value: &Answer) -> Outcome {
    answer!(attribute, value, {
        0 AGENT => gpu_handle(queue.gpu().index),
        1 DOORBELL_ID => queue.doorbell().address(),
        13 ENGINE_TYPE => u32::from(SDMA_ENGINE),
        14 SDMA_ENGINE_ID => queue.engine(),
        15 READ_POINTER => queue.abi().read_dispatch_id.as_ptr() as u64,
        16 WRITE_POINTER => queue.abi().write_dispatch_id.as_ptr() as u64,
    })
}
