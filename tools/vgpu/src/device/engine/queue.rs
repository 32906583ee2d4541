//! A hardware queue of either kind.

use std::ops::Range;
use std::sync::Arc;

use super::aql::AqlEngine;
use super::context::Context;
use super::scheduler::Scheduler;
use super::sdma::SdmaEngine;
use super::status::QueueStatus;
use crate::device::gpu::Gpu;
use crate::device::hardware::Hardware;
use crate::device::seam::{QueueKind, QueueSetup};
use crate::report::Stop;

enum Engine {
    Aql(AqlEngine),
    Sdma(SdmaEngine),
}

pub(super) struct Queue {
    pub setup: QueueSetup,
    pub status: Arc<QueueStatus>,
    gpu: Arc<Gpu>,
    engine: Engine,
}

impl Queue {
    /// A queue that is suspended.
    pub fn new(
        hardware: &Hardware,
        scheduler: &Scheduler,
        setup: QueueSetup,
    ) -> Result<Self, Stop> {
        let (gpu, status) =
            (&*hardware.gpus[setup.gpu], Arc::new(QueueStatus::new(setup.doorbell.id())));
        *status.units.lock() = gpu.chip.units().collect();
        let context = Context { hardware, scheduler, gpu, setup: &setup, status: &status };
        let engine = match setup.kind {
            QueueKind::Aql => Engine::Aql(AqlEngine::new(&context)?),
            QueueKind::Sdma => Engine::Sdma(SdmaEngine::new(&context)?),
        };
        Ok(Self { gpu: hardware.gpus[setup.gpu].clone(), setup, status, engine })
    }

    pub fn update(&mut self, ring: Range<u64>, active: bool) {
        self.setup.ring = ring;
        self.status.set_active(active);
        self.reconnect();
    }

    pub fn reconnect(&mut self) {
        if let Engine::Aql(aql) = &mut self.engine {
            aql.reconnect(&self.gpu, &self.status);
        }
    }

    /// Does a bounded amount of the queue's work, and says whether there was any.
    pub fn step(&mut self, hardware: &Hardware, scheduler: &Scheduler) -> bool {
        let Self { setup, status, gpu, engine } = self;
        if gpu.is_stopped() || !status.is_active() {
            return false;
        }
        let context = Context { hardware, scheduler, gpu, setup, status };
        let stepped = match engine {
            Engine::Aql(aql) => aql.step(&context),
            Engine::Sdma(sdma) => sdma.step(&context),
        };
        stepped.map_err(|stop| hardware.stop(gpu, stop)).unwrap_or(true)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.status.destroy();
    }
}
