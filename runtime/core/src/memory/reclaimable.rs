//! Lets the allocator take back memory that a module above it keeps for later.

use super::pool::Location;

/// Memory that a module above this one holds, and can do without.
pub trait Reclaimable: Send + Sync {
    /// How much of it lies idle at `location`.
    fn idle_bytes(&self, location: Location) -> u64;
    /// Frees what it has at `location`, and says whether that was any. It may wait for the GPU.
    fn reclaim(&self, location: Location) -> bool;
}
