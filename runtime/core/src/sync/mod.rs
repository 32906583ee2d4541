//! Locks whose order is checked, values that are built on first use, and fences for devices.

mod fences;
mod lazy;
pub mod modelled;
mod mutex;
mod process_lock;
pub mod rank;
mod shards;

pub(crate) use fences::flush_vram_writes;
pub use fences::{device_store_fence, flush_device_writes, prepare_to_store};
pub use lazy::Lazy;
pub use mutex::{Mutex, MutexGuard};
pub use process_lock::ProcessLock;
pub use shards::{SHARDS, own_shard};
