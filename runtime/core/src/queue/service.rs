//! Answers what the GPU asks of a queue's owner: scratch (section S), and notice of errors (X1, X2).
//!
//! `serve` runs on the event thread. The lock keeps the queue alive while it does.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use kfd_sys::amd::QueueProperties;
use kfd_sys::kfd::exception;

use super::driver_queue::DriverQueue;
use super::ring::Ring;
use super::scratch::{Stalled, Supply};
use super::{in_flight, recall};
use crate::context::{InactiveSignal, KernelsInFlight, Served};
use crate::driver::Adapter;
use crate::error::Result;
use crate::report::{Cause, Failure, log};
use crate::signal::{Next, Signal};
use crate::sync::{Mutex, rank};

/// Values of the inactive signal (S1, S7).
const WANTS_WAVE64_SCRATCH: i64 = 1;
const WANTS_WAVE32_SCRATCH: i64 = 0x400;
const RETURNS_SCRATCH: i64 = 0x200;

const MEMORY_VIOLATION: u64 = 1 << (exception::WAVE_MEMORY_VIOLATION - 1);

/// After this long the user is told that a queue waits for another's scratch.
const TIME_BEFORE_NOTICE: Duration = Duration::from_secs(10);

/// Called once when a queue or its GPU fails, as a rule on the event thread. It must not wait for
/// the GPU.
pub type FailureHandler = Box<dyn FnOnce(&Failure) + Send>;

pub struct Service {
    pub failure: OnceLock<Failure>,
    on_failure: Mutex<Option<FailureHandler>>,
    reported: Once,
    inactive: Arc<InactiveSignal>,
    live: Mutex<Option<Live>, { rank::QUEUE }>,
}

struct Live {
    ring: Ring,
    queue: DriverQueue,
    /// When to say again that the queue waits for scratch, while it does.
    next_notice: Option<Instant>,
    error_word: Signal,
}

impl Service {
    pub fn new(
        queue: DriverQueue,
        ring: Ring,
        inactive: Arc<InactiveSignal>,
        error_word: Signal,
        on_failure: Option<FailureHandler>,
    ) -> Arc<Self> {
        let live = Live { ring, queue, next_notice: None, error_word };
        let (failure, on_failure, reported) =
            (OnceLock::new(), Mutex::new(on_failure), Once::new());
        Arc::new(Self { failure, on_failure, reported, inactive, live: Mutex::new(Some(live)) })
    }

    pub fn with_queue(&self, action: impl FnOnce(&mut DriverQueue) -> Result<()>) -> Result<()> {
        self.live.lock().as_mut().map_or(Ok(()), |live| action(&mut live.queue))
    }

    pub fn has_violated_memory(&self) -> bool {
        self.live.lock().as_ref().is_some_and(|live| live.errors() & MEMORY_VIOLATION != 0)
    }

    /// Has the event thread look at the queue.
    pub fn wake(&self) {
        self.inactive.get().wake();
    }

    /// Destroys the queue.
    pub fn end(&self) {
        let live = self.live.lock().take();
        drop(live);
    }

    /// Reports an error that a destroyed queue has left, for which the event thread came too late.
    pub fn report_last_error(&self) {
        let request = self.inactive.get().load();
        let failure = self.live.lock().as_ref().and_then(|live| live.last_error(request));
        failure.into_iter().for_each(|failure| self.report(failure));
    }

    /// Returns once the first failure has been reported, by whichever thread.
    fn report(&self, failure: Failure) {
        self.reported.call_once(|| {
            let failure = self.failure.get_or_init(|| failure);
            let on_failure = self.on_failure.lock().take();
            if let Some(on_failure) = on_failure {
                on_failure(failure);
            }
            self.inactive.pool().events.wake_all();
        });
    }
}

impl Served for Service {
    fn serve(&self) -> Next {
        let mut guard = self.live.lock();
        let is_running =
            |live: &&mut Live| !live.queue.is_destroyed() && self.failure.get().is_none();
        let Some(live) = guard.as_mut().filter(is_running) else { return Next::Wait };
        let failure = match live.serve(&self.inactive).and_then(|()| live.answer_recall()) {
            Ok(next) => return next,
            Err(failure) => failure,
        };
        // If this fails the queue stays stalled, and its memory is kept until it is destroyed.
        _ = live.queue.suspend();
        let failure = match failure.cause {
            Cause::Exception(_) => failure.with_details(&live.details()),
            _ => failure,
        };
        drop(guard);
        self.report(failure);
        Next::Wait
    }
}

impl KernelsInFlight for Service {
    fn kernels_in_flight(&self) -> Vec<String> {
        let live = self.live.lock();
        live.iter().filter(|live| !live.queue.is_destroyed()).flat_map(Live::kernels).collect()
    }
}

impl Live {
    fn kernels(&self) -> Vec<String> {
        in_flight::describe(&self.ring, &self.queue.gpu)
    }

    /// A bit for each exception that the driver or the trap handler has reported.
    fn errors(&self) -> u64 {
        let trapped = self.queue.gpu.traps().map_or(0, |traps| traps.errors(self.queue.doorbell));
        self.error_word.get().load() as u64 | u64::from(trapped)
    }

    fn details(&self) -> String {
        let gpu = &self.queue.gpu;
        gpu.context.fault_details.of_kernels(gpu, self.kernels())
    }

    /// The trap handler's table is left out, as another queue may have the doorbell by now.
    fn last_error(&self, request: i64) -> Option<Failure> {
        let gpu = || self.queue.gpu.to_string();
        let errors = self.error_word.get().load() as u64;
        // The memory event reports that one (X2).
        let errors = errors & !(1 << (exception::WAVE_MEMORY_VIOLATION - 1));
        if errors != 0 {
            return Some(Failure::exception(&gpu(), errors.trailing_zeros() + 1));
        }
        let scratch = WANTS_WAVE64_SCRATCH | WANTS_WAVE32_SCRATCH | RETURNS_SCRATCH;
        (request != 0 && request & scratch == 0).then(|| Failure::inactive_signal(&gpu(), request))
    }

    /// A kernel that runs for long looks the same as one that waits for this queue, so it goes on.
    fn note_waiting(&mut self, gpu: &Adapter) {
        let now = Instant::now();
        if now >= *self.next_notice.get_or_insert(now + TIME_BEFORE_NOTICE) {
            self.next_notice = Some(now + 30 * TIME_BEFORE_NOTICE);
            log::say(format_args!(
                "a kernel on {gpu} waits for another to end, since the memory is too full for both \
                 to have scratch; free some of it"
            ));
        }
    }

    /// Takes the next step in giving back scratch that has been recalled, if there is any (S8).
    fn answer_recall(&mut self) -> Result<Next, Failure> {
        let Self { ring, queue, .. } = self;
        if !queue.memory.scratch.is_recalled() {
            return Ok(Next::Wait);
        }
        let (gpu, mut last_use) = (queue.gpu.clone(), queue.memory.scratch.last_use);
        if last_use.is_none() {
            // SAFETY: a compute queue's struct has a page of its own.
            let forbid = || unsafe { recall::forbid_use(ring, gpu.counts.xccs) };
            _ = queue.reload(|| last_use = Some(forbid()));
            if queue.is_suspended() {
                return Err(Failure::left_suspended(&gpu.to_string()));
            }
            queue.memory.scratch.last_use = last_use;
        }
        Ok(match last_use {
            // The driver has refused to take the queue off, and is asked again at the next look.
            None => Next::Wait,
            Some(index) if !recall::has_ended(ring.abi(), index) => Next::Soon,
            Some(_) => {
                queue.memory.scratch.take_back(ring, &gpu.context.connection, &gpu);
                Next::Wait
            }
        })
    }

    fn serve(&mut self, inactive: &Signal) -> Result<(), Failure> {
        let (gpu, request) = (&self.queue.gpu.clone(), inactive.get().load());
        if let Some(failure) = gpu.failure.get() {
            return Err(failure.clone());
        }
        if self.queue.is_suspended() {
            return Err(Failure::left_suspended(&gpu.to_string()));
        }
        // The memory event follows, and has the address (X2).
        let errors = self.errors() & !MEMORY_VIOLATION;
        if errors != 0 {
            return Err(Failure::exception(&gpu.to_string(), errors.trailing_zeros() + 1));
        }

        // Release: the command processor then reads what was written into the queue.
        let resume = || inactive.get().value().store(0, Ordering::Release);
        if request == RETURNS_SCRATCH {
            self.queue.memory.scratch.take_back(&self.ring, &gpu.context.connection, gpu);
            resume();
            let properties = &self.ring.abi().queue_properties;
            properties.fetch_and(!QueueProperties::USE_SCRATCH_ONCE.bits(), Ordering::Release);
        } else if request & (WANTS_WAVE64_SCRATCH | WANTS_WAVE32_SCRATCH) != 0 {
            let lanes = if request & WANTS_WAVE32_SCRATCH != 0 { 32 } else { 64 };
            let supply = gpu.scratch_cache().and_then(|cache| {
                let stalled = Stalled { gpu, cache, ring: &self.ring, lanes, inactive };
                self.queue.memory.scratch.grow(&stalled)
            });
            match supply.map_err(|error| Failure::no_scratch(&gpu.to_string(), error))? {
                Supply::Given => {
                    self.next_notice = None;
                    resume();
                }
                Supply::Later => self.note_waiting(gpu),
            }
        } else if request != 0 && gpu.kernel_reports_errors() {
            // The kernel's own report follows (X1).
            resume();
        } else if request != 0 {
            return Err(Failure::inactive_signal(&gpu.to_string(), request));
        }
        Ok(())
    }
}
