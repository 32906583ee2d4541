//! The pool of threads that run the engines: one that polls, and helpers that start and sleep on demand.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::host::{self, Errno};
use crate::sync::{Condvar, Mutex};

#[derive(Default)]
struct Pool {
    handles: Vec<JoinHandle<()>>,
    limit: usize,
    must_poll: bool,
}

#[derive(Default)]
pub(super) struct Threads {
    leave_cores: bool,
    pool: Mutex<Pool>,
    wake_poller: Condvar,
    wake_helper: Condvar,
    stopping: AtomicBool,
}

impl Pool {
    /// With `leaves_core`, the new thread first moves off this one's core.
    fn spawn(
        &mut self,
        leaves_core: bool,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<(), Errno> {
        let builder = kfd_sys::thread::named(&format!("vgpu-{}", self.handles.len()));
        let taken_core = leaves_core.then(host::current_core).flatten();
        let run = move || {
            taken_core.into_iter().for_each(host::leave_core);
            work();
        };
        let spawned = host::without_signals(|| builder.spawn(run));
        self.handles.push(spawned.map_err(|_| libc::ENOMEM)?);
        Ok(())
    }
}

impl Threads {
    /// Linux may start a thread on the program's core. A card takes no time there, so a GPU that is
    /// timed must not: it sets `leave_cores`.
    pub fn new(leave_cores: bool) -> Self {
        Self { leave_cores, ..Self::default() }
    }

    /// Starts the first thread, unless it runs already.
    pub fn start(&self, poll: impl FnOnce() + Send + 'static) -> Result<(), Errno> {
        let pool = &mut *self.pool.lock();
        if !pool.handles.is_empty() {
            return Ok(());
        }
        pool.limit = thread::available_parallelism().map_or(1, NonZero::get);
        pool.spawn(self.leave_cores, poll)
    }

    /// Makes the first thread look at the queues now, and often for a while.
    pub fn poll_now(&self) {
        let mut pool = self.pool.lock();
        pool.must_poll = true;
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
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Gets one more thread to work, if the host has a core for it.
    pub fn add_worker(&self, help: impl FnOnce() + Send + 'static) {
        let pool = &mut *self.pool.lock();
        let woke_one = self.wake_poller.notify_one() || self.wake_helper.notify_one();
        if !woke_one
            && pool.handles.len() < pool.limit
            && !self.is_stopping()
            && pool.spawn(self.leave_cores, help).is_err()
        {
            pool.limit = pool.handles.len();
        }
    }

    /// Sleeps for `time`, or without end if there is none, and says whether `poll_now` ended the sleep.
    pub fn sleep_as_poller(&self, time: Option<Duration>) -> bool {
        let mut pool = self.pool.lock();
        if !pool.must_poll && !self.is_stopping() {
            self.wake_poller.wait(&mut pool, time);
        }
        std::mem::take(&mut pool.must_poll)
    }

    pub fn sleep_as_helper(&self) {
        self.poll_now();
        let mut pool = self.pool.lock();
        if !self.is_stopping() {
            self.wake_helper.wait(&mut pool, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn the_poller_hears_a_request_that_follows_a_flood_of_them() {
        let (threads, (hears, heard)) = (&Threads::default(), mpsc::channel());
        let is_heard = || {
            (0..2000).for_each(|_| threads.poll_now());
            heard.try_iter().for_each(drop);
            threads.poll_now();
            heard.recv_timeout(Duration::from_secs(60)).is_ok()
        };
        thread::scope(|scope| {
            scope.spawn(move || {
                while !threads.is_stopping() {
                    if threads.sleep_as_poller(None) {
                        hears.send(()).unwrap();
                    }
                }
            });
            let always = (0..200).all(|_| is_heard());
            threads.stop();
            assert!(always);
        });
    }
}
