//! Keeps what its owner is done with, and a GPU may still use. Any thread may call anything here.
//!
//! This is the one way in which freeing is put off. A thing goes at the first sweep after its
//! condition holds, or else when the session's last queue has stopped. If the driver could not stop
//! some queue (Q11), its packets may name any memory, code or signal, and so nothing goes at all.

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::report::log;
use crate::sync::Mutex;

#[derive(Clone, Default)]
pub struct DeferredFrees(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Whether a sweep may find anything. Every allocation of the Rust API's asks, and then mostly
    /// needs no lock. Relaxed: it changes under the lock, and only a sweep that races misses that.
    has_kept: AtomicBool,
}

#[derive(Default)]
struct State {
    kept: Vec<Kept>,
    /// No sweep looks at these.
    until_stopped: Vec<Box<dyn Send>>,
    queues: Queues,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Queues {
    #[default]
    Running,
    Stopped,
    Unstoppable,
}

struct Kept {
    is_unused: Box<dyn Fn() -> bool + Send>,
    _thing: Box<dyn Send>,
}

impl DeferredFrees {
    /// `is_unused` is asked under a lock, so it only looks at signals and the like.
    pub fn keep_until(
        &self,
        is_unused: impl Fn() -> bool + Send + 'static,
        thing: impl Send + 'static,
    ) {
        let kept = Kept { is_unused: Box::new(is_unused), _thing: Box::new(thing) };
        self.keep(kept, |state, kept| {
            state.kept.push(kept);
            self.0.has_kept.store(true, Relaxed);
        });
    }

    pub(crate) fn keep_until_stopped(&self, thing: impl Send + 'static) {
        self.keep(thing, |state, thing| state.until_stopped.push(Box::new(thing)));
    }

    fn keep<T>(&self, thing: T, add: impl FnOnce(&mut State, T)) {
        let mut state = self.0.state.lock();
        match state.queues {
            Queues::Running => add(&mut state, thing),
            Queues::Stopped => drop(state),
            Queues::Unstoppable => mem::forget(thing),
        }
    }

    /// Wraps something that packets may name for as long as any queue runs.
    pub fn guard<T: Send + 'static>(&self, value: T) -> UntilStopped<T> {
        UntilStopped { value: ManuallyDrop::new(value), deferred: self.clone() }
    }

    /// Frees what is no longer used.
    pub fn sweep(&self) {
        if self.0.has_kept.load(Relaxed) {
            let mut state = self.0.state.lock();
            let _unused: Vec<_> = state.kept.extract_if(.., |it| (it.is_unused)()).collect();
            self.0.has_kept.store(!state.kept.is_empty(), Relaxed);
            drop(state);
        }
    }

    pub(crate) fn note_unstoppable_queue(&self) {
        let mut state = self.0.state.lock();
        mem::forget((mem::take(&mut state.kept), mem::take(&mut state.until_stopped)));
        if mem::replace(&mut state.queues, Queues::Unstoppable) != Queues::Unstoppable {
            log::say("a queue cannot be stopped, so its memory, code and signals are kept");
        }
    }

    /// The last queue is gone. Returns whether each one stopped.
    pub(crate) fn finish(&self) -> bool {
        let mut state = self.0.state.lock();
        if state.queues == Queues::Unstoppable {
            return false;
        }
        state.queues = Queues::Stopped;
        let _kept = (mem::take(&mut state.kept), mem::take(&mut state.until_stopped));
        drop(state);
        true
    }
}

/// A value that, once dropped, is kept until the session's queues have stopped.
pub struct UntilStopped<T: Send + 'static> {
    value: ManuallyDrop<T>,
    deferred: DeferredFrees,
}

impl<T: Send> Deref for UntilStopped<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Send> Drop for UntilStopped<T> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        self.deferred.keep_until_stopped(unsafe { ManuallyDrop::take(&mut self.value) });
    }
}
