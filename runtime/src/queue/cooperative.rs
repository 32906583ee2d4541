//! Launches whose groups are all resident at once, so that they can wait for each other.
//!
//! Two of those could each hold half of the GPU and wait for the rest, and only one queue can have the
//! hardware's barrier (Q15). So all of a GPU's go to one queue, which those that need it share.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hsa_core::machine::Packet;
use hsa_core::queue::NORMAL_PRIORITY;
use hsa_core::sync::{Mutex, rank};
use kfd_sys::aql::Dispatch;
use zerocopy::IntoBytes;

use super::Queue;
use crate::args::Listed;
use crate::buffer::Sealed;
use crate::plan::{DispatchPlan, Plan};
use crate::timeline::Point;
use crate::uses::UseKind;
use crate::{Args, Device, DeviceBuffer, Error, Fence, Kernel, Launch, Occupancy, Result};

/// The device library's `mg_info` has twelve words. For a single grid, all but this one start as zero.
const BARRIER_WORDS: usize = 12;
const GROUP_COUNT: usize = 10;
/// How long another thread may take to drop the queue before this one.
const TIME_TO_DROP: Duration = Duration::from_secs(1);

/// It is empty until the first launch, and after a failure.
type CooperativeQueue = Mutex<Option<Launcher>, { rank::COOPERATIVE_QUEUE }>;

/// A queue's share in its GPU's cooperative queue.
pub(super) struct CooperativeLaunches {
    shared: Arc<CooperativeQueue>,
    /// The first and the last submission there of each launch that may be unfinished, oldest first.
    launches: VecDeque<(u64, Point)>,
}

impl CooperativeLaunches {
    /// Fails the unfinished ones. The shared queue is stopped once the work before them is done.
    pub fn abort(&self, error: &Error) {
        // A thread that holds the lock may be waiting for this work.
        for (first, last) in self.launches.iter().filter(|(_, last)| !last.is_settled()) {
            last.timeline.fail_from(*first, error.clone());
        }
        drop_if_failed(&mut self.shared.lock());
    }
}

fn drop_if_failed(launcher: &mut Option<Launcher>) {
    launcher.take_if(|launcher| launcher.queue.stream.check().is_err());
}

struct Launcher {
    queue: Queue,
    barrier: DeviceBuffer<u32>,
}

/// What a runtime knows of a GPU's cooperative queue. Owning that would keep the runtime itself.
#[derive(Default)]
pub(crate) struct CooperativeSlot {
    queue: Weak<CooperativeQueue>,
    latest: Option<Point>,
}

fn slot(device: &Device) -> &Mutex<CooperativeSlot> {
    &device.runtime().0.cooperative[device.index()]
}

impl Launcher {
    /// It waits for the work of a cooperative queue that has been dropped, which still has the barrier.
    fn new(device: &Device) -> Result<Self> {
        let earlier = slot(device).lock().latest.clone();
        earlier.iter().for_each(|point| _ = point.timeline.wait_until_ended(point.number, None));
        let (mut queue, start) = (Queue::new(device, NORMAL_PRIORITY)?, Instant::now());
        while let Err(error) = queue.stream.hardware.compute.make_cooperative() {
            if error.raw_os_error() != Some(libc::EBUSY) || start.elapsed() > TIME_TO_DROP {
                return Err(error
                    .context(format_args!("cannot make a cooperative queue on {device}"))
                    .into());
            }
            std::thread::sleep(Duration::from_millis(1));
            device.free_unused()?;
        }
        let barrier = device.alloc_unzeroed(BARRIER_WORDS)?;
        queue.stream.arguments.grid_barrier = barrier.span().part.address;
        Ok(Self { queue, barrier })
    }

    /// # Safety
    ///
    /// The plan stays in bounds and borrows its buffers. It has `groups` groups, and at least one.
    unsafe fn launch(&mut self, after: &Fence, plan: &impl Plan, groups: u32) -> Result<Fence> {
        let mut batch = self.queue.batch();
        batch.wait_for(after)?;
        batch.fill(&mut self.barrier, 0)?;
        batch.fill(&mut self.barrier.slice_mut(GROUP_COUNT..=GROUP_COUNT), groups)?;
        if let Some((packet, arguments)) = batch.device.gpu().builtins()?.start_barrier(groups) {
            let encode = |block: &mut [u8], kernarg_address, _: &_| {
                block.copy_from_slice(arguments.as_bytes());
                Packet::dispatch(Dispatch { kernarg_address, ..packet })
            };
            // SAFETY: it touches no memory, and this queue has the hardware's barrier.
            unsafe { batch.stream.stage_dispatch(size_of_val(&arguments) as u32, 64, encode) }?;
        }
        // SAFETY: the caller vouches for the plan, and the barrier's memory is recorded next.
        unsafe { batch.stage(plan) }?;
        self.barrier.span().record(&batch.stream.timeline, batch.stream.latest(), UseKind::Write);
        Ok(batch.submit())
    }
}

impl Queue {
    /// Submits a kernel whose groups all run at once, so that it can use a grid-wide barrier such as
    /// HIP's `this_grid().sync()`. It fails if the launch has more groups than
    /// [fit the GPU](Occupancy::resident_groups), or if this queue has only some compute units.
    ///
    /// It keeps its place in this queue's order. A GPU's cooperative launches run one after another at
    /// normal priority, so one that fails also fails those that are waiting behind it.
    ///
    /// # Safety
    ///
    /// As for [`Self::dispatch`].
    pub unsafe fn dispatch_cooperative<P>(
        &mut self,
        kernel: &Kernel<P>,
        launch: Launch,
        args: impl Args<P>,
    ) -> Result<Fence> {
        self.stream.check()?;
        kernel.loaded.module.device().check_is(&self.device, "the kernel")?;
        Listed::with(&args, |args| {
            let plan = DispatchPlan::checked(&kernel.loaded, &launch, args)?;
            let groups =
                self.check_cooperative(&launch, Occupancy::of(&kernel.loaded, &plan.packet()))?;
            if groups != 0 {
                // SAFETY: the caller vouches for the kernel and its module, and `args` borrows the buffers.
                unsafe {
                    kernel.loaded.module.construct()?;
                    self.launch_on_shared_queue(&plan, groups)?;
                }
            }
            Ok(self.fence())
        })
    }

    /// Returns the number of groups.
    fn check_cooperative(&self, launch: &Launch, occupancy: Occupancy) -> Result<u32> {
        let (device, groups) = (&self.device, launch.group_count());
        let units: u32 =
            device.gpu().cu_mask(None)?.words.iter().map(|word| word.count_ones()).sum();
        let reason = if !device.has_cooperative_launches() {
            format!("{device} has none")
        } else if self.is_restricted || units != device.compute_units() {
            "the queue has only some of the compute units".to_owned()
        } else if groups > occupancy.resident_groups.into() {
            format!(
                "it has {groups} groups, and {device} holds {} at once",
                occupancy.resident_groups
            )
        } else {
            return Ok(groups as u32);
        };
        Err(Error::invalid(reason).context("cannot make a cooperative launch"))
    }

    /// # Safety
    ///
    /// As for [`Launcher::launch`].
    unsafe fn launch_on_shared_queue(&mut self, plan: &impl Plan, groups: u32) -> Result<()> {
        let (after, device) = (self.fence(), &self.device);
        let CooperativeLaunches { shared, launches } = self.cooperative.get_or_insert_with(|| {
            let mut slot = slot(device).lock();
            let shared = slot.queue.upgrade().unwrap_or_default();
            slot.queue = Arc::downgrade(&shared);
            CooperativeLaunches { shared, launches: VecDeque::new() }
        });
        let mut guard = shared.lock();
        drop_if_failed(&mut guard);
        let launcher = match &mut *guard {
            Some(launcher) => launcher,
            absent => absent.insert(Launcher::new(device)?),
        };
        let first = launcher.queue.stream.latest() + 1;
        // SAFETY: the caller vouches for the plan.
        let launched = unsafe { launcher.launch(&after, plan, groups) };
        let _earlier = slot(device).lock().latest.replace(launcher.queue.fence().point());
        drop(guard);
        let last = launched?.point();
        while launches.pop_front_if(|(_, last)| last.is_settled()).is_some() {}
        launches.push_back((first, last.clone()));
        self.batch().wait_for_other_queue(&last)
    }
}
