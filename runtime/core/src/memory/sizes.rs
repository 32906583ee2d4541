//! How large, and how aligned, the driver buffers behind allocations are.

use super::pool::Location;
use crate::driver::HUGE_PAGE;

/// The size of the largest shared driver buffer, and its alignment.
pub const BLOCK: usize = HUGE_PAGE;
/// Every block is a multiple of this, and aligned to its size.
pub const SMALLEST_BLOCK: usize = 32 << 10;
/// The alignment of a piece, and the unit of its size.
pub const GRANULE: usize = 4096;
/// Larger allocations get a driver buffer of their own.
pub const LARGEST_PIECE: usize = BLOCK / 2;

/// The size of the blocks that a piece is cut from.
///
/// A host block's pages are all resident, and none can be given back while the driver has the block
/// (M8). So a host piece goes only in a block of at most eight times its size.
#[inline(always)]
pub fn block_bytes(location: Location, piece: usize) -> usize {
    match location {
        Location::Host => (4 * piece).next_power_of_two().clamp(SMALLEST_BLOCK, BLOCK),
        Location::Gpu(_) => BLOCK,
    }
}

/// The best size for an allocation's own buffer. The driver promises fragments of 2 MiB, which the
/// GPU translates with one entry each, only to VRAM that is a multiple of that (M19).
pub fn whole_bytes(location: Location, bytes: usize) -> usize {
    match (location, bytes.checked_next_multiple_of(HUGE_PAGE)) {
        (Location::Gpu(_), Some(rounded)) if bytes > LARGEST_PIECE => rounded,
        _ => bytes,
    }
}

/// The alignment at which a buffer can have the largest fragments, up to `largest` (M19).
pub fn fragment_alignment(bytes: usize, largest: usize) -> usize {
    1 << bytes.clamp(1, largest).ilog2()
}

/// A larger allocation is unmapped when it is freed, so that a stale pointer faults.
pub fn largest_spare(location: Location) -> usize {
    match location {
        // It is what a staged copy takes.
        Location::Host => 2 * BLOCK,
        Location::Gpu(_) => BLOCK,
    }
}
