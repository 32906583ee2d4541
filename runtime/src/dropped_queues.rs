//! Lets the queues that the program has dropped finish their work, and then destroys them.
//!
//! Any thread may call anything here. The dispatch path never does. Every allocation sweeps first.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hsa_core::memory::DeferredFrees;
use hsa_core::queue::ComputeQueue;
use hsa_core::report::say;
use hsa_core::sync::Mutex;
use hsa_core::transfer::OwnEngines;

use crate::caches::Caches;
use crate::timeline::{Point, Timeline};
use crate::{Error, Result};

/// How long a drop waits for work that shows no progress.
pub(crate) const NO_PROGRESS_LIMIT: Duration = Duration::from_secs(10);

/// All that the driver runs for one of the program's queues.
pub(crate) struct Hardware {
    pub compute: ComputeQueue,
    pub engines: OwnEngines,
}

impl Hardware {
    /// After success the GPU uses none of the memory that it was given.
    pub fn stop(&self) -> Result<()> {
        let stopped = self.compute.stop();
        Ok(stopped.and(self.engines.stop())?)
    }
}

pub(crate) struct DroppedQueues {
    deferred: DeferredFrees,
    caches: Arc<Caches>,
    state: Mutex<State>,
    /// Spares most sweeps the lock. Relaxed: it changes under the lock, and a sweep need not see a
    /// queue that another thread is dropping just now.
    has_queues: AtomicBool,
}

#[derive(Default)]
struct State {
    queues: Vec<(Hardware, Arc<Timeline>)>,
    idle_timelines: Vec<Arc<Timeline>>,
}

impl DroppedQueues {
    pub fn new(deferred: DeferredFrees, caches: Arc<Caches>) -> Self {
        Self { deferred, caches, state: Mutex::default(), has_queues: AtomicBool::new(false) }
    }

    /// Destroys `queue` once it has finished or failed.
    pub fn add(&self, queue: Hardware, timeline: Arc<Timeline>) {
        let mut state = self.state.lock();
        state.queues.push((queue, timeline));
        self.has_queues.store(true, Relaxed);
    }

    /// The timeline of a queue that ended well.
    pub fn take_idle_timeline(&self) -> Option<Arc<Timeline>> {
        self.state.lock().idle_timelines.pop()
    }

    fn take_ended(&self) -> Vec<(Hardware, Arc<Timeline>)> {
        if !self.has_queues.load(Relaxed) {
            return Vec::new();
        }
        let queues = &mut self.state.lock().queues;
        let ended = queues.extract_if(.., |(_, timeline)| timeline.has_ended()).collect();
        self.has_queues.store(!queues.is_empty(), Relaxed);
        ended
    }

    /// Destroys the queues that have ended, and then frees all that no work uses any more.
    pub fn sweep(&self) {
        for (queue, timeline) in self.take_ended() {
            let stopped = queue.stop().is_ok();
            if stopped && timeline.check().is_err() {
                // What it stored must not land on the memory's next owner. A lost GPU stores nothing.
                _ = self.caches.write_back_all(queue.compute.gpu());
            }
            // Nothing can fail the timeline once its queue is gone.
            drop(queue);
            match timeline.check() {
                Ok(()) if stopped => self.state.lock().idle_timelines.push(timeline),
                _ if stopped => timeline.abandon(),
                _ => {}
            }
        }
        self.deferred.sweep();
    }

    /// Lets the queues finish, for as long as one moves on every [`NO_PROGRESS_LIMIT`].
    pub fn wait_for_queues(&self) {
        let last = |(_, timeline): &(_, Arc<Timeline>)| Point {
            timeline: timeline.clone(),
            number: timeline.submitted(),
        };
        let mut pending: Vec<Point> = self.state.lock().queues.iter().map(last).collect();
        pending.retain(|point| !point.timeline.has_ended());
        // The read index also moves within a batch.
        let progress = || -> Vec<_> {
            let of = |(queue, timeline): &(Hardware, Arc<Timeline>)| {
                (queue.compute.ring().room_until(), timeline.completed())
            };
            self.state.lock().queues.iter().map(of).collect()
        };
        loop {
            let (before, deadline) = (progress(), Instant::now() + NO_PROGRESS_LIMIT);
            let ends =
                |point: &Point| point.timeline.wait_until_ended(point.number, Some(deadline));
            if pending.iter().all(ends) || progress() == before {
                break;
            }
        }
        for Point { timeline, number } in pending {
            if !timeline.has_ended() {
                let cause = format!("it made no progress for {NO_PROGRESS_LIMIT:?}, and was ended");
                timeline.fail(Error::invalid(cause).advice("wait for its fence to let it finish"));
            }
            if let Some(Err(error)) = timeline.ending(number) {
                say(format_args!("work was still running when its runtime was dropped: {error}"));
            }
        }
    }
}

/// The runtime's own reference. A thread that serves `malloc` may hold another for a moment.
pub(crate) struct EndOnDrop(pub Arc<DroppedQueues>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.wait_for_queues();
        // This fails only with the GPU, whose cache is then lost.
        _ = self.0.caches.write_back();
        let state = mem::take(&mut *self.0.state.lock());
        for (queue, timeline) in state.queues {
            if queue.stop().is_ok() {
                timeline.abandon();
            }
        }
        state.idle_timelines.iter().for_each(|timeline| timeline.abandon());
        self.0.deferred.sweep();
    }
}

#[cfg(test)]
#[path = "../tests/api/intercepted.rs"]
mod intercepted;

#[cfg(test)]
mod tests {
    use std::io;
    use std::sync::atomic::{AtomicU32, Ordering};

    use hsa_core::signal::Notify;
    use hsa_vgpu::SoftwareGpu;
    use kfd_sys::Ioctl;
    use kfd_sys::kfd::DestroyQueue;

    use super::intercepted::Intercepted;
    use crate::{Launch, Out, Result, Runtime};

    #[test]
    fn a_queue_that_cannot_be_stopped_completes_no_later_signal() -> Result<()> {
        // The GPU does not answer when a queue is to be destroyed (Q11).
        let answer = |request, _| {
            (request == DestroyQueue::REQUEST)
                .then(|| Err(io::Error::from_raw_os_error(libc::ETIME)))
        };
        let gpu = SoftwareGpu::default();
        let device = Runtime::with_driver(Intercepted { gpu: gpu.clone(), answer })?.device(0)?;
        let signals = device.runtime().session().signals().clone();
        let gate = signals.create(0, Notify::Never)?;
        let module = device.load(include_bytes!("../tests/kernels/api.bundle"))?;
        let gated = module.kernel::<(Out<u32>, u64)>("gated")?;
        let (mut queue, mut word) = (device.queue()?, device.alloc(1)?);
        let mut last = device.alloc_host::<u32>(1)?;
        let (gate_address, ended) = (gate.get().value().as_ptr() as u64, last.address());
        // SAFETY: it writes one word, and the gate outlives the work.
        unsafe { queue.dispatch(&gated, Launch::new(1, 1), (&mut word, gate_address)) }?;
        queue.fill(&mut last, 1)?;
        drop((queue, word, last, gated, module, device));

        let later = [(); 32].map(|()| signals.create(5, Notify::Interrupt).unwrap());
        gate.get().store(1);
        // SAFETY: what the queue uses is kept for good.
        let ended = unsafe { AtomicU32::from_ptr(ended as *mut u32) };
        while ended.load(Ordering::Acquire) == 0 {
            std::thread::yield_now();
        }
        assert_eq!(later.map(|signal| signal.get().load()), [5; 32]);
        assert_eq!(gpu.objections(), []);
        Ok(())
    }
}
