//! Waits for one signal or for several. None holds the library, so none holds up a shutdown.

use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hsa_core::SignalHandle;
use hsa_core::report::say;
use hsa_core::signal::{SharedSignals, SignalPool, SignalRef};

use super::condition::Condition;
use super::dead_peers::CheckTimer;
use crate::handle::Handle;
use crate::status::{Outcome, Status};

/// `HSA_WAIT_STATE_ACTIVE`.
const ACTIVE: u32 = 1;
/// How long an active wait spins before it sleeps like any other. HIP asks for such waits with no
/// timeout, and past this a wake-up adds about a hundredth. Nothing would wake it for a signal that
/// has no event, so for those it goes on, and only lets other threads go first.
const ACTIVE_SPIN: Duration = Duration::from_millis(2);

/// Counts starts and shutdowns, and is odd while a library exists. Relaxed: waking and going to
/// sleep both have a fence.
pub struct Epoch(AtomicU64);

impl Epoch {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// A forked child begins one while its parent's has not ended.
    pub fn begin(&self) {
        self.0.store((self.0.load(Relaxed) + 1) | 1, Relaxed);
    }

    /// The caller then wakes the sleeping threads.
    pub fn end(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Gives a test of whether the library of this moment is gone, and all of its work with it.
    fn watch(&self) -> impl Fn() -> bool {
        let epoch = self.0.load(Relaxed);
        move || self.0.load(Relaxed) != epoch || epoch.is_multiple_of(2)
    }
}

/// How a thread waits, and for how long at most.
#[derive(Clone, Copy)]
pub struct Wait {
    pub nanoseconds: u64,
    /// An `hsa_wait_state_t`.
    pub state: u32,
    pub epoch: &'static Epoch,
}

impl Wait {
    /// Returns the last value seen, which meets the condition unless the wait ended without that.
    #[inline]
    pub fn for_signal(self, pool: &SignalPool, signal: SignalRef<'_>, condition: Condition) -> i64 {
        let look = || Some(signal.load()).filter(|&value| condition.holds(value));
        if !condition.is_valid() {
            static SAID: Once = Once::new();
            SAID.call_once(|| {
                say(format_args!("a wait ends at once: {} is no condition", condition.0))
            });
            return signal.load();
        }
        let cannot_be_met = signal.is_shared().then_some(|| pool.shared.is_abandoned(signal));
        (look().or_else(|| self.wait_unless(pool, [signal.event_id()], cannot_be_met, look)))
            .unwrap_or_else(|| signal.load())
    }

    /// As [`Self::wait`], but it ends with the runtime, and once the processes that it may be
    /// waiting for have died.
    fn wait_unless<T>(
        self,
        pool: &SignalPool,
        events: impl IntoIterator<Item = u32> + Clone,
        cannot_be_met: Option<impl Fn() -> bool>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        static SAID_SHUT_DOWN: Once = Once::new();
        static SAID_DEAD: Once = Once::new();
        let is_shut_down = self.epoch.watch();
        let mut peers = cannot_be_met.map(|cannot_be_met| (CheckTimer::start(), cannot_be_met));
        self.wait(pool, events, || {
            let end = if is_shut_down() {
                Some((&SAID_SHUT_DOWN, "the runtime has been shut down"))
            } else {
                let are_dead =
                    peers.as_mut().is_some_and(|(timer, check)| timer.is_due() && check());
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
        let deadline = Instant::now().checked_add(Duration::from_nanos(self.nanoseconds));
        if self.state == ACTIVE {
            let end = Instant::now() + ACTIVE_SPIN;
            let must_poll = events.clone().into_iter().any(|id| id == 0);
            loop {
                if let found @ Some(_) = look() {
                    return found;
                }
                match Instant::now() {
                    now if deadline.is_some_and(|deadline| now >= deadline) => return look(),
                    now if now < end => std::hint::spin_loop(),
                    _ if must_poll => std::thread::yield_now(),
                    _ => break,
                }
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
    pub fn new(
        pool: &'a SignalPool,
        signals: &[Handle],
        conditions: &[u32],
        values: &[i64],
    ) -> Outcome<Self> {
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
    pub fn wait_for_any(&self, wait: Wait) -> Option<(usize, i64)> {
        self.events().next()?;
        let all_abandoned = || self.signals().all(|(it, _)| self.pool.shared.is_abandoned(it));
        let cannot_be_met = self.signals().all(|(it, _)| it.is_shared()).then_some(all_abandoned);
        wait.wait_unless(self.pool, self.events(), cannot_be_met, || {
            self.entries.iter().enumerate().find_map(|(place, (signal, condition))| {
                Some((place, (*signal)?.load())).filter(|&(_, value)| condition.holds(value))
            })
        })
    }

    /// The value with which each met its condition. Others than signals have, with 0.
    pub fn wait_for_all(&self, wait: Wait) -> Option<Vec<i64>> {
        let mut seen = vec![None; self.entries.len()];
        let is_stuck = |(it, condition): (SignalRef, Condition)| {
            !condition.holds(it.load()) && self.pool.shared.is_abandoned(it)
        };
        let any_stuck = || self.signals().any(is_stuck);
        let cannot_be_met = self.signals().any(|(it, _)| it.is_shared()).then_some(any_stuck);
        wait.wait_unless(self.pool, self.events(), cannot_be_met, || {
            for (seen, (signal, condition)) in seen.iter_mut().zip(&self.entries) {
                let value = signal.map(SignalRef::load);
                *seen = seen.or(value.map_or(Some(0), |it| condition.holds(it).then_some(it)));
            }
            seen.iter().copied().collect()
        })
    }
}
