//! The root of the core.

use std::sync::Arc;

use hsa_loader::TargetId;
use kfd_sys::{Driver, Linux};

use super::Config;
use super::builtins::Transfer;
use super::context::Context;
use super::copy::{Engines, Route};
use super::events::FaultListener;
use super::memory::{Allocation, Coherence, Location, Memory, Pool, Usage};
use super::process::{Gpu, Process};
use super::queue::{ComputeQueue, CuMask, QueueOptions};
use super::signal::SignalPool;
use super::sync::ProcessLock;
use crate::{Error, Result};

/// What the driver keeps for as long as the process lives (P2, E1). One runtime after another can
/// use it, but not two at once.
#[derive(Clone)]
pub struct Connection {
    pub signals: Arc<SignalPool>,
}

impl Connection {
    /// Connects to a driver that this process has not used.
    pub fn open(driver: Arc<dyn Driver>) -> Result<Self> {
        Ok(Self { signals: SignalPool::new(Arc::new(Process::open(driver)?)) })
    }

    /// The connection to the running kernel. It is made once, and once more in a forked child.
    pub fn system() -> Result<Self> {
        static SYSTEM: ProcessLock<Option<Connection>> = ProcessLock::new();
        let mut system = SYSTEM.lock();
        match &*system {
            Some(connection) if !connection.signals.process().kfd.is_inherited() => {
                Ok(connection.clone())
            }
            _ => Ok(system.insert(Self::open(Arc::new(Linux))?).clone()),
        }
    }
}

/// One runtime, from start to shutdown.
pub struct Runtime {
    engines: Arc<[Engines]>,
    context: Arc<Context>,
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.engines = Arc::default();
        if self.context.runaway.exists() && !self.process().kfd.is_inherited() {
            self.context.stop_monitor();
        }
    }
}

impl Runtime {
    pub fn start(connection: Connection, config: Config, on_fault: Option<FaultListener>) -> Self {
        let context = Context::new(connection.signals, config, on_fault);
        let engines =
            context.process.gpus.iter().map(|gpu| Engines::new(context.clone(), gpu.index));
        let engines: Arc<[Engines]> = engines.collect();
        // The engines keep the allocator, which must not keep them.
        let clearers = Arc::downgrade(&engines);
        context.memory.clear_with(Box::new(move |gpu, object, range| {
            let engines =
                clearers.upgrade().ok_or_else(|| Error::invalid("the runtime has ended"))?;
            let (to, bytes) = (range.start, range.end - range.start);
            // SAFETY: the range lies in `object`, which is mapped there, and no allocation has it.
            unsafe {
                engines[gpu].run(Route::Shader, Transfer::Fill { to, pattern: [0; 16], bytes })
            }
            .inspect_err(|_| engines[gpu].keep_until_shutdown(object.clone()))
        }));
        Self { engines, context }
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn process(&self) -> &Arc<Process> {
        &self.context.process
    }

    /// The GPUs that the user is shown, in the user's order. There may be none.
    pub fn visible(&self) -> impl ExactSizeIterator<Item = &Gpu> {
        self.context.view.gpus.iter().map(|&index| &self.process().gpus[index])
    }

    /// What the GPU is reported as, and what users' code objects must suit (L2).
    pub fn target(&self, gpu: &Gpu) -> TargetId {
        self.context.view.target(gpu)
    }

    /// What was wrong with the environment variables, a line for each.
    pub fn complaints(&self) -> &[String] {
        &self.context.config.complaints
    }

    pub fn signals(&self) -> &Arc<SignalPool> {
        &self.context.signals
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.context.memory
    }

    pub fn engines(&self, gpu: &Gpu) -> &Engines {
        &self.engines[gpu.index]
    }

    pub fn create_queue(&self, gpu: &Gpu, options: QueueOptions) -> Result<ComputeQueue> {
        self.engines(gpu).prepare()?;
        let queue = ComputeQueue::create(&self.context, gpu, options)?;
        if self.cu_limit(gpu).is_some() {
            let mask = self.cu_mask(gpu, None).map_err(|error| error.context("HSA_CU_MASK"))?;
            queue.set_cu_mask(&mask.words)?;
        }
        Ok(queue)
    }

    /// The compute units of `wanted`, or of the whole GPU, that the configuration lets a queue use.
    pub fn cu_mask(&self, gpu: &Gpu, wanted: Option<&[u32]>) -> Result<CuMask> {
        CuMask::new(gpu, wanted, self.cu_limit(gpu))
    }

    fn cu_limit(&self, gpu: &Gpu) -> Option<&[u32]> {
        let place = self.visible().position(|other| other.index == gpu.index)?;
        self.context.config.cu_masks.get(&place).map(Vec::as_slice)
    }

    /// Host memory for bytes on their way to or from a GPU.
    pub fn allocate_staging(&self, gpu: &Gpu, bytes: usize) -> Result<Allocation> {
        let usage = Usage::data(Coherence::Fine).near(self.process(), gpu);
        self.memory().allocate(Pool { location: Location::Host, usage }, bytes)
    }

    /// The VRAM that could still be allocated.
    pub fn available_memory(&self, gpu: &Gpu) -> Result<u64> {
        let mut spare = self.memory().spare_bytes(Location::Gpu(gpu.index));
        if gpu.chip.is_apu {
            spare += self.memory().spare_bytes(Location::Host);
        }
        Ok(gpu.available_memory(self.process())? + spare)
    }
}
