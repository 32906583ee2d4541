//! The handles of calls that have no status, and so cannot refuse a bad one. These are the shortest
//! calls, and they never hold the library.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use hsa_core::SignalHandle;
use hsa_core::queue::Doorbell;
use hsa_core::report::say;
use hsa_core::signal::{SignalPool, SignalRef};
use kfd_sys::amd;

use crate::boundary::survive_panic;
use crate::ffi::Address;
use crate::library;
use crate::queue::ClientQueue;
use crate::signal::{Condition, Wait};

/// A signal's handle. Only C can make one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct UncheckedSignal(u64);

impl UncheckedSignal {
    /// Nothing for the null handle, and in a forked child, which lacks the signals' memory.
    #[inline]
    fn resolve(self) -> Option<(&'static SignalPool, SignalRef<'static>)> {
        let pool = library::signals().filter(|it| self.0 != 0 && !it.mark.is_inherited())?;
        // SAFETY: the header wants a live signal, and all of this process's are from that pool.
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
        if !signal.has_value() || signal.queue_address().load(Ordering::Relaxed) != 0 {
            ring(signal, value);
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

    #[inline]
    pub fn wait(self, condition: Condition, wait: Wait) -> i64 {
        let Some((pool, signal)) = self.resolve() else {
            self.unknown_value();
            return condition.unmet();
        };
        survive_panic(|| wait.for_signal(pool, signal, condition), || condition.unmet())
    }
}

/// Serves a store to a doorbell. Apart, so that other stores run straight through.
#[inline(never)]
fn ring(signal: SignalRef<'_>, value: i64) {
    if signal.has_value() {
        ring_intercepted(signal.queue_address().load(Ordering::Relaxed));
    } else if let Some(doorbell) = Doorbell::of_signal(signal) {
        // SAFETY: the signal is a doorbell only while its queue exists, and the client answers for
        // its own packets.
        unsafe { doorbell.ring(value as u64) };
    }
}

/// Serves a store to the doorbell of the intercepted queue at this address.
#[cold]
fn ring_intercepted(queue: Address) {
    // Not holding the library, as a handler may block for as long as it likes.
    let queue = library::running().and_then(|hsa| hsa.queues.get(queue));
    if let Ok(ClientQueue::Intercepted(queue)) = queue {
        queue.ring();
    }
}

/// A queue's address. Only C can make one.
#[repr(transparent)]
pub struct UncheckedQueue(*const amd::Queue);

impl UncheckedQueue {
    /// Gives 0 for a null pointer, and in a forked child, which lacks the queues' memory.
    #[inline]
    pub fn with<T: Default>(&self, operation: impl FnOnce(&amd::Queue) -> T) -> T {
        if library::signals().is_some_and(|pool| pool.mark.is_inherited()) {
            return T::default();
        }
        // SAFETY: the header wants a live queue, and the struct is all atomics.
        unsafe { self.0.as_ref() }.map(operation).unwrap_or_default()
    }
}
