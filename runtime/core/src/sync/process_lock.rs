//! A static lock that survives a fork.

use std::sync::atomic::{AtomicPtr, Ordering};

use super::mutex::{Mutex, MutexGuard};
use super::rank;

/// A static lock of which a forked child gets a new one, with the default value. The parent's may
/// be held by a thread that the child does not have.
pub struct ProcessLock<T, const RANK: u8 = { rank::LEAF }>(AtomicPtr<(u32, Mutex<T, RANK>)>);

impl<T: Default + Send + 'static, const RANK: u8> ProcessLock<T, RANK> {
    #[expect(clippy::new_without_default, reason = "it serves only as a static")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn lock(&'static self) -> MutexGuard<'static, T, RANK> {
        let process = std::process::id();
        loop {
            // Acquire: pairs with the exchange that published it.
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: it is null, or a box that is never freed.
            if let Some((_, mutex)) = unsafe { current.as_ref() }.filter(|it| it.0 == process) {
                return mutex.lock();
            }
            let own = Box::into_raw(Box::new((process, Mutex::default())));
            if self.0.compare_exchange(current, own, Ordering::Release, Ordering::Relaxed).is_err()
            {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(own) });
            }
        }
    }
}
