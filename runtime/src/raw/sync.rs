//! Small synchronisation tools.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::Result;

/// What sleeping, waking, watching and shutting down are built on. `tests/models` puts loom's in their place.
pub mod modelled {
    pub use std::sync::Mutex;
    pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};
    pub use std::time::Instant;

    pub mod thread {
        pub use std::thread::{JoinHandle, current, sleep};

        pub use kfd_sys::thread::named;
    }
}

/// Locks without regard to poison. A panic, which the C library catches, must not spread into
/// every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many copies there are of a word that threads would otherwise fight over.
pub const LANES: usize = 32;

/// Apart from its neighbours' cache lines, which some processors fetch in pairs.
#[derive(Default)]
#[repr(align(128))]
pub struct Padded<T>(pub T);

/// The copy that this thread uses. Past [`LANES`] threads, they share.
#[inline]
pub fn own_lane() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    NUMBER.with(|number| {
        if number.get() == 0 {
            number.set(THREADS.fetch_add(1, Ordering::Relaxed) + 1);
        }
        number.get() % LANES
    })
}

/// A static lock of which a forked child gets a new one, with the default value. The parent's may
/// be held by a thread that the child does not have.
pub struct ProcessLock<T>(AtomicPtr<(u32, Mutex<T>)>);

impl<T: Default + Send + 'static> ProcessLock<T> {
    #[expect(clippy::new_without_default, reason = "it serves only as a static")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn lock(&'static self) -> MutexGuard<'static, T> {
        let process = std::process::id();
        loop {
            // Acquire: pairs with the exchange that published it.
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: it is null, or a box that is never freed.
            if let Some((_, mutex)) = unsafe { current.as_ref() }.filter(|it| it.0 == process) {
                return lock(mutex);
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

/// A value built on first use, by one thread. After a failure the next use tries again.
pub struct Lazy<T> {
    value: OnceLock<T>,
    building: Mutex<()>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), building: Mutex::new(()) }
    }
}

impl<T> Lazy<T> {
    /// The value, if it has been built.
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value, built now if need be.
    #[inline]
    pub fn get_or_build(&self, build: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.value.get().map_or_else(|| self.build(build), Ok)
    }

    #[cold]
    fn build(&self, build: impl FnOnce() -> Result<T>) -> Result<&T> {
        let _building = lock(&self.building);
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let value = build()?;
        Ok(self.value.get_or_init(|| value))
    }
}

/// Orders earlier stores before later ones as a device sees them. A release fence does not: it
/// emits nothing on x86-64, where stores to a doorbell or to VRAM are write-combined (D4).
#[inline]
pub fn device_store_fence() {
    cfg_select! {
        // SAFETY: SSE is part of x86-64.
        target_arch = "x86_64" => unsafe { std::arch::x86_64::_mm_sfence() },
        // SAFETY: a barrier touches neither memory nor registers.
        target_arch = "aarch64" => unsafe {
            std::arch::asm!("dmb oshst", options(nostack, preserves_flags))
        },
        _ => std::sync::atomic::fence(Ordering::SeqCst),
    }
}

/// Sends earlier stores to a device before a later load from it (D7). A sequentially consistent
/// fence binds only the other processors: on arm64 the load could be served from the store buffer.
pub fn device_fence() {
    cfg_select! {
        // SAFETY: SSE2 is part of x86-64.
        target_arch = "x86_64" => unsafe { std::arch::x86_64::_mm_mfence() },
        // SAFETY: a barrier touches neither memory nor registers.
        target_arch = "aarch64" => unsafe {
            std::arch::asm!("dsb sy", options(nostack, preserves_flags))
        },
        _ => std::sync::atomic::fence(Ordering::SeqCst),
    }
}

/// Starts to fetch the cache line of `address`, for a store that comes soon. A ring's lines are
/// cold by the time it wraps, and the next fence or atomic operation would wait for them.
#[inline(always)]
pub fn prepare_to_store(address: u64) {
    cfg_select! {
        // SAFETY: a prefetch changes nothing, and never faults.
        target_arch = "x86_64" => unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
        },
        // SAFETY: as above.
        target_arch = "aarch64" => unsafe {
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
        },
        _ => _ = address,
    }
}
