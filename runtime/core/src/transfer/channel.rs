//! The queue that makes one route's asynchronous copies, in order.
//!
//! It is a copy engine's if there is one to have, and otherwise a queue of kernels.

use std::sync::Arc;

use super::engine_queue::{Ending, EngineQueue};
use super::kernel_queue::{Job, KernelQueue};
use crate::context::{GpuContext, Transfer};
use crate::error::Result;
use crate::queue::QueueOptions;
use crate::report::{Cause, Failure};
use crate::signal::SignalRef;

/// A copy that waits takes two, so this holds about as many of those as an engine's ring does.
const KERNEL_PACKETS: u32 = 16384;

#[expect(clippy::large_enum_variant, reason = "a box would cost every copy a load")]
pub(super) enum Channel {
    Engine(Arc<EngineQueue>),
    Kernels(KernelQueue),
}

impl Channel {
    pub fn of_kernels(gpu: &Arc<GpuContext>) -> Result<Self> {
        let (weak, index) = (Arc::downgrade(&gpu.context), gpu.index);
        let report = move |failure: &Failure| {
            // A failure of the whole GPU has been reported already.
            if let (Cause::Exception(_), Some(context)) = (failure.cause, weak.upgrade()) {
                context.report(index, failure);
            }
        };
        let options = QueueOptions {
            on_failure: Some(Box::new(report)),
            ..QueueOptions::new(KERNEL_PACKETS)
        };
        KernelQueue::create(gpu, options).map(Self::Kernels)
    }

    /// Does what a copy needs from the driver, so that [`Self::try_submit`] needs nothing.
    #[inline]
    pub fn prepare(&self, timed: bool) -> Result<()> {
        let Self::Kernels(kernels) = self else { return Ok(()) };
        let queue = kernels.announced().queue();
        queue.check()?;
        if timed { queue.set_profiling(true) } else { Ok(()) }
    }

    /// Starts a copy once each of `after` is zero, and decrements `done` at its end. Returns false
    /// if the queue cannot do that now. It never blocks, since what fills the queue may be waiting
    /// for the caller.
    ///
    /// # Safety
    ///
    /// The memory is mapped on the GPU. It and the signals stay valid until the copy is done.
    #[inline]
    pub unsafe fn try_submit(
        &self,
        transfer: &Transfer,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
        ending: Ending,
    ) -> Result<bool> {
        // SAFETY: the caller vouches for the memory and the signals.
        unsafe {
            match self {
                Self::Engine(engine) => Ok(engine.try_submit(transfer, after, done, ending)),
                Self::Kernels(kernels) => kernels.try_submit(*transfer, after, done),
            }
        }
    }

    /// Clears `signal` once every copy that was submitted is done.
    ///
    /// # Safety
    ///
    /// The signal outlives the queue, and the previous mark has been reached.
    pub unsafe fn mark(&self, signal: SignalRef<'_>) -> Result<()> {
        signal.store(1);
        // SAFETY: the caller keeps the signal, and each copy has left room for one mark.
        unsafe {
            match self {
                Self::Engine(engine) => engine.mark(signal),
                Self::Kernels(kernels) => kernels.submit(Job::Barrier, signal)?,
            }
        }
        Ok(())
    }
}
