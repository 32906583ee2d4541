//! Signals as C clients use them: by handle, with conditions, and as doorbells.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use hsa_core::SignalHandle;
use hsa_core::queue::Doorbell;
use hsa_core::report::say;
use hsa_core::signal::{Next, SharedSignals, Signal, SignalPool, SignalRef};

use kfd_sys::aql::condition;

use crate::boundary::survive_panic;
use crate::dead_peers::{self, Pace};
use crate::handle::Handle;
use crate::library::{self, Library};
use crate::status::{Outcome, Status};

/// A signal's handle in a call that has no status, and so trusts it. Only C can make one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Trusted(u64);

/// `HSA_WAIT_STATE_ACTIVE`.
const ACTIVE: u32 = 1;
/// How long an active wait spins before it sleeps like any other. HIP asks for such waits with no
/// timeout, and past this a wake-up adds about a hundredth.
const ACTIVE_SPIN: Duration = Duration::from_millis(2);

impl Trusted {
    /// Nothing for the null handle, and in a forked child, which lacks the signals' memory.
    #[inline]
    fn resolve(self) -> Option<(&'static SignalPool, SignalRef<'static>)> {
        let pool = library::signals().filter(|it| self.0 != 0 && !it.mark.is_inherited())?;
        // SAFETY: the header's promise, and every signal of this process is from that pool.
        Some((pool, unsafe { pool.at(SignalHandle(self.0)) }))
    }

    /// Stands for a value that cannot be read. Clients take zero, and less, for finished work.
    #[cold]
    fn unknown_value(self) -> i64 {
        static SAID: AtomicBool = AtomicBool::new(false);
        let is_inherited = library::signals().is_some_and(|it| it.mark.is_inherited());
        if is_inherited && self.0 != 0 && !SAID.swap(true, Ordering::Relaxed) {
            say("a forked child cannot read its parent's signals, so its waits for them end unmet");
        }
        i64::MAX
    }

    #[inline]
    pub fn load(self) -> i64 {
        self.resolve().map_or_else(|| self.unknown_value(), |(_, signal)| signal.load())
    }

    /// Rings a doorbell, or stores into any other signal.
    #[inline(always)]
    pub fn store(self, value: i64, wakes: bool) {
        let Some((_, signal)) = self.resolve() else { return };
        if !signal.has_value() {
            if let Some(doorbell) = Doorbell::of_signal(signal) {
                // SAFETY: the signal is a doorbell only while its queue exists, and the client
                // answers for its own packets.
                unsafe { doorbell.ring(value as u64) };
            }
        } else if let queue @ 1.. = signal.queue_address().load(Ordering::Relaxed) {
            crate::tools::intercept::ring(queue);
        } else if wakes {
            signal.store(value);
        } else {
            signal.value().store(value, Ordering::Release);
        }
    }

    /// A doorbell can only be stored to. Its value is its address, which must not change.
    #[inline]
    pub fn update(self, change: impl FnOnce(&AtomicI64) -> i64) -> i64 {
        let signal = self.resolve().map(|(_, signal)| signal).filter(|it| it.has_value());
        signal.map_or_else(|| self.unknown_value(), |it| it.update(change))
    }

    /// Returns the last value seen, which satisfies the condition unless time ran out.
    #[inline]
    pub fn wait(self, condition: Condition, patience: Patience) -> i64 {
        survive_panic(|| self.try_wait(condition, patience), || condition.unmet())
    }

    #[inline]
    fn try_wait(self, condition: Condition, patience: Patience) -> i64 {
        let Some((pool, signal)) = self.resolve() else {
            self.unknown_value();
            return condition.unmet();
        };
        let look = || Some(signal.load()).filter(|&value| condition.holds(value));
        if !condition.is_valid() {
            static SAID: Once = Once::new();
            SAID.call_once(|| {
                say(format_args!("a wait ends at once: {} is no condition", condition.0))
            });
            return signal.load();
        }
        let is_hopeless = signal.is_shared().then_some(|| pool.shared.is_abandoned(signal));
        (look().or_else(|| patience.wait_unless(pool, [signal.event_id()], is_hopeless, look)))
            .unwrap_or_else(|| signal.load())
    }
}

/// An `hsa_signal_condition_t`, and the value to compare with.
#[derive(Clone, Copy)]
pub struct Condition(pub u32, pub i64);

impl Condition {
    pub fn is_valid(self) -> bool {
        self.0 <= condition::GTE
    }

    /// A value that does not meet it. Where there is a choice, it does not mean "finished" either.
    fn unmet(self) -> i64 {
        let candidates = [i64::MAX, self.1.saturating_sub(1), self.1];
        candidates.into_iter().find(|&value| !self.holds(value)).unwrap_or(i64::MAX)
    }

    #[inline]
    pub fn holds(self, value: i64) -> bool {
        match self.0 {
            condition::EQ => value == self.1,
            condition::NE => value != self.1,
            condition::LT => value < self.1,
            _ => value >= self.1,
        }
    }
}

/// A timeout in nanoseconds, and an `hsa_wait_state_t`.
#[derive(Clone, Copy)]
pub struct Patience(pub u64, pub u32);

impl Patience {
    /// As [`Self::wait`], but it ends with the runtime, and once the processes that it may be
    /// waiting for have died.
    fn wait_unless<T>(
        self,
        pool: &SignalPool,
        events: impl IntoIterator<Item = u32> + Clone,
        is_hopeless: Option<impl Fn() -> bool>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        static SAID_SHUT_DOWN: Once = Once::new();
        static SAID_DEAD: Once = Once::new();
        let is_shut_down = library::watch_for_its_end();
        let mut peers = is_hopeless.map(|is_hopeless| (Pace::start(), is_hopeless));
        self.wait(pool, events, || {
            let end = if is_shut_down() {
                Some((&SAID_SHUT_DOWN, "the runtime has been shut down"))
            } else {
                let are_dead = peers.as_mut().is_some_and(|(pace, check)| pace.is_due() && check());
                are_dead.then_some((&SAID_DEAD, SharedSignals::ABANDONED))
            };
            // Last, since a store may have come just before the end.
            look().map(Some).or_else(|| {
                let (said, reason) = end?;
                said.call_once(|| say(format_args!("a wait ends unmet: {reason}")));
                Some(None)
            })
        })?
    }

    fn wait<T>(
        self,
        pool: &SignalPool,
        events: impl IntoIterator<Item = u32> + Clone,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let deadline = Instant::now().checked_add(Duration::from_nanos(self.0));
        if self.1 == ACTIVE {
            let end = Instant::now() + ACTIVE_SPIN;
            while Instant::now() < deadline.map_or(end, |deadline| deadline.min(end)) {
                if let found @ Some(_) = look() {
                    return found;
                }
                std::hint::spin_loop();
            }
        }
        pool.events.wait(events, deadline, look)
    }
}

/// Signals with a condition each. A handle that is no signal's is `None`.
pub struct Conditions<'a> {
    pool: &'a SignalPool,
    entries: Vec<(Option<SignalRef<'a>>, Condition)>,
}

impl<'a> Conditions<'a> {
    /// The three lists have one length.
    pub fn new(signals: &[Handle], conditions: &[u32], values: &[i64]) -> Outcome<Self> {
        let pool =
            library::running().and(library::signals().ok_or(Status::NOT_INITIALIZED.into()))?;
        let conditions =
            conditions.iter().zip(values).map(|(&kind, &value)| Condition(kind, value));
        let entries: Vec<_> =
            signals.iter().map(|it| pool.find(SignalHandle(it.0))).zip(conditions).collect();
        Status::INVALID_ARGUMENT
            .unless(entries.iter().all(|(_, condition)| condition.is_valid()))?;
        Ok(Self { pool, entries })
    }

    fn signals(&self) -> impl Iterator<Item = (SignalRef<'a>, Condition)> + Clone {
        self.entries.iter().filter_map(|&(signal, condition)| Some((signal?, condition)))
    }

    fn events(&self) -> impl Iterator<Item = u32> + Clone {
        self.signals().map(|(signal, _)| signal.event_id())
    }

    /// The place and value of a signal that meets its condition. Others than signals never do.
    pub fn wait_for_any(&self, patience: Patience) -> Option<(usize, i64)> {
        self.events().next()?;
        let all_abandoned = || self.signals().all(|(it, _)| self.pool.shared.is_abandoned(it));
        let is_hopeless = self.signals().all(|(it, _)| it.is_shared()).then_some(all_abandoned);
        patience.wait_unless(self.pool, self.events(), is_hopeless, || {
            self.entries.iter().enumerate().find_map(|(place, (signal, condition))| {
                Some((place, (*signal)?.load())).filter(|&(_, value)| condition.holds(value))
            })
        })
    }

    /// The value with which each met its condition. Others than signals have, with 0.
    pub fn wait_for_all(&self, patience: Patience) -> Option<Vec<i64>> {
        let mut seen = vec![None; self.entries.len()];
        let is_stuck = |(it, condition): (SignalRef, Condition)| {
            !condition.holds(it.load()) && self.pool.shared.is_abandoned(it)
        };
        let any_stuck = || self.signals().any(is_stuck);
        let is_hopeless = self.signals().any(|(it, _)| it.is_shared()).then_some(any_stuck);
        patience.wait_unless(self.pool, self.events(), is_hopeless, || {
            for (seen, (signal, condition)) in seen.iter_mut().zip(&self.entries) {
                let value = signal.map(SignalRef::load);
                *seen = seen.or(value.map_or(Some(0), |it| condition.holds(it).then_some(it)));
            }
            seen.iter().copied().collect()
        })
    }
}

impl Library {
    #[inline(always)]
    pub fn signal(&self, handle: Handle) -> Outcome<SignalRef<'_>> {
        Ok(self.session.signals().find(SignalHandle(handle.0)).ok_or(Status::INVALID_SIGNAL)?)
    }

    /// Calls `handler` with each value that meets the condition, until it returns false. If the other
    /// holders of a shared signal die, it is called once with a value that does not, as a wait would end.
    pub fn add_handler(
        &self,
        signal: Signal,
        condition: Condition,
        handler: impl Fn(i64) -> bool + Send + 'static,
    ) -> Outcome {
        let mut peers = signal.get().is_shared().then(|| (Pace::start(), signal.clone()));
        let are_dead = move |(pace, signal): &mut (Pace, Signal)| {
            pace.is_due() && dead_peers::is_hopeless(signal, |value| condition.holds(value))
        };
        let look = move |value| {
            if !condition.holds(value) {
                if peers.take_if(are_dead).is_none() {
                    return Next::Wait;
                }
                say(format_args!("a handler is called unmet: {}", SharedSignals::ABANDONED));
            }
            if handler(value) { Next::Repeat } else { Next::Done }
        };
        self.handlers.with(&self.session, |thread| thread.watch(signal, look))
    }

    /// Keeps a signal, even if the client destroys it.
    pub fn share_signal(&self, handle: Handle) -> Outcome<Signal> {
        Ok(self.session.signals().share(SignalHandle(handle.0)).ok_or(Status::INVALID_SIGNAL)?)
    }
}
