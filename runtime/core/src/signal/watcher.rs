//! A thread that sleeps on a changing set of signals, and runs code when they may have changed.
//!
//! Any thread may add a watch, a watch's own code included. That code runs with no lock held.
//! Where the driver tells which events were set, only their signals are loaded. Of a signal's watches,
//! only those whose trigger is met are looked at.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use kfd_sys::kfd::EventData;

use super::pool::{Notify, Signal, SignalPool};
use super::sleep::{LONGEST_SLEEP, Naps, SPIN, Sleeper};
use super::triggers::{self, Trigger};
use crate::error::{Error, Result};
use crate::sync::Mutex;
use crate::sync::modelled::{Instant, thread};

/// How long a watch that answers [`Next::Soon`] waits.
const SOON: Duration = Duration::from_millis(4);

/// What a watch wants next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// To look again when the signal may have changed.
    Wait,
    /// To look again in a few milliseconds, for a change that wakes nobody.
    Soon,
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

type Look = Box<dyn FnMut(i64) -> Next + Send>;

struct Watch {
    signal: Signal,
    trigger: Trigger,
    look: Look,
}

/// The watches that the thread has yet to take.
#[derive(Default)]
struct Added {
    watches: Vec<Watch>,
    /// Whether the thread has found none, and will not ask again before it sleeps.
    needs_waking: bool,
}

/// Dropping it ends the thread, and drops the remaining watches.
pub struct Watcher {
    inner: Arc<WatchThread>,
    thread: Option<thread::JoinHandle<()>>,
}

/// What the thread and the watcher's owner both reach.
struct WatchThread {
    added: Mutex<Added>,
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
        self.watch_for(signal, Trigger::Always, look);
    }

    /// As [`Self::watch`], but it may leave out the calls with values that do not meet `trigger`.
    pub fn watch_for(
        &self,
        signal: Signal,
        trigger: Trigger,
        look: impl FnMut(i64) -> Next + Send + 'static,
    ) {
        let mut added = self.inner.added.lock();
        added.watches.push(Watch { signal, trigger, look: Box::new(look) });
        let needs_waking = std::mem::take(&mut added.needs_waking);
        drop(added);
        if needs_waking {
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
            self.watch_for(signal, Trigger::Equal(0), move |value| {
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

    fn take_added(&self) -> Vec<Watch> {
        std::mem::take(&mut *self.added.lock()).watches
    }

    /// Returns false if a watch has been added. Otherwise whoever adds the next wakes the thread.
    fn prepare_to_sleep(&self) -> bool {
        let mut added = self.added.lock();
        added.needs_waking = added.watches.is_empty();
        added.needs_waking
    }

    fn run(&self, mut failures: impl FailureEvents) {
        let mut watches = Watches::new(self);
        let mut naps = Naps::default();
        let mut spin = Spin::new();
        let mut next_round = Instant::now() + LONGEST_SLEEP;
        loop {
            let mut woken = watches.sleeper.take_woken();
            // A dropped interrupt sets no event (E5).
            let now = Instant::now();
            if now >= next_round {
                (woken, next_round) = (None, now + LONGEST_SLEEP);
            }
            // Adding registers on the events, and so comes before any signal is loaded.
            let added = watches.add(self.take_added());
            let is_new = !added.is_empty();
            let first = watches.look(watches.due(woken, added));
            // Most want only one more look, which is cheaper than a turn that visits every signal.
            let second = watches.look(first.repeats);
            if self.is_stopping() {
                return;
            }
            if is_new || first.progressed {
                naps = Naps::default();
                spin.begin();
            }
            if first.soon || second.soon {
                next_round = next_round.min(now + SOON);
            }
            // With failure events, each turn of a spin would be a driver call.
            let spins = failures.ids().is_empty() && spin.goes_on();
            let busy = spins || !second.repeats.is_empty() || !self.prepare_to_sleep();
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

/// Watches come in runs, and a new one is often due at once. So after work the thread spins as a wait
/// does, but only on a processor that nobody else wants.
struct Spin {
    end: Instant,
    paused_until: Instant,
}

impl Spin {
    fn new() -> Self {
        let now = Instant::now();
        Self { end: now, paused_until: now }
    }

    fn begin(&mut self) {
        let now = Instant::now();
        if now >= self.paused_until {
            self.end = now + SPIN;
        }
    }

    fn goes_on(&mut self) -> bool {
        let now = Instant::now();
        if now >= self.end {
            return false;
        }
        thread::yield_now();
        // Another thread has had the processor. A wake-up would have come before its turn was over.
        let back = Instant::now();
        if back > now + SPIN {
            self.paused_until = back + LONGEST_SLEEP;
        }
        true
    }
}

/// A signal's event and its handle.
type SignalKey = (u32, u64);

/// Where a watch is kept. The oldest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    number: u64,
    signal: SignalKey,
    trigger: Trigger,
}

struct WatchedSignal {
    signal: Signal,
    looks: BTreeMap<triggers::Key, Look>,
}

/// What some watches have answered.
#[derive(Default)]
struct Answers {
    progressed: bool,
    soon: bool,
    repeats: Vec<Place>,
}

/// The thread's watches. It stays registered on their events, and numbers them as they come.
struct Watches<'a> {
    inner: &'a WatchThread,
    sleeper: Sleeper<'a>,
    signals: BTreeMap<SignalKey, WatchedSignal>,
    next_number: u64,
}

impl<'a> Watches<'a> {
    fn new(inner: &'a WatchThread) -> Self {
        let sleeper = Sleeper::new(&inner.stop.pool().events, [inner.stop.get().event_id()]);
        Self { inner, sleeper, signals: BTreeMap::new(), next_number: 0 }
    }

    fn on_event(&self, id: u32) -> impl Iterator<Item = (&SignalKey, &WatchedSignal)> {
        self.signals.range((id, 0)..=(id, u64::MAX))
    }

    fn needs(&self, id: u32) -> bool {
        id == self.inner.stop.get().event_id() || self.on_event(id).next().is_some()
    }

    fn add(&mut self, watches: Vec<Watch>) -> Vec<Place> {
        let (mut places, mut new_events) = (Vec::new(), Vec::new());
        for Watch { signal, trigger, look } in watches {
            let (key @ (id, _), number) =
                ((signal.get().event_id(), signal.handle().0), self.next_number);
            new_events.extend((!self.needs(id)).then_some(id));
            let new = || WatchedSignal { signal, looks: BTreeMap::new() };
            self.signals.entry(key).or_insert_with(new).looks.insert((trigger, number), look);
            places.push(Place { number, signal: key, trigger });
            self.next_number += 1;
        }
        self.sleeper.add(new_events);
        self.sleeper.pace_for(self.signals.len() + 1);
        places
    }

    /// The watches to look at, oldest first: the new ones, and those whose triggers are met among the
    /// signals with these events. `None` stands for all events.
    fn due(&self, events: Option<Vec<u32>>, new: Vec<Place>) -> Vec<Place> {
        let mut due = new;
        let find = |(&signal, watched): (_, &WatchedSignal)| {
            let found = |(trigger, number)| due.push(Place { number, signal, trigger });
            triggers::find_met(&watched.looks, watched.signal.get().load(), found);
        };
        match events {
            Some(ids) => ids.into_iter().flat_map(|id| self.on_event(id)).for_each(find),
            None => self.signals.iter().for_each(find),
        }
        due.sort_unstable();
        due.dedup();
        due
    }

    /// Looks at these watches, and removes those that are done.
    fn look(&mut self, places: Vec<Place>) -> Answers {
        let (mut answers, mut unneeded) = (Answers::default(), Vec::new());
        for place in places.into_iter().take_while(|_| !self.inner.is_stopping()) {
            let key = (place.trigger, place.number);
            let Some(watched) = self.signals.get_mut(&place.signal) else { continue };
            let Some(look) = watched.looks.get_mut(&key) else { continue };
            // A waker is a user's code. Its panic must not end everyone else's watch.
            let look = AssertUnwindSafe(|| look(watched.signal.get().load()));
            let next = catch_unwind(look).unwrap_or(Next::Done);
            answers.progressed |= matches!(next, Next::Repeat | Next::Done);
            match next {
                Next::Wait => {}
                Next::Soon => answers.soon = true,
                Next::Repeat => answers.repeats.push(place),
                Next::Done => drop(watched.looks.remove(&key)),
            }
            if watched.looks.is_empty() {
                self.signals.remove(&place.signal);
                unneeded.extend(Some(place.signal.0).filter(|&id| !self.needs(id)));
            }
        }
        self.sleeper.remove(unneeded);
        self.sleeper.pace_for(self.signals.len() + 1);
        answers
    }
}
