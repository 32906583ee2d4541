//! Memory as a GPU sees it.

mod address_space;
mod backing;
mod instruction_cache;
mod l2;
mod relocation;
mod retry;

pub(crate) use address_space::{AddressSpace, Entry, Fault, FaultCause, Pages, Path};
pub(crate) use backing::{Arena, Backing};
pub(crate) use instruction_cache::InstructionCache;
pub(crate) use retry::Retry;
