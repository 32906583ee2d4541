//! Virtual memory: addresses and memory that are made apart, and then joined (I3).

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
