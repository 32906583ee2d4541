//! Memory that GPUs reach. Any thread may call anything here.
//!
//! From the bottom up:
//!
//! - `BufferObject` is one buffer of the driver's, and the GPUs that have it mapped.
//! - [`Memory`] is the allocator. It cuts small allocations from shared blocks (`blocks`, `heap`), and
//!   lists each allocation in a `table`. Busy threads have one each, in `arenas`. Freed VRAM may be
//!   `stale`, which needs `zeroing` before its `reuse`.
//! - `Locks` opens the program's own memory to the GPUs, in place ([`svm`]) or with a `pin`.
//! - `Exporter`, `Importer` and `Ipc` share allocations with other processes and drivers.
//! - [`vmem`] keeps addresses and memory apart until the client joins them.
//! - [`DeferredFrees`] keeps what has been freed while a GPU may still use it.

mod allocator;
mod arenas;
mod blocks;
mod deferred;
mod directory;
mod dmabuf;
mod endpoint;
mod entry;
mod export;
mod gem_handle;
mod handle;
mod heap;
mod history;
mod identity;
mod import;
mod intervals;
mod ipc;
mod locks;
mod managed;
mod numa;
mod object;
mod offer;
mod pin;
mod pool;
mod reclaimable;
mod reuse;
mod sizes;
mod spares;
mod stale;
#[cfg(test)]
mod stale_tests;
pub mod svm;
mod table;
mod turns;
pub mod vmem;
mod zeroing;

pub(crate) use allocator::Policy;
pub use allocator::{Allocation, Freed, Memory};
pub use deferred::{DeferredFrees, Progress, UntilStopped, Work};
pub use dmabuf::Dmabuf;
pub(crate) use endpoint::{Endpoint, has_ended};
pub use entry::{ClientNote, Placement};
pub(crate) use export::Exporter;
pub use import::ImportRequest;
pub(crate) use import::Importer;
pub(crate) use ipc::Ipc;
pub(crate) use locks::Locks;
pub(crate) use object::BufferObject;
pub use offer::IpcHandle;
pub(crate) use offer::{Offer, Subject};
pub use pin::Pinned;
pub use pool::{Location, Pool, Usage};
pub use reclaimable::Reclaimable;
pub use sizes::{BLOCK, GRANULE};
pub(crate) use spares::Purpose;
pub(crate) use stale::{MOST_RANGES, Stale};
pub use svm::{Attributes, Change, Reach, Svm};
pub(crate) use zeroing::Zeroer;
