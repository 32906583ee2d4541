//! A thread that sleeps on a changing set of signals, and runs code when they may have changed.
//!
//! Any thread may add a watch, a watch's own code included. That code runs with no lock held.
//! Where the driver tells which events were set, only their watches are looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use kfd_sys::kfd::EventData;

use super::pool::{Notify, Signal, SignalPool};
use super::sleep::{LONGEST_SLEEP, Naps, Sleeper};
use crate::error::{Error, Result};
use crate::sync::Mutex;
use crate::sync::modelled::{Instant, thread};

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
pub trait FailureEvents: Send + 'static {
    fn ids(&self) -> &[u32];
    /// Takes each event's data after every sleep. It is all zeros unless the event was set.
    fn inspect(&mut self, data: &[EventData]);
}

impl FailureEvents for () {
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
    inner: Arc<WatchThread>,
    thread: Option<thread::JoinHandle<()>>,
}

/// What the thread and the watcher's owner both reach.
struct WatchThread {
    added: Mutex<Vec<Watch>>,
    /// It wakes the thread. Any value but zero ends it.
    stop: Signal,
}

impl Watcher {
    pub fn start(
        name: &str,
        signals: &Arc<SignalPool>,
        failures: impl FailureEvents,
    ) -> Result<Self> {
        let stop = signals.create(0, Notify::Interrupt)?;
        let inner = Arc::new(WatchThread { added: Mutex::default(), stop });
        let for_thread = inner.clone();
        let thread =
            thread::named(name).spawn(move || for_thread.run(failures)).map_err(|cause| {
                Error::system(format_args!("cannot start the thread {name}"), cause)
            })?;
        Ok(Self { inner, thread: Some(thread) })
    }

    /// Calls `look` with the signal's value: soon, after each wake of the signal, and at other times.
    pub fn watch(&self, signal: Signal, look: impl FnMut(i64) -> Next + Send + 'static) {
        let mut added = self.inner.added.lock();
        added.push(Watch { signal, look: Box::new(look) });
        // The thread takes all of them at once.
        let is_first = added.len() == 1;
        drop(added);
        if is_first {
            self.inner.stop.get().wake();
        }
    }

    /// Lets no further watch run. Dropping it waits for the one that is running.
    pub fn stop(&self) {
        self.inner.stop.get().store(1);
    }

    /// Whether the thread has yet to end, and is not the caller's.
    pub fn runs_elsewhere(&self) -> bool {
        let is_another = |it: &thread::JoinHandle<()>| it.thread().id() != thread::current().id();
        Arc::strong_count(&self.inner) > 1 && self.thread.as_ref().is_some_and(is_another)
    }

    /// Stops the thread, and does not wait for the watch that is running.
    pub fn detach(mut self) {
        self.thread = None;
    }

    /// Waits, for at most `limit`, until the watches have seen every wake that came before this call.
    pub fn catch_up(&self, limit: Duration) {
        // The thread may have been past its sleep at the first request, so it takes a second.
        for _ in 0..2 {
            let (done, is_done) = std::sync::mpsc::channel();
            self.run_after(Vec::new(), move || _ = done.send(()));
            _ = is_done.recv_timeout(limit / 2);
        }
    }

    /// Calls `look` once a second, and at other times.
    pub fn watch_regularly(&self, mut look: impl FnMut() -> Next + Send + 'static) {
        self.watch(self.inner.stop.clone(), move |_| look());
    }

    /// Runs `action` on the thread, once each of `signals` has been seen to be zero.
    pub fn run_after(&self, signals: Vec<Signal>, action: impl FnOnce() + Send + 'static) {
        let action = Arc::new(Mutex::<_>::new((signals.len() + 1, Some(action))));
        // The stop signal is zero while the thread runs, so there is always one watch.
        for signal in signals.into_iter().chain([self.inner.stop.clone()]) {
            let action = action.clone();
            self.watch(signal, move |value| {
                if value != 0 {
                    return Next::Wait;
                }
                let mut guard = action.lock();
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
        if self.inner.stop.pool().connection().kfd.is_inherited() {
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

impl WatchThread {
    fn is_stopping(&self) -> bool {
        self.stop.get().load() != 0
    }

    fn run(&self, mut failures: impl FailureEvents) {
        let mut watches = Watches::new(self);
        let mut naps = Naps::default();
        let mut next_round = Instant::now() + LONGEST_SLEEP;
        loop {
            let mut due = watches.woken();
            // A dropped interrupt sets no event (E5).
            let now = Instant::now();
            if now >= next_round {
                (due, next_round) = (None, now + LONGEST_SLEEP);
            }
            let added = watches.add(std::mem::take(&mut self.added.lock()));
            let (progressed, busy) = match due {
                Some(due) => watches.look(due.into_iter().chain(added)),
                None => watches.look_at_all(),
            };
            if self.is_stopping() {
                return;
            }
            if progressed {
                naps = Naps::default();
            }
            // Even a busy thread asks for the failure events, or a fault could go unseen.
            if !busy || !failures.ids().is_empty() {
                // The driver rounds a limit down to milliseconds, and the sleep must reach the round.
                let left = next_round.checked_duration_since(now).unwrap_or_default();
                let limit = if busy { Duration::ZERO } else { left + Duration::from_millis(1) };
                failures.inspect(watches.sleeper.sleep(limit, &mut naps, failures.ids()));
            }
            if busy {
                watches.sleeper.take_woken();
            }
        }
    }
}

/// The thread's watches. It stays registered on their events, and numbers them as they come.
struct Watches<'a> {
    inner: &'a WatchThread,
    sleeper: Sleeper<'a>,
    by_number: BTreeMap<u64, Watch>,
    by_event: BTreeSet<(u32, u64)>,
    next_number: u64,
}

impl<'a> Watches<'a> {
    fn new(inner: &'a WatchThread) -> Self {
        let sleeper = Sleeper::new(&inner.stop.pool().events, [inner.stop.get().event_id()]);
        let (by_number, by_event, next_number) = Default::default();
        Self { inner, sleeper, by_number, by_event, next_number }
    }

    fn on_event(&self, id: u32) -> impl Iterator<Item = u64> {
        self.by_event.range((id, 0)..=(id, u64::MAX)).map(|&(_, number)| number)
    }

    fn needs(&self, id: u32) -> bool {
        id == self.inner.stop.get().event_id() || self.on_event(id).next().is_some()
    }

    /// Returns their numbers.
    fn add(&mut self, watches: Vec<Watch>) -> std::ops::Range<u64> {
        let (first, mut new_events) = (self.next_number, Vec::new());
        for watch in watches {
            let id = watch.signal.get().event_id();
            new_events.extend((!self.needs(id)).then_some(id));
            self.by_event.insert((id, self.next_number));
            self.by_number.insert(self.next_number, watch);
            self.next_number += 1;
        }
        self.sleeper.add(new_events);
        self.sleeper.pace_for(self.by_number.len() + 1);
        first..self.next_number
    }

    /// The watches whose signals may have changed, oldest first. `None` stands for all.
    fn woken(&mut self) -> Option<Vec<u64>> {
        let ids = self.sleeper.take_woken()?;
        let mut numbers: Vec<u64> = ids.into_iter().flat_map(|id| self.on_event(id)).collect();
        numbers.sort_unstable();
        Some(numbers)
    }

    fn look(&mut self, numbers: impl Iterator<Item = u64>) -> (bool, bool) {
        let look = |number| Some((number, self.by_number.get_mut(&number)?.look(self.inner)?));
        let outcomes = numbers.filter_map(look).collect();
        self.settle(outcomes)
    }

    fn look_at_all(&mut self) -> (bool, bool) {
        let look = |(&number, watch): (_, &mut Watch)| Some((number, watch.look(self.inner)?));
        let outcomes = self.by_number.iter_mut().filter_map(look).collect();
        self.settle(outcomes)
    }

    /// Removes the watches that are done. Returns whether any did something, and any wants more.
    fn settle(&mut self, outcomes: Vec<(u64, Next)>) -> (bool, bool) {
        let mut unneeded = Vec::new();
        for &(number, _) in outcomes.iter().filter(|(_, next)| *next == Next::Done) {
            let Some(watch) = self.by_number.remove(&number) else { continue };
            let id = watch.signal.get().event_id();
            self.by_event.remove(&(id, number));
            unneeded.extend((!self.needs(id)).then_some(id));
        }
        self.sleeper.remove(unneeded);
        self.sleeper.pace_for(self.by_number.len() + 1);
        (!outcomes.is_empty(), outcomes.iter().any(|(_, next)| *next == Next::Repeat))
    }
}

impl Watch {
    /// What it wants next, unless that is to wait.
    fn look(&mut self, inner: &WatchThread) -> Option<Next> {
        if inner.is_stopping() {
            return None;
        }
        // A waker is a user's code. Its panic must not end everyone else's watch.
        let look = AssertUnwindSafe(|| (self.look)(self.signal.get().load()));
        Some(catch_unwind(look).unwrap_or(Next::Done)).filter(|&next| next != Next::Wait)
    }
}
