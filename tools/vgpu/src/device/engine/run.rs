//! The queues that a driver has put on the GPUs, and the loop that runs them.
//!
//! Every thread alternates between stepping the queues and giving a work-group a turn, so a small
//! dispatch is never handed from one to another. Nothing can wake a thread when a doorbell is written, so
//! the first thread polls, ever more slowly while nothing happens. The others start when there is more
//! than a turn's work, and sleep until there is again.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::queue::Queue;
use super::scheduler::{Outcome, POLLING_PAUSE, Scheduler};
use super::threads::Threads;
use super::turn::{DecodedCode, take_turn};
use crate::device::hardware::Hardware;
use crate::device::seam::{QueueSetup, UnitMask};
use crate::host::Errno;
use crate::report::Stop;
use crate::sync::Mutex;

/// How long after its last work the first thread polls without sleeping.
const SPIN: Duration = Duration::from_micros(50);

/// The same on a fast machine, which answers a doorbell at once and wakes no thread for an ioctl.
const FAST_SPIN: Duration = Duration::from_millis(10);

/// It then sleeps for this fraction of the time that it has been idle, up to a limit.
const BACK_OFF: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// Its methods are what a driver can do with queues. Those that name a queue which was refused do nothing.
pub struct Engines {
    hardware: Arc<Hardware>,
    /// Locked before any GPU's address space.
    queues: Mutex<Vec<Queue>>,
    scheduler: Scheduler,
    threads: Threads,
}

impl Engines {
    pub fn new(hardware: Arc<Hardware>) -> Arc<Self> {
        let threads = Threads::new(hardware.options.fast);
        Arc::new(Self {
            hardware,
            queues: Mutex::default(),
            scheduler: Scheduler::default(),
            threads,
        })
    }

    /// Starts the first thread, unless it runs already. The threads keep the engines alive until `stop`.
    pub fn start(self: &Arc<Self>) -> Result<(), Errno> {
        let engines = self.clone();
        self.threads.start(move || guard(&engines, true))
    }

    /// Ends the threads for good.
    pub fn stop(&self) {
        self.threads.stop();
    }

    /// Says that a doorbell may have been rung, or soon will be.
    pub fn poll_now(&self) {
        self.threads.poll_now();
    }

    /// Refuses a queue that was not set up as its engine needs (A1, A2, B1).
    pub fn add_queue(&self, setup: QueueSetup, active: bool) -> Result<(), Stop> {
        let queue = Queue::new(&self.hardware, &self.scheduler, setup)?;
        queue.status.set_active(active);
        self.queues.lock().push(queue);
        self.poll_now();
        Ok(())
    }

    /// Suspends or resumes a queue and its waves (Q13), and returns once that has taken effect.
    pub fn update_queue(&self, gpu: usize, id: u32, ring: Range<u64>, active: bool) {
        self.with_queue(id, |queue| queue.update(ring, active));
        self.hardware.gpus[gpu].wait_for_waves();
        self.poll_now();
    }

    /// Takes a queue off the GPU and puts it back, as a driver does to change anything about it (A6).
    pub fn reconnect_queue(&self, id: u32) {
        self.with_queue(id, Queue::reconnect);
    }

    /// Keeps a queue's later dispatches on these compute units (Q14). A new queue has them all.
    pub fn set_unit_mask(&self, id: u32, mask: UnitMask) {
        self.with_queue(id, |queue| {
            let units = self.hardware.gpus[queue.setup.gpu].chip.units();
            *queue.status.units.lock() = units.filter(|&unit| mask.allows(unit)).collect();
        });
    }

    /// Gives a queue the barriers between work-groups, or takes them away (Q15).
    pub fn grant_wave_sync(&self, id: u32, granted: bool) {
        self.with_queue(id, |queue| queue.status.grant_wave_sync(granted));
    }

    /// Returns once none of the queue's waves is running.
    pub fn remove_queue(&self, gpu: usize, id: u32) {
        // A card has answered a doorbell long before a system call ends, and our threads may not have.
        self.with_queue(id, |queue| _ = queue.step(&self.hardware, &self.scheduler));
        self.queues.lock().retain(|queue| queue.setup.id != id);
        self.hardware.gpus[gpu].wait_for_waves();
        self.scheduler.drop_abandoned();
    }

    fn with_queue(&self, id: u32, change: impl FnOnce(&mut Queue)) {
        if let Some(queue) = self.queues.lock().iter_mut().find(|queue| queue.setup.id == id) {
            change(queue);
        }
    }
}

/// A bug in the emulator must fail the program's waits, not leave them hanging.
fn guard(engines: &Arc<Engines>, is_poller: bool) {
    if panic::catch_unwind(AssertUnwindSafe(|| serve(engines, is_poller))).is_err() {
        for gpu in &engines.hardware.gpus {
            engines.hardware.stop(gpu, Stop::unruled("the software GPU panicked".to_owned()));
        }
    }
}

fn serve(engines: &Arc<Engines>, is_poller: bool) {
    let Engines { hardware, queues, scheduler, threads } = &**engines;
    let mut code: Vec<_> = hardware.gpus.iter().map(|_| DecodedCode::default()).collect();
    let (mut worked_at, mut asked_at) = (Instant::now(), Instant::now());
    let mut had_turn = false;
    while !threads.is_stopping() {
        let (mut stepped, mut has_queues) = (false, true);
        if let Some(mut queues) = queues.try_lock() {
            has_queues = !queues.is_empty();
            for queue in queues.iter_mut() {
                stepped |= queue.step(hardware, scheduler);
            }
        }
        if let Some(mut runner) = scheduler.take(&hardware.gpus) {
            if had_turn && scheduler.has_work(&hardware.gpus) {
                let engines = engines.clone();
                threads.add_worker(move || guard(&engines, false));
            }
            had_turn = true;
            let code = &mut code[runner.job.gpu];
            let outcome = take_turn(hardware, &mut runner, code);
            scheduler.put_back(runner, outcome);
            if matches!(outcome, Outcome::Worked | Outcome::Holding) {
                worked_at = Instant::now();
            }
            continue;
        }
        had_turn = false;
        if stepped {
            worked_at = Instant::now();
        } else if !is_poller {
            threads.sleep_as_helper();
        } else if worked_at.elapsed() < SPIN
            || (hardware.options.fast && worked_at.max(asked_at).elapsed() < FAST_SPIN)
        {
            // Yielding would cost a whole time slice whenever the program spins on the same core.
            std::hint::spin_loop();
        } else {
            let longest =
                if scheduler.has_work(&hardware.gpus) { POLLING_PAUSE } else { LONGEST_SLEEP };
            let time = (worked_at.max(asked_at).elapsed().max(SPIN) / BACK_OFF).min(longest);
            if threads.sleep_as_poller(has_queues.then_some(time)) {
                asked_at = Instant::now();
            }
        }
    }
}
