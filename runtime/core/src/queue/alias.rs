//! A second address for a queue's `amd_queue_t`.

use kfd_sys::amd;

use crate::driver::Region;

/// It tells apart the users of one queue. The memory is the same, so they share its indices. Only the
/// CPU has this address, and it must be dropped before its queue.
pub struct QueueAlias(pub(super) Region);

impl QueueAlias {
    pub fn abi(&self) -> &amd::Queue {
        // SAFETY: the region maps the page that starts with the struct, which is all atomics.
        unsafe { &*(self.0.address() as *const amd::Queue) }
    }
}
