//! The runtime's real files, in the places where they expect to be, and stand-ins for the rest.

#[path = "../../../runtime/src/raw/signal/events.rs"]
mod events;
#[path = "../../../runtime/src/raw/signal/sleep.rs"]
mod sleep;
#[path = "../../../runtime/src/raw/events/watcher.rs"]
pub mod watcher;

#[path = "driver.rs"]
pub mod process;
#[path = "sequential.rs"]
mod sequential;
#[path = "primitives.rs"]
pub mod sync;

pub mod error {
    pub type Result<T> = std::result::Result<T, Error>;

    #[derive(Debug)]
    pub struct Error;

    impl Error {
        pub fn system(_: impl std::fmt::Display, _: &std::io::Error) -> Self {
            Self
        }

        pub fn raw_os_error(&self) -> Option<i32> {
            None
        }
    }
}

/// The event page, which only a GPU would touch.
pub mod memory {
    pub struct BufferObject;
    pub struct Usage;

    impl Usage {
        pub const CONTROL: Self = Self;
    }

    impl BufferObject {
        pub fn gtt(_: super::process::Region, _: &(), _: Usage) -> crate::Result<Self> {
            Ok(Self)
        }

        pub fn mapped(self, _: &[()]) -> crate::Result<Self> {
            Ok(self)
        }

        pub fn handle(&self) -> u64 {
            1
        }

        pub fn address(&self) -> u64 {
            4096
        }
    }
}

/// A signal whose value is one of loom's atomics.
pub mod signal {
    use std::sync::Arc;
    use std::sync::atomic::Ordering;

    use loom::sync::atomic::AtomicI64;

    pub use super::events::Events;
    use super::process::Process;
    pub use super::sleep::{Backoff, LONGEST_SLEEP, Sleeper};

    pub enum Notify {
        Interrupt,
    }

    pub struct SignalPool {
        pub events: Events,
    }

    #[derive(Clone)]
    pub struct Signal {
        pool: Arc<SignalPool>,
        value: Arc<AtomicI64>,
        event_id: u32,
    }

    impl SignalPool {
        pub fn create(self: &Arc<Self>, value: i64, _: Notify) -> crate::Result<Signal> {
            let event_id = self.events.obtain()?.id;
            Ok(Signal { pool: self.clone(), value: Arc::new(value.into()), event_id })
        }

        pub fn process(&self) -> &Process {
            self.events.process()
        }
    }

    impl Signal {
        pub fn get(&self) -> &Self {
            self
        }

        pub fn pool(&self) -> &SignalPool {
            &self.pool
        }

        pub fn event_id(&self) -> u32 {
            self.event_id
        }

        pub fn load(&self) -> i64 {
            self.value.load(Ordering::Acquire)
        }

        pub fn store(&self, value: i64) {
            self.value.store(value, Ordering::Release);
            self.wake();
        }

        pub fn wake(&self) {
            self.pool.events.wake(self.event_id);
        }
    }
}
