//! Waiting for submitted work.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crate::Result;
use crate::Runtime;
use crate::timeline::{Point, Timeline};
use crate::wakers::{Ticket, Wakers};

/// The end of a submission, and of everything before it on its queue.
///
/// It can be waited for, polled or awaited, from any thread and on any executor. If the work fails,
/// each of these returns the error. Dropping it does not affect the work.
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let (mut queue, mut buffer) = (device.queue()?, device.alloc::<u32>(1000)?);
/// let first = queue.fill(&mut buffer, 1)?;
/// queue.fill(&mut buffer, 2)?.wait()?;
/// assert!(first.is_done()?);
///
/// pollster::block_on(async { queue.fill(&mut buffer, 3)?.await })?;
/// # Ok::<(), hsa::Error>(())
/// ```
#[derive(Clone)]
pub struct Fence {
    pub(crate) source: Arc<FenceSource>,
    pub(crate) number: u64,
}

/// What the fences of a queue keep alive, behind one reference count.
pub(crate) struct FenceSource {
    pub timeline: Arc<Timeline>,
    pub runtime: Runtime,
}

impl Fence {
    pub(crate) fn point(&self) -> Point {
        Point { timeline: self.source.timeline.clone(), number: self.number }
    }

    /// Blocks until the work is done. The thread spins briefly, then sleeps.
    pub fn wait(&self) -> Result<()> {
        self.check_owner()?;
        self.seen(Some(self.source.timeline.wait_forever(self.number))).map(drop)
    }

    /// Blocks for at most `timeout`, and returns whether the work is done.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        self.check_owner()?;
        let deadline = Instant::now().checked_add(timeout);
        self.seen(self.source.timeline.wait(self.number, deadline))
    }

    /// Whether the work is done. It makes no system call.
    pub fn is_done(&self) -> Result<bool> {
        self.check_owner()?;
        self.seen(self.source.timeline.outcome(self.number))
    }

    /// The program may exit as soon as it knows the outcome, so a trace hears of it first.
    fn seen(&self, outcome: Option<Result<()>>) -> Result<bool> {
        self.source.runtime.trace_finished_work();
        Ok(outcome.transpose()?.is_some())
    }

    fn check_owner(&self) -> Result<()> {
        Ok(self.source.runtime.session().connection().kfd().check_owner()?)
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fence").field("done", &self.is_done()).finish()
    }
}

impl IntoFuture for Fence {
    type Output = Result<()>;
    type IntoFuture = FenceFuture;

    fn into_future(self) -> FenceFuture {
        FenceFuture { fence: self, ticket: None }
    }
}

/// An awaited [`Fence`]. The runtime's event thread wakes its task, so a waker must not block.
#[derive(Debug)]
#[must_use = "a future does nothing unless it is awaited"]
pub struct FenceFuture {
    fence: Fence,
    ticket: Option<Ticket>,
}

impl FenceFuture {
    fn watch(&mut self, waker: Waker) -> Result<()> {
        let FenceSource { timeline, runtime } = &*self.fence.source;
        match self.ticket {
            Some(ticket) => timeline.wakers.replace(ticket, waker),
            None => self.ticket = Some(Wakers::add(runtime.session(), self.fence.point(), waker)?),
        }
        Ok(())
    }
}

impl Drop for FenceFuture {
    fn drop(&mut self) {
        // In a forked child, a thread that is gone may hold the lock.
        if let Some(ticket) = self.ticket.filter(|_| self.fence.check_owner().is_ok()) {
            self.fence.source.timeline.wakers.remove(ticket);
        }
    }
}

impl Future for FenceFuture {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if !self.fence.is_done()? {
            self.watch(context.waker().clone())?;
            // The event thread may have woken the previous waker just now.
            if !self.fence.is_done()? {
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }
}
