//! What sleeping, waking, watching and shutting down are built on. `tests/models` puts loom's in
//! their place.

pub use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence,
};
pub use std::time::Instant;

pub mod thread {
    pub use std::thread::{JoinHandle, current, sleep, yield_now};

    pub use kfd_sys::thread::named;
}
