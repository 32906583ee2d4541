//! A client's queue that a GPU serves.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use hsa_core::queue::{ComputeQueue, QueueOptions};
use hsa_core::sync::{Mutex, rank};
use hsa_core::{Gpu, Session};

use super::errors::{ErrorCallback, ErrorCallbacks};
use crate::ffi::Address;
use crate::status::{Outcome, Status};

pub struct HardwareQueue {
    pub queue: ComputeQueue,
    pub(super) is_cooperative: bool,
    /// How many users a counted queue has. Relaxed: it changes under the lock of those queues.
    pub(super) counted_users: Option<AtomicU32>,
    pub(super) is_stopping: AtomicBool,
    pub(super) errors: Arc<ErrorCallbacks>,
    /// What the client set last, if it has.
    cu_mask: Mutex<Option<Vec<u32>>, { rank::CU_MASK }>,
}

impl HardwareQueue {
    pub(super) fn new(
        gpu: &Gpu,
        options: QueueOptions,
        callback: Option<(ErrorCallback, Address)>,
    ) -> Outcome<Self> {
        let errors = Arc::<ErrorCallbacks>::default();
        errors.add_user(callback);
        let queue =
            gpu.create_queue(QueueOptions { on_failure: Some(errors.handler()), ..options })?;
        queue.share()?;
        let (is_cooperative, counted_users, is_stopping, cu_mask) = Default::default();
        let this = Self { queue, is_cooperative, counted_users, is_stopping, errors, cu_mask };
        this.errors.set_address(this.address());
        Ok(this)
    }

    pub(super) fn address(&self) -> Address {
        std::ptr::from_ref(self.queue.ring().abi()) as Address
    }

    /// How many users it has, if it is a counted queue.
    pub fn counted_users(&self) -> Option<u32> {
        self.counted_users.as_ref().map(|users| users.load(Relaxed))
    }

    /// Fails for a counted queue, whose other users rely on its priority and its compute units.
    pub fn check_settable(&self) -> Outcome {
        match self.counted_users {
            None => Ok(()),
            Some(_) => Err(Status::INVALID_QUEUE.because("a counted queue's settings are shared")),
        }
    }

    /// Lets the event thread serve an error that the queue has met, which stopping it would discard.
    pub(super) fn collect_error(&self, session: &Session) {
        const LIMIT: Duration = Duration::from_secs(1);
        if self.queue.ring().abi().write_dispatch_id.load(Relaxed) != 0
            && let Ok(monitor) = session.event_thread()
            && !self.errors.has_reported()
        {
            monitor.catch_up(LIMIT);
        }
    }

    fn gpu<'a>(&self, session: &'a Session) -> Outcome<&'a Gpu> {
        Ok(session.gpu(self.queue.gpu().index).ok_or(Status::INVALID_AGENT)?)
    }

    /// `None` stands for all compute units.
    pub fn set_cu_mask(&self, session: &Session, wanted: Option<&[u32]>) -> Outcome {
        self.check_settable()?;
        let mask = self.gpu(session)?.cu_mask(wanted)?;
        let mut current = self.cu_mask.lock();
        self.queue.set_cu_mask(&mask.words)?;
        *current = Some(mask.words);
        Status::CU_MASK_REDUCED.unless(!mask.reduced)
    }

    pub fn cu_mask(&self, session: &Session) -> Outcome<Vec<u32>> {
        let set = self.cu_mask.lock().clone();
        set.map_or_else(|| Ok(self.gpu(session)?.cu_mask(None)?.words), Ok)
    }
}
