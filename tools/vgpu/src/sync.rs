//! Locks that ignore poison, since a panic is reported as an objection.
//!
//! They wrap `std`'s, which keep all their state in themselves. With a table of sleepers for the
//! whole process, a forked child's new machine would meet the parent's threads in it, and hang.

use std::ops::{Deref, DerefMut};
use std::sync::{self, PoisonError, RwLockReadGuard, RwLockWriteGuard, TryLockError};
use std::time::Duration;

fn taken<G>(attempt: Result<G, TryLockError<G>>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poison)) => Some(poison.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

/// Empty only inside [`Condvar::wait`].
pub(crate) struct MutexGuard<'a, T>(Option<sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        taken(self.0.try_lock()).map(|guard| MutexGuard(Some(guard)))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is held")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is held")
    }
}

#[derive(Default)]
#[allow(missing_debug_implementations)]
pub struct RwLock<T: ?Sized>(sync::RwLock<T>);

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }
}

impl<T: ?Sized> RwLock<T> {
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        taken(self.0.try_write())
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Condvar {
    inner: sync::Condvar,
    sleepers: Mutex<Sleepers>,
}

#[derive(Default)]
struct Sleepers {
    all: usize,
    /// Those that have been woken, and have not run yet.
    woken: usize,
}

impl Condvar {
    /// Sleeps for `time`, or without end if there is none. It may return early.
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>, time: Option<Duration>) {
        let held = guard.0.take().expect("it is held");
        self.sleepers.lock().all += 1;
        guard.0 = Some(match time {
            Some(time) => {
                self.inner.wait_timeout(held, time).unwrap_or_else(PoisonError::into_inner).0
            }
            None => self.inner.wait(held).unwrap_or_else(PoisonError::into_inner),
        });
        let sleepers = &mut *self.sleepers.lock();
        *sleepers = Sleepers { all: sleepers.all - 1, woken: sleepers.woken.saturating_sub(1) };
    }

    /// Returns whether there was a thread to wake. The caller must hold the mutex: otherwise a thread
    /// that is about to sleep could be counted as woken, and no later call would wake it.
    pub fn notify_one(&self) -> bool {
        let mut sleepers = self.sleepers.lock();
        let found = sleepers.all > sleepers.woken;
        sleepers.woken += usize::from(found);
        drop(sleepers);
        if found {
            self.inner.notify_one();
        }
        found
    }

    pub fn notify_all(&self) {
        self.inner.notify_all();
    }
}
