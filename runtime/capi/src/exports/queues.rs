//! Queues and their indices.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use hsa_core::queue::{NORMAL_PRIORITY, PACKET_COUNTS, QueueOptions, SoftQueue};
use kfd_sys::amd::queue_type;

use super::prelude::*;
use super::unchecked::UncheckedQueue;
use crate::attributes;
use crate::queue::{ClientQueue, ErrorCallback};

/// The largest private segment that a queue's creator may announce.
const MOST_PRIVATE_BYTES: u32 = 262_128;
/// `hsa_queue_feature_t`: kernel dispatch and agent dispatch.
const ALL_FEATURES: u32 = 1 | 2;
/// The driver's priorities for `hsa_amd_queue_priority_t` (Q1).
const PRIORITIES: [u32; 3] = [0, NORMAL_PRIORITY, 11];

pub fn drivers_priority(priority: u32) -> Outcome<u32> {
    required(PRIORITIES.get(priority as usize).copied())
}

pub fn mask_words(bits: u32) -> Outcome<usize> {
    Status::INVALID_ARGUMENT.unless(bits.is_multiple_of(32))?;
    Ok(bits as usize / 32)
}

/// The segment sizes are hints: scratch is sized when a dispatch asks for it.
pub fn create(
    hsa: &Library,
    agent: Handle,
    options: QueueOptions,
    kind: u32,
    callback: Option<(ErrorCallback, Address)>,
    private_bytes: u32,
) -> Outcome<Address> {
    let packets = options.packets;
    Status::INVALID_ARGUMENT
        .unless(packets.is_power_of_two() && kind <= queue_type::COOPERATIVE)?;
    let gpu = hsa.agents.get(agent)?.gpu(&hsa.session).or(Err(Status::INVALID_QUEUE_CREATION))?;
    if kind == queue_type::COOPERATIVE {
        return hsa.queues.share_cooperative(&hsa.session, gpu, callback);
    }
    let is_possible = private_bytes <= MOST_PRIVATE_BYTES || private_bytes == u32::MAX;
    Status::OUT_OF_RESOURCES.unless(is_possible && packets <= *PACKET_COUNTS.end())?;
    hsa.queues.create(&hsa.session, gpu, options, callback)
}

/// What the client gets for a new queue: itself, or under `hsa trace` a ring in front of it.
pub fn for_client(hsa: &Library, created: Address) -> Outcome<Address> {
    match hsa.trace {
        Some(_) => hsa.queues.intercept(&hsa.session, created),
        None => Ok(created),
    }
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
        let (options, callback) = (QueueOptions::new(packets), callback.zip(Some(data)));
        queue.set(for_client(hsa, create(hsa, agent, options, kind, callback, private_bytes)?)?)
    }

    // The header has the flags ignored.
    fn hsa_amd_counted_queue_acquire(
        hsa: &Library,
        agent: Handle,
        kind: u32,
        priority: u32,
        callback: Option<ErrorCallback>,
        data: Address,
        _flags: u64,
        queue: Option<Out<Address>>,
    ) -> Outcome {
        let (queue, priority) = (required(queue)?, drivers_priority(priority)?);
        Status::INVALID_QUEUE_CREATION.unless(kind == queue_type::MULTI)?;
        let gpu = hsa.agents.get(agent)?.gpu(&hsa.session)?;
        queue.set(hsa.queues.acquire_counted(
            &hsa.session,
            gpu,
            priority,
            callback.zip(Some(data)),
        )?)
    }

    fn hsa_amd_counted_queue_release(hsa: &Library, queue: Address) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        hsa.queues.release_counted(&hsa.session, queue)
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
        let region = hsa.pools().region(region)?;
        let coherence =
            region.coherence.filter(|_| region.is_host()).ok_or(Status::INVALID_REGION)?;
        signal::find(&hsa.session, doorbell)?;
        let soft = SoftQueue::new(hsa.session.memory(), packets, coherence)?;
        soft.abi().queue_type.store(kind, Relaxed);
        soft.abi().features.store(features, Relaxed);
        soft.abi().doorbell_signal.store(doorbell.0, Relaxed);
        queue.set(hsa.queues.add(ClientQueue::Soft(Arc::new(soft))))
    }

    fn hsa_queue_destroy(hsa: &Library, queue: Address) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        hsa.queues.destroy(&hsa.session, queue)
    }

    fn hsa_queue_inactivate(hsa: &Library, queue: Address) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        hsa.queues.stop(&hsa.session, queue)
    }

    fn hsa_amd_queue_get_info(
        hsa: &Library,
        queue: Address,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        attributes::queue::get(&hsa.queues.get(queue)?, attribute, &required(value)?)
    }

    fn hsa_amd_queue_set_priority(hsa: &Library, queue: Address, priority: u32) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        let queue = hsa.queues.get(queue)?;
        let (priority, hardware) = (drivers_priority(priority)?, queue.hardware()?);
        hardware.check_settable()?;
        Ok(hardware.queue.set_priority(priority)?)
    }

    fn hsa_amd_queue_cu_set_mask(
        hsa: &Library,
        queue: Address,
        bits: u32,
        mask: In<u32>,
    ) -> Outcome {
        let queue = hsa.queues.get(queue)?;
        let (hardware, wanted) = (queue.hardware()?, mask.list(mask_words(bits)?)?);
        hardware.set_cu_mask(&hsa.session, (bits != 0).then_some(wanted))
    }

    fn hsa_amd_queue_cu_get_mask(
        hsa: &Library,
        queue: Address,
        bits: u32,
        mask: Option<Out<u32>>,
    ) -> Outcome {
        let (mask, queue) = (required(mask)?, hsa.queues.get(queue)?);
        Status::INVALID_ARGUMENT.unless(bits != 0)?;
        let mut words = queue.hardware()?.cu_mask(&hsa.session)?;
        words.resize(mask_words(bits)?, 0);
        mask.put(words.as_slice())
    }

    #[also(hsa_queue_load_read_index_acquire, hsa_queue_load_read_index_relaxed)]
    fn hsa_queue_load_read_index_scacquire(queue: UncheckedQueue) -> u64 {
        queue.with(|queue| queue.read_dispatch_id.load(Acquire))
    }

    #[also(hsa_queue_load_write_index_acquire, hsa_queue_load_write_index_relaxed)]
    fn hsa_queue_load_write_index_scacquire(queue: UncheckedQueue) -> u64 {
        queue.with(|queue| queue.write_dispatch_id.load(Acquire))
    }

    #[also(hsa_queue_store_read_index_release, hsa_queue_store_read_index_relaxed)]
    fn hsa_queue_store_read_index_screlease(queue: UncheckedQueue, index: u64) {
        queue.with(|queue| queue.read_dispatch_id.store(index, Release))
    }

    #[also(hsa_queue_store_write_index_release, hsa_queue_store_write_index_relaxed)]
    fn hsa_queue_store_write_index_screlease(queue: UncheckedQueue, index: u64) {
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
    fn hsa_queue_cas_write_index_scacq_screl(
        queue: UncheckedQueue,
        expected: u64,
        index: u64,
    ) -> u64 {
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
    fn hsa_queue_add_write_index_scacq_screl(queue: UncheckedQueue, count: u64) -> u64 {
        queue.with(|queue| queue.write_dispatch_id.fetch_add(count, AcqRel))
    }
);
