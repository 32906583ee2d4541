//! The threads that run the engines.
//!
//! Every thread alternates between stepping the queues and giving a work-group a turn, so a small
//! dispatch is never handed from one to another. Nothing can wake a thread when a doorbell is written, so
//! the first thread polls, ever more slowly while nothing happens. The others start when there is more
//! than a turn's work, and sleep until there is again.

use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::scheduler::{NAP, Outcome};
use super::turn::{DecodedCode, take_turn};
use crate::host::{self, Errno};
use crate::report::Stop;
use crate::sync::{Condvar, Mutex};
use crate::system::System;

/// How long after its last work the first thread polls without sleeping.
const SPIN: Duration = Duration::from_micros(50);

/// The same on a fast machine, which answers a doorbell at once and wakes no thread for an ioctl.
const FAST_SPIN: Duration = Duration::from_millis(10);

/// It then sleeps for this fraction of the time that it has been idle, up to a limit.
const BACK_OFF: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Pool {
    handles: Vec<JoinHandle<()>>,
    limit: usize,
    nudged: bool,
}

#[derive(Default)]
pub(crate) struct Threads {
    pool: Mutex<Pool>,
    wake_poller: Condvar,
    wake_helper: Condvar,
    stopping: AtomicBool,
}

fn spawn(system: &Arc<System>, pool: &mut Pool) -> Result<(), Errno> {
    let (system, number) = (system.clone(), pool.handles.len());
    let builder = kfd_sys::thread::named(&format!("vgpu-{number}"));
    // Linux may start it on the program's core. A card takes no time there, so a timed GPU must not.
    let taken_core = system.options().fast.then(host::current_core).flatten();
    let run = move || {
        taken_core.into_iter().for_each(host::leave_core);
        guard(&system, number == 0);
    };
    let spawned = host::without_signals(|| builder.spawn(run));
    pool.handles.push(spawned.map_err(|_| libc::ENOMEM)?);
    Ok(())
}

impl Threads {
    /// Starts the first thread, unless it runs already.
    pub fn start(&self, system: &Arc<System>) -> Result<(), Errno> {
        let pool = &mut *self.pool.lock();
        if !pool.handles.is_empty() {
            return Ok(());
        }
        pool.limit = thread::available_parallelism().map_or(1, NonZero::get);
        spawn(system, pool)
    }

    /// Makes the first thread look at the queues now, and often for a while.
    pub fn nudge(&self) {
        self.pool.lock().nudged = true;
        self.wake_poller.notify_one();
    }

    pub fn stop(&self) {
        let handles = {
            let mut pool = self.pool.lock();
            self.stopping.store(true, Ordering::Relaxed);
            std::mem::take(&mut pool.handles)
        };
        self.wake_poller.notify_all();
        self.wake_helper.notify_all();
        // An objection handler can drop the last clone on one of these threads.
        for handle in
            handles.into_iter().filter(|handle| handle.thread().id() != thread::current().id())
        {
            // A panic has been reported as an objection.
            let _ = handle.join();
        }
    }

    /// Changes under the pool's lock, so a thread that holds it and then waits misses nothing.
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Gets one more thread to work, if the host has a core for it.
    fn recruit(&self, system: &Arc<System>) {
        let pool = &mut *self.pool.lock();
        let is_awake = self.wake_poller.notify_one() || self.wake_helper.notify_one();
        if !is_awake
            && pool.handles.len() < pool.limit
            && !self.is_stopping()
            && spawn(system, pool).is_err()
        {
            pool.limit = pool.handles.len();
        }
    }

    /// Sleeps for `time`, or without end if there is none, and says whether a nudge ended the sleep.
    fn rest_poller(&self, time: Option<Duration>) -> bool {
        let mut pool = self.pool.lock();
        if !pool.nudged && !self.is_stopping() {
            self.wake_poller.wait(&mut pool, time);
        }
        std::mem::take(&mut pool.nudged)
    }

    fn rest_helper(&self) {
        self.nudge();
        let mut pool = self.pool.lock();
        if !self.is_stopping() {
            self.wake_helper.wait(&mut pool, None);
        }
    }
}

/// A bug in the emulator must fail the program's waits, not leave them hanging.
fn guard(system: &Arc<System>, is_poller: bool) {
    if panic::catch_unwind(AssertUnwindSafe(|| serve(system, is_poller))).is_err() {
        for gpu in &system.gpus {
            system.stop(gpu, Stop::unruled("the software GPU panicked".to_owned()));
        }
    }
}

fn serve(system: &Arc<System>, is_poller: bool) {
    let (threads, scheduler) = (&system.threads, &system.scheduler);
    let mut code: Vec<_> = system.gpus.iter().map(|_| DecodedCode::default()).collect();
    let (mut worked_at, mut nudged_at) = (Instant::now(), Instant::now());
    let mut had_turn = false;
    while !threads.is_stopping() {
        let (mut stepped, mut has_queues) = (false, true);
        if let Some(mut queues) = system.queues.try_lock() {
            has_queues = !queues.is_empty();
            for queue in queues.iter_mut() {
                stepped |= queue.step(system);
            }
        }
        if let Some(mut seat) = scheduler.take(&system.gpus) {
            if had_turn && scheduler.has_work(&system.gpus) {
                threads.recruit(system);
            }
            had_turn = true;
            let code = &mut code[seat.job.gpu];
            let outcome = take_turn(system, &mut seat, code);
            scheduler.put_back(seat, outcome);
            if outcome == Outcome::Worked {
                worked_at = Instant::now();
            }
            continue;
        }
        had_turn = false;
        if stepped {
            worked_at = Instant::now();
        } else if !is_poller {
            threads.rest_helper();
        } else if worked_at.elapsed() < SPIN
            || (system.options().fast && worked_at.max(nudged_at).elapsed() < FAST_SPIN)
        {
            // Yielding would cost a whole time slice whenever the program spins on the same core.
            std::hint::spin_loop();
        } else {
            let longest = if scheduler.has_work(&system.gpus) { NAP } else { LONGEST_SLEEP };
            let time = (worked_at.max(nudged_at).elapsed().max(SPIN) / BACK_OFF).min(longest);
            if threads.rest_poller(has_queues.then_some(time)) {
                nudged_at = Instant::now();
            }
        }
    }
}
