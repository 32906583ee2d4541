//! Memory as a GPU sees it: through the driver's page table, and through its own caches.

mod address_space;
mod instruction_cache;
mod l2;

pub use address_space::{AddressSpace, Route, View};
pub use instruction_cache::InstructionCache;
