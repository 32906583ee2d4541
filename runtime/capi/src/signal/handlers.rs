//! The thread that runs clients' signal handlers. It starts with the first of them.

use hsa_core::Session;
use hsa_core::report::say;
use hsa_core::signal::{Next, SharedSignals, Signal, Trigger, Watcher};
use hsa_core::sync::{Mutex, rank};

use super::condition::Condition;
use super::dead_peers::{self, CheckTimer};
use crate::status::Outcome;

#[derive(Default)]
pub struct SignalHandlers(Mutex<Option<Watcher>, { rank::FIRST_USE }>);

impl SignalHandlers {
    /// Calls `handler` with each value that meets the condition, until it returns false. If the other
    /// holders of a shared signal die, it is called once with a value that does not, as a wait would end.
    pub fn add(
        &self,
        session: &Session,
        signal: Signal,
        condition: Condition,
        handler: impl Fn(i64) -> bool + Send + 'static,
    ) -> Outcome {
        let mut peers = signal.get().is_shared().then(|| (CheckTimer::start(), signal.clone()));
        let trigger = if peers.is_some() { Trigger::Always } else { condition.trigger() };
        let are_dead = move |(timer, signal): &mut (CheckTimer, Signal)| {
            timer.is_due() && dead_peers::cannot_be_met(signal, |value| condition.holds(value))
        };
        let look = move |value| {
            if !condition.holds(value) {
                if peers.take_if(are_dead).is_none() {
                    return Next::Wait;
                }
                say(format_args!("a handler is called unmet: {}", SharedSignals::ABANDONED));
            }
            rank::assert_none_held();
            if handler(value) { Next::Repeat } else { Next::Done }
        };
        self.with_thread(session, |thread| thread.watch_for(signal, trigger, look))
    }

    pub fn run_soon(&self, session: &Session, function: impl FnOnce() + Send + 'static) -> Outcome {
        let run = || {
            rank::assert_none_held();
            function();
        };
        self.with_thread(session, |thread| thread.run_after(Vec::new(), run))
    }

    /// Lets no further handler begin. Gives the thread, on which one may still be running.
    pub fn stop(&self) -> Option<Watcher> {
        let thread = self.0.lock().take();
        thread.inspect(Watcher::stop)
    }

    fn with_thread(&self, session: &Session, add: impl FnOnce(&Watcher)) -> Outcome {
        match &mut *self.0.lock() {
            Some(thread) => add(thread),
            absent => add(absent.insert(Watcher::start("hsa-handlers", session.signals(), ())?)),
        }
        Ok(())
    }
}
