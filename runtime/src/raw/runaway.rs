//! Queues that the driver could not stop (Q11). Their packets may name any memory, code or signal.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether a runtime has given up on stopping one of its queues.
#[derive(Clone, Default)]
pub struct Runaway(Arc<AtomicBool>);

impl Runaway {
    pub fn note(&self) {
        // Relaxed: whoever asks has dropped the queues, or joined the thread that did.
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn exists(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Wraps something that packets may name. Drop the result after the queues.
    pub fn guard<T>(&self, value: T) -> Guarded<T> {
        Guarded { value: ManuallyDrop::new(value), runaway: self.clone() }
    }
}

/// A value that is never dropped once there is a runaway.
pub struct Guarded<T> {
    value: ManuallyDrop<T>,
    runaway: Runaway,
}

impl<T> Deref for Guarded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if !self.runaway.exists() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
