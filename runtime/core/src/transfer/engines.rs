//! The queues on a GPU's copy engines, one for each route. Any thread may call anything here.

use std::sync::Arc;

use super::engine_queue::{Ending, EngineQueue};
use super::gang::{self, Gang};
use super::request::Request;
use super::route::Route;
use crate::context::{GpuContext, Transfer};
use crate::error::Result;
use crate::signal::SignalRef;
use crate::sync::{Lazy, Mutex, rank};

/// All processes share a GPU's few engine queues (B3), so one takes no more than this beside its routes'.
const MOST_LENT: usize = 4;

pub(super) struct EngineQueues {
    /// By [`Route::number`]. The driver is asked once, since a copy on a queue that came later could
    /// pass those that kernels make meanwhile.
    queues: Vec<Lazy<Option<Arc<EngineQueue>>, { rank::TRANSFER_QUEUE }>>,
    /// By [`Route::number`] too.
    gangs: Vec<Mutex<Gang, { rank::COPY_ROUTE }>>,
    /// Each compute queue that has an engine queue of its own holds a clone.
    lent: Arc<()>,
    gpu: Arc<GpuContext>,
}

impl EngineQueues {
    pub fn new(gpu: Arc<GpuContext>) -> Self {
        let (queues, gangs) =
            (0..=Route::count(&gpu.node)).map(|_| (Lazy::default(), Mutex::default())).collect();
        Self { queues, gangs, lent: Arc::default(), gpu }
    }

    /// As [`EngineQueue::try_submit`] on the route's queue, if other engines can help with the copy.
    ///
    /// # Safety
    ///
    /// The memory and the signals stay valid until the copy is done.
    #[inline(never)]
    pub unsafe fn try_submit_ganged(
        &self,
        (route, request): (Route, &Request),
        transfer: &Transfer,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
        ending: Ending,
    ) -> Result<bool> {
        let Transfer::Copy { bytes: gang::LEAST_BYTES.., .. } = transfer else { return Ok(false) };
        let helpers = route.helpers(&self.gpu.context, &self.gpu, request)?;
        let (Some(leader), 1..) = (self.queue(route)?, helpers.len()) else { return Ok(false) };
        let mut gang = self.gangs[route.number()].lock();
        gang.recruit(&self.gpu, &helpers)?;
        // SAFETY: the caller vouches for the memory and the signals.
        Ok(unsafe { gang.try_submit((leader, helpers.len()), transfer, after, done, ending) })
    }

    /// The route's queue, unless kernels must stand in for it.
    pub fn queue(&self, route: Route) -> Result<Option<&Arc<EngineQueue>>> {
        if !self.has_engine_for(route) {
            return Ok(None);
        }
        if route == Route::ToHost && self.must_take_turns() {
            self.queue(Route::ToDevice)?;
        }
        let create =
            || EngineQueue::create(&self.gpu, route, true).map(|queue| queue.map(Arc::new));
        self.queues[route.number()].get_or_build(create).map(Option::as_ref)
    }

    /// A further queue for the route, with a token to keep as long as the queue.
    pub fn lend(&self, route: Route) -> Result<Option<(EngineQueue, Arc<()>)>> {
        let token = self.lent.clone();
        if !self.has_engine_for(route) || Arc::strong_count(&token) > MOST_LENT + 1 {
            return Ok(None);
        }
        // The shared queues take their turns first. Any engine can then upload.
        if self.must_take_turns()
            && (self.queue(Route::ToHost)?.is_none() || route == Route::ToHost)
        {
            return Ok(None);
        }
        Ok(EngineQueue::create(&self.gpu, route, false)?.map(|queue| (queue, token)))
    }

    fn has_engine_for(&self, route: Route) -> bool {
        route != Route::Shader && self.gpu.context.config.use_sdma && self.gpu.has_copy_engines()
    }

    /// An older driver deals out the engines in turn, from the first, which may only upload (B12).
    fn must_take_turns(&self) -> bool {
        self.gpu.chip.family.sdma.first_engine_only_uploads
            && !self.gpu.context.connection.interface.can_choose_sdma_engine()
    }
}
