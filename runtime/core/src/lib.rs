//! The core beneath the Rust API, the C library and the `hsa` command. It is no promise: it changes
//! freely, and those crates require it at one exact version.
//!
//! Three types carry it:
//!
//! - [`driver::Connection`] is the open driver. It lasts as long as the process.
//! - [`Session`] is all that lives from a start to its shutdown.
//! - [`Gpu`] allocates, copies, fills, loads code and creates queues.
//!
//! Each module uses only those before it in this list: `address`, `error`, `time`, `sync`, `libraries`, `machine`,
//! `report`, `driver`, `memory`, `signal`, `context`, `queue`, `transfer`, `code`, `image`, `gpu`, `session`,
//! `scratch_limit`. Ids such as Q2 name rules of the project's hardware contract.

#![allow(missing_docs, reason = "it is no public interface")]

mod address;
pub mod code;
pub mod context;
pub mod driver;
mod error;
mod gpu;
pub mod image;
pub mod libraries;
pub mod machine;
pub mod memory;
pub mod queue;
pub mod report;
mod scratch_limit;
mod session;
pub mod signal;
pub mod sync;
pub mod time;
pub mod transfer;

pub use address::{GpuAddress, HostAddress, SignalHandle};
pub use error::{Error, ErrorKind, Result};
pub use gpu::Gpu;
pub use session::Session;
