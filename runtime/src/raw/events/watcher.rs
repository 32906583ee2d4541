//! A thread that sleeps on a changing set of signals, and runs code when they may have changed.
//!
//! Any thread may add a watch, a watch's own code included. That code runs with no lock held.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use kfd_sys::kfd::EventData;

use crate::raw::signal::{Backoff, Notify, Signal, SignalPool, Sleeper};
use crate::raw::sync::lock;
use crate::raw::sync::modelled::{Mutex, thread};
use crate::{Error, Result};

/// What a watch wants next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// To look again when the signal may have changed.
    Wait,
    /// To look again before the thread sleeps.
    Repeat,
    /// To be removed.
    Done,
}

/// Driver events that belong to no signal, and what to do when they are set.
pub trait Alarms: Send + 'static {
    fn ids(&self) -> &[u32];
    /// Takes each event's data after every sleep. It is all zeros unless the event was set.
    fn inspect(&mut self, data: &[EventData]);
}

impl Alarms for () {
    fn ids(&self) -> &[u32] {
        &[]
    }

    fn inspect(&mut self, _: &[EventData]) {}
}

struct Watch {
    signal: Signal,
    look: Box<dyn FnMut(i64) -> Next + Send>,
}

/// Dropping it ends the thread, and drops the remaining watches.
pub struct Watcher {
    shared: Arc<Shared>,
    thread: Option<thread::JoinHandle<()>>,
}

struct Shared {
    added: Mutex<Vec<Watch>>,
    /// It wakes the thread. Any value but zero ends it.
    stop: Signal,
}

impl Watcher {
    pub fn start(name: &str, signals: &Arc<SignalPool>, alarms: impl Alarms) -> Result<Self> {
        let stop = signals.create(0, Notify::Interrupt)?;
        let shared = Arc::new(Shared { added: Mutex::default(), stop });
        let for_thread = shared.clone();
        let thread = thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || for_thread.run(alarms))
            .map_err(|cause| {
                Error::system(format_args!("cannot start the thread {name}"), &cause)
            })?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// Calls `look` with the signal's value: soon, after each change or failure, and at other times.
    pub fn watch(&self, signal: Signal, look: impl FnMut(i64) -> Next + Send + 'static) {
        lock(&self.shared.added).push(Watch { signal, look: Box::new(look) });
        self.shared.stop.get().wake();
    }

    /// Lets no further watch run. Dropping it waits for the one that is running.
    pub fn stop(&self) {
        self.shared.stop.get().store(1);
    }

    /// Runs `action` on the thread, once each of `signals` has been seen to be zero.
    pub fn run_after(&self, signals: Vec<Signal>, action: impl FnOnce() + Send + 'static) {
        let action = Arc::new(Mutex::new((signals.len() + 1, Some(action))));
        // The stop signal is zero while the thread runs, so there is always one watch.
        for signal in signals.into_iter().chain([self.shared.stop.clone()]) {
            let action = action.clone();
            self.watch(signal, move |value| {
                if value != 0 {
                    return Next::Wait;
                }
                let mut guard = lock(&action);
                guard.0 -= 1;
                let ready = if guard.0 == 0 { guard.1.take() } else { None };
                drop(guard);
                if let Some(action) = ready {
                    action();
                }
                Next::Done
            });
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let thread = self.thread.take();
        if self.shared.stop.pool().process().kfd.is_inherited() {
            // The thread does not exist in a child.
            return std::mem::forget(thread);
        }
        self.stop();
        // A watch may hold the last reference to whatever owns this.
        if let Some(thread) = thread.filter(|it| it.thread().id() != thread::current().id()) {
            _ = thread.join();
        }
    }
}

impl Shared {
    fn run(&self, mut alarms: impl Alarms) {
        let events = &self.stop.pool().events;
        let stopping = || self.stop.get().load() != 0;
        let (mut watches, mut backoff) = (Vec::<Watch>::new(), Backoff::default());
        loop {
            watches.append(&mut lock(&self.added));
            let signals = watches.iter().map(|watch| &watch.signal).chain([&self.stop]);
            let mut sleeper = Sleeper::new(events, signals.map(|signal| signal.get().event_id()));
            let mut progressed = false;
            watches.retain_mut(|watch| {
                let look = AssertUnwindSafe(|| (watch.look)(watch.signal.get().load()));
                // A waker is a user's code. Its panic must not end everyone else's watch.
                let next =
                    if stopping() { Next::Wait } else { catch_unwind(look).unwrap_or(Next::Done) };
                progressed |= next != Next::Wait;
                next != Next::Done
            });
            if stopping() {
                return;
            }
            if progressed {
                backoff = Backoff::default();
            }
            // Even a busy thread asks for the alarms, or a fault could go unseen.
            let busy = progressed || !lock(&self.added).is_empty();
            if !busy || !alarms.ids().is_empty() {
                let limit = if busy { Duration::ZERO } else { Duration::MAX };
                let data = sleeper.sleep(limit, &mut backoff, alarms.ids());
                alarms.inspect(data);
            }
        }
    }
}
