//! Driver buffers, the allocator and its one table, and the ways to share memory.
//!
//! [`Memory`] is the allocator. Locks, exports, imports and virtual memory stand on it, and each owns
//! its state. Any thread may call anything here.

mod allocator;
mod blocks;
mod deferred;
mod dmabuf;
mod endpoint;
mod entry;
mod export;
mod handle;
mod heap;
mod history;
mod import;
mod ipc;
mod locks;
mod managed;
mod numa;
mod object;
mod offer;
mod pin;
mod pool;
mod spares;
pub mod svm;
mod table;
pub mod vmem;

pub(crate) use allocator::Policy;
pub use allocator::{Allocation, Freed, Memory};
pub use deferred::{DeferredFrees, UntilStopped};
pub use dmabuf::Dmabuf;
pub(crate) use endpoint::{Endpoint, has_ended};
pub use entry::{ClientNote, Placement};
pub(crate) use export::Exporter;
pub use heap::{BLOCK, GRANULE};
pub use import::ImportRequest;
pub(crate) use import::Importer;
pub(crate) use ipc::Ipc;
pub(crate) use locks::Locks;
pub(crate) use object::BufferObject;
pub use offer::IpcHandle;
pub(crate) use offer::{Offer, Subject};
pub use pin::Pinned;
pub use pool::{Location, Pool, Usage};
pub(crate) use spares::Purpose;
pub use svm::{Attributes, Change, Reach, Svm};
