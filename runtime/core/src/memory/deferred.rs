//! Keeps what its owner is done with, and a GPU may still use. Any thread may call anything here.
//!
//! This is the one way in which freeing is put off. A thing goes at the first sweep after its
//! work is done, or else when the session's last queue has stopped. If the driver could not stop
//! some queue (Q11), its packets may name any memory, code or signal, and so nothing goes at all.

use std::collections::BTreeMap;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::report::log;
use crate::sync::Mutex;

/// Numbered work that lets go of its memory in order.
pub trait Progress: Send + Sync {
    /// Asked under a lock, so it only looks at signals and the like.
    fn is_past(&self, number: u64) -> bool;
}

/// One piece of such work.
pub type Work = (Arc<dyn Progress>, u64);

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
    kept: Backlogs,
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
    /// What else it waits for, after the work under which it is filed.
    further: Vec<Work>,
    _thing: Box<dyn Send>,
}

/// What waits for one source of work, by the work's number and then by age.
struct Backlog {
    source: Arc<dyn Progress>,
    kept: BTreeMap<(u64, u64), Kept>,
}

/// A sweep looks no further into a backlog than its first unfinished work. So a program that drops a
/// buffer after each dispatch pays the same however far it is ahead of the GPU.
#[derive(Default)]
struct Backlogs {
    all: Vec<Backlog>,
    next_age: u64,
}

impl Backlogs {
    fn file(&mut self, (source, number): Work, age: u64, kept: Kept) {
        let known = self.all.iter().position(|it| Arc::ptr_eq(&it.source, &source));
        let place = known.unwrap_or_else(|| {
            self.all.push(Backlog { source, kept: BTreeMap::new() });
            self.all.len() - 1
        });
        self.all[place].kept.insert((number, age), kept);
    }

    /// The unused things, oldest first, and the backlogs that they leave empty.
    fn take_unused(&mut self) -> (Vec<Kept>, Vec<Backlog>) {
        let mut due = BTreeMap::new();
        for Backlog { source, kept } in &mut self.all {
            while let Some(first) = kept.first_entry().filter(|it| source.is_past(it.key().0)) {
                due.insert(first.key().1, first.remove());
            }
        }
        let mut unused = Vec::new();
        for (age, mut kept) in due {
            match kept.further.iter().position(|(source, number)| !source.is_past(*number)) {
                Some(place) => self.file(kept.further.swap_remove(place), age, kept),
                None => unused.push(kept),
            }
        }
        (unused, self.all.extract_if(.., |it| it.kept.is_empty()).collect())
    }
}

impl DeferredFrees {
    /// Drops `thing` now if there is no work, and else at the first sweep after all of it is done.
    pub fn keep_until(&self, mut work: Vec<Work>, thing: impl Send + 'static) {
        let Some(first) = work.pop() else { return };
        self.keep(Kept { further: work, _thing: Box::new(thing) }, |state, kept| {
            state.kept.next_age += 1;
            state.kept.file(first, state.kept.next_age, kept);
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
            let _unused = state.kept.take_unused();
            self.0.has_kept.store(!state.kept.all.is_empty(), Relaxed);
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;

    #[derive(Default)]
    struct Counted {
        done: AtomicU64,
        looks: AtomicU64,
    }

    impl Progress for Counted {
        fn is_past(&self, number: u64) -> bool {
            self.looks.fetch_add(1, Relaxed);
            number <= self.done.load(Relaxed)
        }
    }

    #[test]
    fn a_sweep_costs_no_more_for_what_is_still_in_use() {
        let (deferred, queue) = (DeferredFrees::default(), Arc::new(Counted::default()));
        let thing = Arc::new(());
        for number in 1..=1000 {
            deferred.keep_until(vec![(queue.clone(), number)], thing.clone());
            deferred.sweep();
        }
        assert_eq!((queue.looks.load(Relaxed), Arc::strong_count(&thing)), (1000, 1001));
        queue.done.store(400, Relaxed);
        deferred.sweep();
        assert_eq!((queue.looks.load(Relaxed), Arc::strong_count(&thing)), (1401, 601));
    }

    #[test]
    fn a_thing_waits_for_each_of_its_queues_and_holds_up_no_other() {
        for slow in 0..2 {
            let deferred = DeferredFrees::default();
            let queues = [(); 2].map(|()| Arc::new(Counted::default()));
            let [of_both, of_fast] = [(); 2].map(Arc::new);
            let work = |queue: usize, number| -> Work { (queues[queue].clone(), number) };
            deferred.keep_until(vec![work(0, 1), work(1, 1)], of_both.clone());
            deferred.keep_until(vec![work(1 - slow, 2)], of_fast.clone());
            for (queue, expected) in [(1 - slow, [2, 1]), (slow, [1, 1])] {
                queues[queue].done.store(2, Relaxed);
                deferred.sweep();
                assert_eq!([&of_both, &of_fast].map(Arc::strong_count), expected);
            }
            assert_eq!(queues.each_ref().map(Arc::strong_count), [1, 1]);
        }
    }
}
