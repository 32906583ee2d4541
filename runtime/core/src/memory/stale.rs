//! Freed VRAM that is out of use until it is zeroed, where any allocation may be exported.
//!
//! An export cannot tell which of an allocation's bytes the program has written. So no allocation may
//! begin with a freed one's data. Freed memory is *stale*, and is zeroed in batches when there is no
//! other room.

use std::ops::Range;
use std::sync::Arc;

use super::object::BufferObject;

/// The most ranges in a batch. Each is a packet, and they must fit in the runtime's own ring.
pub const MOST_RANGES: usize = 32;

/// Addresses of a buffer that belong to no allocation, and hold a freed one's data.
pub struct Stale {
    /// Keeps the addresses until the GPU is done with them.
    pub(super) object: Arc<BufferObject>,
    pub addresses: Range<u64>,
}
