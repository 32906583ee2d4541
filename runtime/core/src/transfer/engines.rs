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

pub(super) struct EngineQueues {
    /// By [`Route::number`]. The driver is asked once, since a copy on a queue that came later could
    /// pass those that kernels make meanwhile.
    queues: Vec<Lazy<Option<Arc<EngineQueue>>, { rank::TRANSFER_QUEUE }>>,
    /// By [`Route::number`] too.
    gangs: Vec<Mutex<Gang, { rank::COPY_ROUTE }>>,
    gpu: Arc<GpuContext>,
}

impl EngineQueues {
    pub fn new(gpu: Arc<GpuContext>) -> Self {
        let (queues, gangs) =
            (0..=Route::count(&gpu.node)).map(|_| (Lazy::default(), Mutex::default())).collect();
        Self { queues, gangs, gpu }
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
        let (gpu, context) = (&self.gpu, &self.gpu.context);
        if route == Route::Shader || !context.config.use_sdma || !gpu.has_copy_engines() {
            return Ok(None);
        }
        // An older driver deals out the engines in turn, from the first (B12).
        if route == Route::ToHost
            && gpu.chip.family.sdma.first_engine_only_uploads
            && !context.connection.interface.can_choose_sdma_engine()
        {
            self.queue(Route::ToDevice)?;
        }
        let create = || EngineQueue::create(gpu, route).map(|queue| queue.map(Arc::new));
        self.queues[route.number()].get_or_build(create).map(Option::as_ref)
    }
}
