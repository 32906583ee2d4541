//! The queues on a GPU's copy engines, one for each route. Any thread may call anything here.

use std::sync::Arc;

use super::engine_queue::EngineQueue;
use super::route::Route;
use crate::context::GpuContext;
use crate::error::Result;
use crate::sync::{Lazy, rank};

pub(super) struct EngineQueues {
    /// By [`Route::number`]. The driver is asked once, since a copy on a queue that came later could
    /// pass those that kernels make meanwhile.
    queues: Vec<Lazy<Option<Arc<EngineQueue>>, { rank::TRANSFER_QUEUE }>>,
    gpu: Arc<GpuContext>,
}

impl EngineQueues {
    pub fn new(gpu: Arc<GpuContext>) -> Self {
        Self { queues: (0..=Route::count(&gpu.node)).map(|_| Lazy::default()).collect(), gpu }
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
