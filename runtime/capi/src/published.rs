//! A value that calls hold while they run, and that whoever lets go last drops once it is withdrawn.
//!
//! Holders are counted in several words, so that threads need not share one. A holder counts itself
//! and then looks for the value; a withdrawer takes the value away and then looks at the counts. All
//! of that is sequentially consistent, so at least one of them sees the other. `tests/models` checks it.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;
use hsa_core::sync::modelled::{AtomicBool, AtomicPtr, AtomicUsize};
use hsa_core::sync::{Mutex, SHARDS, own_shard};

pub struct Published<T> {
    current: AtomicPtr<T>,
    /// Keeps the value that is current, or that was withdrawn and may still be held.
    owner: Mutex<Option<Arc<T>>>,
    /// Changes under the lock.
    is_withdrawn: AtomicBool,
    holders: [CachePadded<AtomicUsize>; SHARDS],
}

pub struct Held<'a, T> {
    value: NonNull<T>,
    _count: Count<'a, T>,
}

struct Count<'a, T>(&'a Published<T>, &'a AtomicUsize);

impl<T> Default for Published<T> {
    fn default() -> Self {
        let (current, owner, is_withdrawn, holders) = Default::default();
        Self { current, owner, is_withdrawn, holders }
    }
}

impl<T> Published<T> {
    /// # Panics
    ///
    /// If an earlier value has not been let go.
    pub fn publish(&self, value: T) {
        let mut owner = self.owner.lock();
        assert!(owner.is_none());
        self.current.store(Arc::as_ptr(owner.insert(Arc::new(value))).cast_mut(), SeqCst);
    }

    #[inline]
    pub fn is_present(&self) -> bool {
        !self.current.load(Relaxed).is_null()
    }

    #[inline]
    pub fn hold(&self) -> Option<Held<'_, T>> {
        // Calls that come too late must not keep the counts from reaching zero.
        self.is_present().then_some(())?;
        let count = Count(self, &self.holders[own_shard()]);
        count.1.fetch_add(1, SeqCst);
        Some(Held { value: NonNull::new(self.current.load(SeqCst))?, _count: count })
    }

    /// Lets nobody else hold the value. It lives on until the result and every holder are gone.
    pub fn withdraw(&self) -> Option<Arc<T>> {
        let owner = self.owner.lock();
        let value = owner.clone();
        self.current.store(ptr::null_mut(), SeqCst);
        self.is_withdrawn.store(value.is_some(), SeqCst);
        drop(owner);
        self.let_go_if_unheld();
        value
    }

    #[cold]
    fn let_go_if_unheld(&self) {
        let mut owner = self.owner.lock();
        if self.is_withdrawn.load(SeqCst) && self.holders.iter().all(|it| it.load(SeqCst) == 0) {
            self.is_withdrawn.store(false, SeqCst);
            let _value = owner.take();
            drop(owner);
        }
    }
}

impl<T> Drop for Count<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.1.fetch_sub(1, SeqCst);
        if self.0.is_withdrawn.load(SeqCst) {
            self.0.let_go_if_unheld();
        }
    }
}

impl<T> std::ops::Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: it was current after this was counted, so its owner keeps it until the count is gone.
        unsafe { self.value.as_ref() }
    }
}
