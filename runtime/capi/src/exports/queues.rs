//! Queues and their indices.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use hsa_core::queue::{NORMAL_PRIORITY, PACKET_COUNTS, SoftQueue};
use hsa_core::sync::lock;
use kfd_sys::amd::queue_type;

use super::prelude::*;
use crate::agent::gpu_handle;
use crate::failures::ErrorCallback;
use crate::ffi::answer;
use crate::queue::{Queue, Trusted};

/// The largest private segment that a queue's creator may announce.
const MOST_PRIVATE_BYTES: u32 = 262_128;
/// `hsa_queue_feature_t`: kernel dispatch and agent dispatch.
const ALL_FEATURES: u32 = 1 | 2;
/// The driver's priorities for `hsa_amd_queue_priority_t` (Q1).
const PRIORITIES: [u32; 3] = [0, NORMAL_PRIORITY, 11];

fn mask_words(bits: u32) -> Outcome<usize> {
    Status::INVALID_ARGUMENT.unless(bits.is_multiple_of(32))?;
    Ok(bits as usize / 32)
}

/// The segment sizes are hints: scratch is sized when a dispatch asks for it.
pub fn create(
    hsa: &Library,
    agent: Handle,
    packets: u32,
    kind: u32,
    callback: Option<(ErrorCallback, Address)>,
    private_bytes: u32,
) -> Outcome<Address> {
    Status::INVALID_ARGUMENT
        .unless(packets.is_power_of_two() && kind <= queue_type::COOPERATIVE)?;
    let gpu = hsa.agents.get(agent)?.gpu(&hsa.session).or(Err(Status::INVALID_QUEUE_CREATION))?;
    if kind == queue_type::COOPERATIVE {
        return hsa.share_cooperative_queue(gpu, callback);
    }
    let is_possible = private_bytes <= MOST_PRIVATE_BYTES || private_bytes == u32::MAX;
    Status::OUT_OF_RESOURCES.unless(is_possible && packets <= *PACKET_COUNTS.end())?;
    hsa.create_queue(gpu, packets, callback)
}

exports!(
    fn hsa_queue_create(
        hsa: &Library,
        agent: Handle,
        packets: u32,
        kind: u32,
        callback: Option<ErrorCallback>,
        data: Address,
        private_bytes: u32,
        _group_bytes: u32,
        queue: Option<Out<Address>>,
    ) -> Outcome {
        let queue = required(queue)?;
        let created = create(hsa, agent, packets, kind, callback.zip(Some(data)), private_bytes)?;
        queue.set(if crate::trace::is_on() { hsa.intercept(created)? } else { created })
    }

    fn hsa_soft_queue_create(
        hsa: &Library,
        region: Handle,
        packets: u32,
        kind: u32,
        features: u32,
        doorbell: Handle,
        queue: Option<Out<Address>>,
    ) -> Outcome {
        let queue = required(queue)?;
        let has_handles = region != Handle::NULL && doorbell != Handle::NULL;
        Status::INVALID_ARGUMENT.unless(has_handles && packets.is_power_of_two())?;
        Status::INVALID_ARGUMENT
            .unless(kind <= queue_type::SINGLE && (1..=ALL_FEATURES).contains(&features))?;
        let region = hsa.region(region)?;
        let coherence =
            region.coherence.filter(|_| region.is_host()).ok_or(Status::INVALID_REGION)?;
        hsa.signal(doorbell)?;
        let soft = SoftQueue::new(hsa.session.memory(), packets, coherence)?;
        soft.abi().queue_type.store(kind, Relaxed);
        soft.abi().features.store(features, Relaxed);
        soft.abi().doorbell_signal.store(doorbell.0, Relaxed);
        queue.set(hsa.queues.add(Queue::Soft(soft)))
    }

    fn hsa_queue_destroy(hsa: &Library, queue: Address) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        hsa.collect_error(&*hsa.queues.get(queue)?);
        hsa.queues.destroy(queue)
    }

    fn hsa_queue_inactivate(hsa: &Library, queue: Address) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        let queue = hsa.queues.get(queue)?;
        hsa.collect_error(&queue);
        Ok(hsa.queues.stop(&queue)?)
    }

    fn hsa_amd_queue_get_info(
        hsa: &Library,
        queue: Address,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let (queue, value) = (hsa.queues.get(queue)?, required(value)?);
        let queue = &queue.hardware()?.queue;
        answer!(attribute, value, {
            0 AGENT => gpu_handle(queue.gpu().index),
            1 DOORBELL_ID => queue.ring().doorbell().address(),
        })
    }

    fn hsa_amd_queue_set_priority(hsa: &Library, queue: Address, priority: u32) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        let queue = hsa.queues.get(queue)?;
        let priority = required(PRIORITIES.get(priority as usize))?;
        Ok(queue.hardware()?.queue.set_priority(*priority)?)
    }

    fn hsa_amd_queue_cu_set_mask(
        hsa: &Library,
        queue: Address,
        bits: u32,
        mask: In<u32>,
    ) -> Outcome {
        let queue = hsa.queues.get(queue)?;
        let (hardware, wanted) = (queue.hardware()?, mask.list(mask_words(bits)?)?);
        let mask = hsa.gpu(hardware.queue.gpu().index)?.cu_mask((bits != 0).then_some(wanted))?;
        let mut current = lock(&hardware.cu_mask);
        hardware.queue.set_cu_mask(&mask.words)?;
        *current = Some(mask.words);
        Status::CU_MASK_REDUCED.unless(!mask.reduced)
    }

    fn hsa_amd_queue_cu_get_mask(
        hsa: &Library,
        queue: Address,
        bits: u32,
        mask: Option<Out<u32>>,
    ) -> Outcome {
        let (mask, queue) = (required(mask)?, hsa.queues.get(queue)?);
        Status::INVALID_ARGUMENT.unless(bits != 0)?;
        let hardware = queue.hardware()?;
        let mut words = match lock(&hardware.cu_mask).clone() {
            Some(words) => words,
            None => hsa.gpu(hardware.queue.gpu().index)?.cu_mask(None)?.words,
        };
        words.resize(mask_words(bits)?, 0);
        mask.put(words.as_slice())
    }

    #[also(hsa_queue_load_read_index_acquire, hsa_queue_load_read_index_relaxed)]
    fn hsa_queue_load_read_index_scacquire(queue: Trusted) -> u64 {
        queue.with(|queue| queue.read_dispatch_id.load(Acquire))
    }

    #[also(hsa_queue_load_write_index_acquire, hsa_queue_load_write_index_relaxed)]
    fn hsa_queue_load_write_index_scacquire(queue: Trusted) -> u64 {
        queue.with(|queue| queue.write_dispatch_id.load(Acquire))
    }

    #[also(hsa_queue_store_read_index_release, hsa_queue_store_read_index_relaxed)]
    fn hsa_queue_store_read_index_screlease(queue: Trusted, index: u64) {
        queue.with(|queue| queue.read_dispatch_id.store(index, Release))
    }

    #[also(hsa_queue_store_write_index_release, hsa_queue_store_write_index_relaxed)]
    fn hsa_queue_store_write_index_screlease(queue: Trusted, index: u64) {
        queue.with(|queue| queue.write_dispatch_id.store(index, Release))
    }

    #[also(
        hsa_queue_cas_write_index_acq_rel,
        hsa_queue_cas_write_index_scacquire,
        hsa_queue_cas_write_index_acquire,
        hsa_queue_cas_write_index_screlease,
        hsa_queue_cas_write_index_release,
        hsa_queue_cas_write_index_relaxed
    )]
    fn hsa_queue_cas_write_index_scacq_screl(queue: Trusted, expected: u64, index: u64) -> u64 {
        queue.with(|queue| {
            queue
                .write_dispatch_id
                .compare_exchange(expected, index, AcqRel, Acquire)
                .unwrap_or_else(std::convert::identity)
        })
    }

    #[also(
        hsa_queue_add_write_index_acq_rel,
        hsa_queue_add_write_index_scacquire,
        hsa_queue_add_write_index_acquire,
        hsa_queue_add_write_index_screlease,
        hsa_queue_add_write_index_release,
        hsa_queue_add_write_index_relaxed
    )]
    fn hsa_queue_add_write_index_scacq_screl(queue: Trusted, count: u64) -> u64 {
        queue.with(|queue| queue.write_dispatch_id.fetch_add(count, AcqRel))
    }
);
