//! Counted queues: a few for each GPU and priority, which any number of users share.
//!
//! Each user has an address of its own for the queue. The GPU's queues last until the shutdown, unless
//! they fail or are inactivated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::machine::GpuIndex;
use hsa_core::queue::QueueAlias;
use hsa_core::sync::{Mutex, rank};

use super::hardware::HardwareQueue;
use crate::status::Outcome;

type GpuAndPriority = (GpuIndex, u32);

/// The lock also orders the changes to each queue's count of users.
#[derive(Default)]
pub(super) struct CountedQueues(
    Mutex<BTreeMap<GpuAndPriority, Vec<Arc<HardwareQueue>>>, { rank::COUNTED_QUEUES }>,
);

/// One user's address for a counted queue.
pub struct CountedHandle {
    pub(super) alias: QueueAlias,
    pub(super) hardware: Arc<HardwareQueue>,
}

fn is_usable(hardware: &HardwareQueue) -> bool {
    let queue = &hardware.queue;
    !queue.is_stopped() && queue.check().is_ok() && !hardware.errors.has_reported()
}

impl CountedQueues {
    /// Adds a user to a new queue, or to the least used one if there are `most` already.
    pub fn join(
        &self,
        kind: GpuAndPriority,
        most: usize,
        new: impl FnOnce() -> Outcome<Arc<HardwareQueue>>,
    ) -> Outcome<Arc<HardwareQueue>> {
        let mut pools = self.0.lock();
        let pool = pools.entry(kind).or_default();
        pool.retain(|it| is_usable(it));
        let is_full = pool.len() >= most;
        let hardware = match pool.iter().filter(|_| is_full).min_by_key(|it| it.counted_users()) {
            Some(least_used) => least_used.clone(),
            None => new().inspect(|it| pool.push(it.clone()))?,
        };
        hardware.counted_users.iter().for_each(|users| _ = users.fetch_add(1, Relaxed));
        Ok(hardware)
    }

    /// Returns whether that was the last user of a queue that will get no more.
    pub fn leave(&self, hardware: &HardwareQueue) -> bool {
        let _pools = self.0.lock();
        let users = hardware.counted_users.as_ref();
        users.is_some_and(|it| it.fetch_sub(1, Relaxed) == 1) && !is_usable(hardware)
    }
}
