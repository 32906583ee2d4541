//! Submitting work.

mod batch;
mod builder;
mod cooperative;
mod kernargs;
mod stream;
mod transfers;

pub use batch::Batch;
pub use builder::{Priority, QueueBuilder};
pub(crate) use cooperative::CooperativeSlot;

use std::fmt;

use hsa_core::driver::ParentOnly;

use self::cooperative::CooperativeLaunches;
use self::stream::Stream;
use super::{
    Args, Buffer, Command, Device, Element, Fence, Graph, Kernel, Launch, Timestamp, Timing,
};
use crate::{Error, ErrorKind, Result};

/// A hardware queue on one GPU. It runs its work in order, one piece at a time.
///
/// Submitting takes no lock, allocates nothing and makes no system call, unless the queue is full or
/// must wait for another. Work waits for other queues' conflicting uses of its buffers by itself.
///
/// A trap or a fault fails the queue: its unfinished fences and all later calls return that error.
/// Drop it to release the buffers that it was reading. Dropping a queue does not wait for its
/// work, which still runs.
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let (mut first, mut second) = (device.queue()?, device.queue()?);
/// let (mut vram, mut host) = (device.alloc::<u32>(3)?, device.alloc_host(3)?);
/// first.fill(&mut vram, 7)?;
/// // The copy waits for the other queue's fill, and the read for the copy.
/// second.copy(&mut host, &vram)?;
/// assert_eq!(host.read()?, [7, 7, 7]);
/// # Ok::<(), hsa::Error>(())
/// ```
pub struct Queue {
    stream: ParentOnly<Stream>,
    /// Whether it was given some of the compute units.
    is_restricted: bool,
    /// Set by its first cooperative launch.
    cooperative: Option<CooperativeLaunches>,
    device: Device,
}

impl Queue {
    fn new(device: &Device, priority: u32) -> Result<Self> {
        device.free_unused()?;
        let stream =
            ParentOnly::new(device.gpu().render.fork_mark(), Stream::new(device, priority)?);
        Ok(Self { stream, is_restricted: false, cooperative: None, device: device.clone() })
    }

    /// The GPU that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Starts a batch, which submits several pieces of work for the cost of one.
    #[inline]
    pub fn batch(&mut self) -> Batch<'_> {
        Batch { device: &self.device, stream: &mut self.stream }
    }

    /// Submits a kernel. The borrows of its buffers end when this returns.
    ///
    /// # Safety
    ///
    /// With this launch and these arguments, the kernel stays inside its buffers, its LDS and its
    /// stack, and does not write a buffer that was passed as an [`In`](super::In). The runtime sees
    /// only the buffers in `args`: the caller keeps and orders any memory reached another way, and
    /// holds no slice of it from [`HostBuffer`](super::HostBuffer) that conflicts with the kernel.
    ///
    /// The module's constructors run first if they have not, with the duties of
    /// [`Module::construct`](super::Module::construct).
    #[inline]
    pub unsafe fn dispatch<P>(
        &mut self,
        kernel: &Kernel<P>,
        launch: Launch,
        args: impl Args<P>,
    ) -> Result<Fence> {
        // Counted first, since an atomic operation waits for every store before it.
        let source = self.stream.source.clone();
        let mut batch = self.batch();
        // SAFETY: the caller promises that the kernel stays in bounds.
        unsafe { batch.dispatch_inlined(&kernel.loaded, &launch, &args) }?;
        Ok(Fence { source, number: batch.finish() })
    }

    /// As [`Self::dispatch`], and has the GPU time the kernel.
    ///
    /// # Safety
    ///
    /// As for [`Self::dispatch`].
    pub unsafe fn dispatch_timed<P>(
        &mut self,
        kernel: &Kernel<P>,
        launch: Launch,
        args: impl Args<P>,
    ) -> Result<Timing> {
        let stamps = self.batch().new_stamps()?;
        let was_timed = std::mem::replace(&mut self.stream.is_timed, true);
        self.stream.stamps = Some(stamps.clone());
        // SAFETY: the caller promises that the kernel stays in bounds.
        let fence = unsafe { self.dispatch(kernel, launch, args) };
        (self.stream.is_timed, self.stream.stamps) = (was_timed, None);
        Ok(Timing { fence: fence?, stamps, device: self.device.clone() })
    }

    /// Has the GPU note the time when it has done all earlier work of this queue.
    pub fn timestamp(&mut self) -> Result<Timestamp> {
        self.stream.check()?;
        let stamps = self.batch().new_stamps()?;
        let fence = self.submit_one(|batch| batch.stream.stage_stamp(stamps.clone()))?;
        Ok(Timestamp(Timing { fence, stamps, device: self.device.clone() }))
    }

    /// Submits a fill. The size of `T` must be 1, 2, 4, 8 or 16, which the compiler checks.
    pub fn fill<T: Element>(&mut self, buffer: &mut impl Buffer<T>, value: T) -> Result<Fence> {
        self.submit_one(|batch| batch.fill(buffer, value))
    }

    /// Submits a command that was made for this queue's GPU.
    ///
    /// # Safety
    ///
    /// This call must be one that could borrow the command's buffers as making it did: exclusively
    /// those that it writes, and shared those that it reads. So no other thread uses them against
    /// those borrows during the call, and no slice from [`HostBuffer`](super::HostBuffer) that such a
    /// borrow would end is used afterwards. Ask the buffer for a new slice, which waits for the work.
    ///
    /// A dispatch must also meet the duties of [`Self::dispatch`], with what its buffers hold now.
    pub unsafe fn enqueue(&mut self, command: &Command) -> Result<Fence> {
        // SAFETY: the caller promises both that it stays in bounds and that its buffers are free.
        self.submit_one(|batch| unsafe { batch.enqueue(command) })
    }

    /// Submits all the steps of a graph that was made for this queue's GPU. That takes one doorbell if
    /// they fit the queue.
    ///
    /// # Safety
    ///
    /// As for [`Self::enqueue`] of each step, as it is now.
    pub unsafe fn replay(&mut self, graph: &Graph) -> Result<Fence> {
        // SAFETY: the caller promises both that it stays in bounds and that its buffers are free.
        self.submit_one(|batch| unsafe { batch.replay(graph) })
    }

    /// The end of all that it has been given so far.
    pub fn fence(&mut self) -> Fence {
        self.batch().submit()
    }

    /// Holds up this queue's later work until `fence` is done. The GPU does the waiting, and no thread
    /// of the host's. If the fence's work fails, this queue fails too.
    pub fn wait_for(&mut self, fence: &Fence) -> Result<()> {
        self.batch().wait_for(fence)
    }

    /// Blocks until all its work is done.
    pub fn synchronize(&mut self) -> Result<()> {
        self.fence().wait()?;
        self.device.free_unused()
    }

    /// Ends its unfinished work now, even a kernel that would never end. That work fails with
    /// [`ErrorKind::Aborted`], as it would after a trap. Other queues go on, unless they wait for it.
    ///
    /// It fails if the driver cannot stop the queue, whose memory is then kept for good.
    pub fn abort(mut self) -> Result<()> {
        self.device.gpu().render.check_owner()?;
        // Nothing may ring its doorbell once it has stopped.
        drop(self.batch());
        let cause = format!("the program ended a queue on {}", self.device);
        let error = Error::new(ErrorKind::Aborted, cause);
        self.stream.timeline.fail(error.clone());
        self.cooperative.iter().for_each(|launches| launches.abort(&error));
        self.stream.hardware.stop().map_err(|error| error.context("cannot end a queue"))
    }

    fn submit_one(&mut self, add: impl FnOnce(&mut Batch<'_>) -> Result<()>) -> Result<Fence> {
        let mut batch = self.batch();
        add(&mut batch)?;
        Ok(batch.submit())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // This submits what a batch that was forgotten has left.
        drop(self.batch());
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("device", &self.device).finish_non_exhaustive()
    }
}
