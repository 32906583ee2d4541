//! A lock that knows its place in the order of locks, and survives a panic.

use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, PoisonError};
use std::time::Duration;

use super::rank;

/// It ignores poison: a panic, which the C library catches, must not spread into every later call.
#[derive(Debug, Default)]
pub struct Mutex<T, const RANK: u8 = { rank::LEAF }>(std::sync::Mutex<T>);

pub struct MutexGuard<'a, T, const RANK: u8 = { rank::LEAF }> {
    guard: std::sync::MutexGuard<'a, T>,
    _held: rank::Held<RANK>,
}

impl<T, const RANK: u8> Mutex<T, RANK> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline(always)]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T, RANK> {
        let _held = rank::Held::new();
        MutexGuard { guard: self.0.lock().unwrap_or_else(PoisonError::into_inner), _held }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T, const RANK: u8> MutexGuard<'_, T, RANK> {
    /// Lets go of the lock while `condition` holds, for at most `limit`.
    pub fn wait_while(
        self,
        changed: &Condvar,
        limit: Duration,
        condition: impl FnMut(&mut T) -> bool,
    ) -> Self {
        let waited = changed.wait_timeout_while(self.guard, limit, condition);
        Self { guard: waited.unwrap_or_else(PoisonError::into_inner).0, _held: self._held }
    }
}

impl<T, const RANK: u8> Deref for MutexGuard<'_, T, RANK> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T, const RANK: u8> DerefMut for MutexGuard<'_, T, RANK> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
