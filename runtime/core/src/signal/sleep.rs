//! Sleeping until a signal may have changed.
//!
//! The order is: register, look at the signals, sleep. A change before the look is seen by it. A
//! later one finds the sleeper registered and sets the event, which the driver remembers (E6).

use std::hint;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kfd_sys::kfd::{EventData, WaitEvents};

use super::events::Events;
use crate::sync::modelled::{Instant, fence, thread};

/// How long a wait spins first. It covers a short kernel or copy, whose end then costs no driver call.
pub const SPIN: Duration = Duration::from_micros(200);
const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// The longest pause between two looks at a few signals, if one has no event to sleep on.
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// A look at many signals takes long, so each earns a pause that keeps polling under 1% of a core.
const NAP_PER_SIGNAL: Duration = Duration::from_micros(30);
/// The longest sleep. It bounds the harm of a dropped interrupt (E5) or a store that rang no bell.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// The pauses of a wait that must poll. Each is a share of their sum so far, so that a change is seen
/// late only by a part of the time that it took.
#[derive(Default)]
pub struct Naps(Duration);

impl Naps {
    fn next(&mut self, longest: Duration) -> Duration {
        let nap = (self.0 / 4).clamp(SHORTEST_NAP, longest);
        self.0 += nap;
        nap
    }

    /// The longest for a thread that also has events. None ends a nap, so these grow far more slowly.
    fn longest_beside_events(&self) -> Duration {
        (self.0 / 256).clamp(Duration::from_micros(250), LONGEST_NAP)
    }
}

/// A thread's registration on some events. It may last through many sleeps.
pub struct Sleeper<'a> {
    events: &'a Events,
    /// The signal events that it registered on, then any others that it waits for.
    data: Vec<EventData>,
    /// The id of each of the former, and the age at which it last saw it.
    registered: Vec<(u32, u64)>,
    /// The ids on which it cannot sleep: 0, and events that another thread has claimed.
    polled: Vec<u32>,
    /// The events that the last sleep found set, if it could tell.
    woken: Option<Vec<u32>>,
    longest_nap: Duration,
}

impl<'a> Sleeper<'a> {
    /// Registers on the events with these ids. Id 0 stands for a signal that has none.
    pub fn new(events: &'a Events, ids: impl IntoIterator<Item = u32>) -> Self {
        let (data, registered, polled) = Default::default();
        let mut sleeper =
            Self { events, data, registered, polled, woken: None, longest_nap: LONGEST_NAP };
        let mut ids: Vec<u32> = ids.into_iter().collect();
        sleeper.pace_for(ids.len());
        ids.sort_unstable();
        ids.dedup();
        sleeper.add(ids);
        sleeper
    }

    /// Says how many signals a look takes in.
    pub fn pace_for(&mut self, signals: usize) {
        self.longest_nap = (NAP_PER_SIGNAL * signals as u32).clamp(LONGEST_NAP, LONGEST_SLEEP);
    }

    /// Registers on more events, and again tries those that were claimed. A look must follow.
    pub fn add(&mut self, ids: impl IntoIterator<Item = u32>) {
        let has_ages = self.events.connection().interface.has_event_ages();
        self.data.truncate(self.registered.len());
        for event_id in std::mem::take(&mut self.polled).into_iter().chain(ids) {
            let waiting = self.events.waiting(event_id);
            // Acquire: what woke the last holder happened before this thread's look.
            if event_id == 0 || (!has_ages && waiting.claimed.swap(true, Ordering::Acquire)) {
                self.polled.push(event_id);
                continue;
            }
            waiting.sleepers.fetch_add(1, Ordering::Relaxed);
            // Acquire: what brought the event to this age happened before this thread's look.
            let age = if has_ages { waiting.age.load(Ordering::Acquire).max(1) } else { 0 };
            self.data.push(EventData { payload: [age, 0, 0, 0], event_id, ..EventData::default() });
            self.registered.push((event_id, age));
        }
        // Pairs with the fence in `Events::wake`.
        fence(Ordering::SeqCst);
    }

    /// Leaves these events, in one pass over all of its own.
    pub fn remove(&mut self, mut ids: Vec<u32>) {
        if ids.is_empty() {
            return;
        }
        ids.sort_unstable();
        let is_named = |id: &u32| ids.binary_search(id).is_ok();
        self.polled.retain(|id| !is_named(id));
        self.data.truncate(self.registered.len());
        for position in (0..self.registered.len()).rev() {
            if is_named(&self.registered[position].0) {
                self.data.swap_remove(position);
                let (id, _) = self.registered.swap_remove(position);
                self.leave(id);
            }
        }
    }

    fn leave(&self, id: u32) {
        let waiting = self.events.waiting(id);
        waiting.sleepers.fetch_sub(1, Ordering::Relaxed);
        waiting.claimed.store(false, Ordering::Release);
    }

    /// The ids whose signals may have changed, by the last sleep. `None` stands for all.
    pub fn take_woken(&mut self) -> Option<Vec<u32>> {
        self.woken.take()
    }

    /// Sleeps until an event is set, or for at most `limit`. It may return early.
    ///
    /// The wait includes the events `others`, which belong to no signal. It returns their data,
    /// which is all zeros unless they were set.
    pub fn sleep(&mut self, limit: Duration, naps: &mut Naps, others: &[u32]) -> &[EventData] {
        self.woken = None;
        self.data.truncate(self.registered.len());
        self.data
            .extend(others.iter().map(|&event_id| EventData { event_id, ..EventData::default() }));
        // The driver counts whole milliseconds, and oversleeps by up to two of the kernel's ticks
        // (E7). So a short sleep is a nap, and then a question that does not wait.
        let must_poll =
            !self.polled.is_empty() || self.data.is_empty() || limit < Duration::from_millis(1);
        let longest_nap = match self.longest_nap {
            LONGEST_NAP if !self.registered.is_empty() => naps.longest_beside_events(),
            longest => longest,
        };
        let mut limit = limit.min(if must_poll { naps.next(longest_nap) } else { LONGEST_SLEEP });
        if self.data.is_empty() || must_poll && limit <= LONGEST_NAP {
            thread::sleep(std::mem::take(&mut limit));
            if others.is_empty() {
                return &[];
            }
        }
        let mut request = WaitEvents {
            events_ptr: self.data.as_mut_ptr() as u64,
            num_events: self.data.len() as u32,
            timeout: limit.as_millis() as u32,
            ..WaitEvents::default()
        };
        // SAFETY: the kernel uses `num_events` entries, during the call.
        let waited = unsafe { self.events.connection().kfd.call(&mut request) }.is_ok();
        if !waited {
            // The caller looks again in any case, so polling stands in for the driver.
            thread::sleep(limit.min(naps.next(self.longest_nap)));
        }
        let (own, others) = self.data.split_at(self.registered.len());
        let mut woken = self.polled.clone();
        for (data, (id, age)) in own.iter().zip(&mut self.registered) {
            if data.payload[0] != *age {
                *age = data.payload[0];
                self.events.waiting(*id).age.fetch_max(*age, Ordering::Release);
                woken.push(*id);
            }
        }
        self.woken =
            (waited && self.events.connection().interface.has_event_ages()).then_some(woken);
        others
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        self.registered.iter().for_each(|&(id, _)| self.leave(id));
    }
}

impl Events {
    /// Waits until `look` finds something, or `deadline` passes. `look` must depend only on the
    /// signals whose event ids are given, and on failures. With id 0 it may depend on anything.
    #[inline]
    pub fn wait<T>(
        &self,
        ids: impl IntoIterator<Item = u32> + Clone,
        deadline: Option<Instant>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        look().or_else(|| self.spin_then_sleep(ids, deadline, look))
    }

    #[inline(never)]
    fn spin_then_sleep<T>(
        &self,
        ids: impl IntoIterator<Item = u32> + Clone,
        deadline: Option<Instant>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let spin_end = Instant::now() + SPIN;
        let spin_end = deadline.map_or(spin_end, |deadline| deadline.min(spin_end));
        while Instant::now() < spin_end {
            hint::spin_loop();
            if let Some(found) = look() {
                return Some(found);
            }
        }
        let mut naps = Naps::default();
        loop {
            let mut sleeper = Sleeper::new(self, ids.clone());
            if let Some(found) = look() {
                return Some(found);
            }
            let left = match deadline {
                Some(deadline) => deadline.checked_duration_since(Instant::now())?,
                None => Duration::MAX,
            };
            sleeper.sleep(left, &mut naps, &[]);
        }
    }

    /// As [`Self::wait`], with no deadline.
    pub fn wait_forever<T>(
        &self,
        ids: impl IntoIterator<Item = u32> + Clone,
        mut look: impl FnMut() -> Option<T>,
    ) -> T {
        loop {
            if let Some(found) = self.wait(ids.clone(), None, &mut look) {
                return found;
            }
        }
    }
}
