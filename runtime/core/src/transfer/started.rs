//! Work that one of the runtime's own queues has been given, and that a thread will wait for.

use crate::context::GpuContext;
use crate::error::Result;
use crate::queue::ComputeQueue;
use crate::signal::Signal;

pub(super) struct Started<'a> {
    pub gpu: &'a GpuContext,
    /// Absent for a copy engine, which fails only with its GPU.
    pub queue: Option<&'a ComputeQueue>,
    pub signal: Signal,
    /// The work is done when the signal has fallen to this.
    pub end: i64,
}

impl Started<'_> {
    pub fn wait(self) -> Result<()> {
        let (signal, context) = (self.signal.get(), &self.gpu.context);
        let check = || self.queue.map_or_else(|| self.gpu.check(), ComputeQueue::check);
        let outcome = context.signals.events.wait_forever([signal.event_id()], || {
            if signal.load() <= self.end { Some(Ok(())) } else { check().err().map(Err) }
        });
        outcome.inspect_err(|_| context.deferred.keep_until_stopped(self.signal))
    }
}
