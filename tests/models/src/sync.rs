//! Loom's versions of what the runtime's files take from the core's `sync`.

#[derive(Default)]
pub struct Mutex<T, const RANK: u8 = 0>(loom::sync::Mutex<T>);

impl<T, const RANK: u8> Mutex<T, RANK> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap()
    }
}

#[path = "../../../runtime/core/src/sync/rank.rs"]
pub mod rank;

pub const SHARDS: usize = 2;

loom::thread_local! {
    pub static SHARD: std::cell::Cell<usize> = std::cell::Cell::new(0);
}

pub fn own_shard() -> usize {
    SHARD.with(std::cell::Cell::get)
}

pub mod modelled {
    use std::cell::Cell;
    use std::ops::Add;
    use std::sync::atomic::Ordering;
    use std::time::Duration;

    pub use loom::sync::atomic::AtomicU64;

    pub use crate::sequential::{AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicUsize};

    pub mod thread {
        pub use loom::thread::*;

        pub fn named(name: &str) -> Builder {
            Builder::new().name(name.to_owned())
        }

        pub fn sleep(_: std::time::Duration) {
            yield_now();
        }
    }

    // All of a model's threads run on the test's own.
    std::thread_local! {
        /// The name of the file whose fences do nothing.
        pub static UNFENCED: Cell<Option<&'static str>> = const { Cell::new(None) };
        static CLOCK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    }

    #[track_caller]
    pub fn fence(ordering: Ordering) {
        let caller = std::panic::Location::caller().file();
        if !UNFENCED.get().is_some_and(|file| caller.ends_with(file)) {
            loom::sync::atomic::fence(ordering);
        }
    }

    /// A millisecond passes between any two looks at it. So a wait never spins, and a watcher
    /// never comes to the round in which it looks at every watch.
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Instant(Duration);

    impl Instant {
        pub fn now() -> Self {
            CLOCK.set(CLOCK.get() + Duration::from_millis(1));
            Self(CLOCK.get())
        }

        pub fn checked_duration_since(self, earlier: Self) -> Option<Duration> {
            self.0.checked_sub(earlier.0)
        }
    }

    impl Add<Duration> for Instant {
        type Output = Self;

        fn add(self, duration: Duration) -> Self {
            Self(self.0 + duration)
        }
    }
}
