//! The tasks that await a timeline's submissions. Any thread may call anything here.
//!
//! They are kept in the order of their submissions, and one watch of the event thread serves them all.
//! So a completion costs the same however many later ones are awaited. A waker is a user's code, and
//! is never woken or dropped under the lock.

use std::collections::BTreeMap;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use hsa_core::Session;
use hsa_core::signal::{Next, Notify};
use hsa_core::sync::Mutex;

use crate::Result;
use crate::timeline::{Point, Timeline};

/// A submission's number, and one of its futures.
pub(crate) type Ticket = (u64, u64);

#[derive(Default)]
pub(crate) struct Wakers(Mutex<State>);

#[derive(Default)]
struct State {
    pending: BTreeMap<Ticket, Waker>,
    tickets: u64,
    is_watched: bool,
    /// The submission that is being polled for, since its interrupt may not come.
    polled: Option<u64>,
}

impl Wakers {
    /// Wakes `waker` when the point has ended. The caller looks at the point afterwards.
    pub fn add(session: &Session, point: Point, waker: Waker) -> Result<Ticket> {
        let Point { timeline, number } = point;
        let event_thread = session.event_thread()?;
        // The thread polls a signal that has no event.
        let is_sure = timeline.ask_for_interrupt(number);
        let polled = (!is_sure).then(|| session.signals().create(0, Notify::Never)).transpose()?;

        let mut state = timeline.wakers.0.lock();
        state.tickets += 1;
        let ticket = (number, state.tickets);
        state.pending.insert(ticket, waker);
        let was_watched = mem::replace(&mut state.is_watched, true);
        let was_polled = !is_sure && state.polled.replace(number) == Some(number);
        drop(state);

        if let Some(signal) = polled.filter(|_| !was_polled) {
            let timeline = timeline.clone();
            event_thread.watch(signal, move |_| {
                wake_ended(&timeline);
                let mut state = timeline.wakers.0.lock();
                if state.pending.range((number, 0)..(number + 1, 0)).next().is_some() {
                    return Next::Wait;
                }
                state.polled.take_if(|polled| *polled == number);
                Next::Done
            });
        }
        if !was_watched {
            event_thread.watch(timeline.wake.clone(), move |_| {
                wake_ended(&timeline);
                let mut state = timeline.wakers.0.lock();
                state.is_watched = !state.pending.is_empty();
                if state.is_watched { Next::Wait } else { Next::Done }
            });
        }
        Ok(ticket)
    }

    /// Does nothing if the ticket has been woken.
    pub fn replace(&self, ticket: Ticket, mut waker: Waker) {
        if let Some(stored) = self.0.lock().pending.get_mut(&ticket) {
            mem::swap(stored, &mut waker);
        }
    }

    pub fn remove(&self, ticket: Ticket) {
        let _waker = self.0.lock().pending.remove(&ticket);
    }
}

fn wake_ended(timeline: &Timeline) {
    let ended =
        take_ended(&mut timeline.wakers.0.lock().pending, |it| timeline.outcome(it).is_some());
    for waker in ended {
        // One waker's panic must not leave the other tasks asleep.
        _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

/// Submissions complete from the oldest on, and fail from some point to the newest.
fn take_ended<T>(pending: &mut BTreeMap<Ticket, T>, has_ended: impl Fn(u64) -> bool) -> Vec<T> {
    let mut ended = Vec::new();
    while let Some(oldest) = pending.first_entry().filter(|it| has_ended(it.key().0)) {
        ended.push(oldest.remove());
    }
    while let Some(newest) = pending.last_entry().filter(|it| has_ended(it.key().0)) {
        ended.push(newest.remove());
    }
    ended
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn only_the_ends_of_the_pending_submissions_are_looked_at() {
        let mut pending = (1..=1000).map(|number| ((number, 0), number)).collect();
        let looks = Cell::new(0);
        let has_ended = |number| {
            looks.set(looks.get() + 1);
            !(3..1000).contains(&number)
        };
        assert_eq!(take_ended(&mut pending, has_ended), [1, 2, 1000]);
        assert_eq!((looks.get(), pending.len()), (5, 997));
    }
}
