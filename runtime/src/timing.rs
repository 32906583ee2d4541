//! How long work took, by the GPU's clock.

use std::fmt;

use std::time::Duration;

use hsa_core::signal::Signal;

use crate::Result;
use crate::{Device, Fence};

/// A dispatch that the GPU's own clock times, from [`Queue::dispatch_timed`](super::Queue::dispatch_timed).
///
/// ```
/// # use hsa::{In, Launch, Out};
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
/// # let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
/// # let (x, mut y, mut queue) = (device.alloc(1000)?, device.alloc(1000)?, device.queue()?);
/// // SAFETY: each work-item touches one element of each buffer.
/// let timing = unsafe { queue.dispatch_timed(&saxpy, Launch::new(1000, 64), (2.0, &x, &mut y)) }?;
/// println!("saxpy took {:?}", timing.wait()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Timing {
    pub(crate) fence: Fence,
    /// The GPU writes the start and the end into it (C2).
    pub(crate) stamps: Signal,
    pub(crate) device: Device,
}

impl Timing {
    /// The end of the dispatch.
    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// Blocks until the kernel is done, and returns how long it ran. Time in the queue is left out.
    pub fn wait(&self) -> Result<Duration> {
        self.fence.wait()?;

        let [start, end] = self.device.gpu().system_time(self.stamps.get().stamps())?;
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }
}

impl fmt::Debug for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timing").field("fence", &self.fence).finish_non_exhaustive()
    }
}

/// A point of a queue that the GPU's own clock marks, from [`Queue::timestamp`](super::Queue::timestamp).
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// # let (mut buffer, mut queue) = (device.alloc::<u32>(1000)?, device.queue()?);
/// let start = queue.timestamp()?;
/// queue.fill(&mut buffer, 1)?;
/// queue.fill(&mut buffer, 2)?;
/// println!("both took {:?}", queue.timestamp()?.since(&start)?);
/// # Ok::<(), hsa::Error>(())
/// ```
#[derive(Debug)]
pub struct Timestamp(pub(crate) Timing);

impl Timestamp {
    /// It is done when the queue has passed the point.
    pub fn fence(&self) -> &Fence {
        &self.0.fence
    }

    /// Blocks until both points are passed, and returns the time from `earlier` to this one. That is
    /// zero if this one came first. They may be on different queues and GPUs.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        let both = [&earlier.0, &self.0];
        both.iter().try_for_each(|it| it.fence.wait())?;
        let (gpus, [start, end]) =
            (both.map(|it| it.device.gpu()), both.map(|it| it.stamps.get().stamps()[1]));
        // One translation keeps two stamps of one clock in order.
        let [start, end] = match earlier.0.device == self.0.device {
            true => gpus[0].system_time([start, end])?,
            false => [gpus[0].system_time([start])?[0], gpus[1].system_time([end])?[0]],
        };
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }
}
