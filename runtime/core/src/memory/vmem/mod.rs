//! Virtual memory: addresses and memory that are made apart, and then joined (I3).
//!
//! `VirtualMemory` holds the reserved addresses and their mappings. [`Physical`] is memory with no
//! address. A mapping is made through a GPU's render node (`gem`), and takes effect at a `flush`.
//! `Part` uses the same means to map some pages of another process's buffer.

mod flush;
mod gem;
mod mapping;
mod part;
mod permission;
mod physical;
mod reservations;
mod retry;

pub(crate) use flush::Flushes;
pub(crate) use part::Part;
pub use permission::{Accessor, Permission};
pub use physical::Physical;
pub use reservations::Label;
pub(crate) use reservations::{Span, VirtualMemory};
